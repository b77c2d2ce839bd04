"""Metrics written in Python. Nothing is imported until there are samples to measure, and consent."""

import importlib.util
import math
import numbers
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import PlainValidator, ValidationInfo, WithJsonSchema

from octopus_check import limits
from octopus_check.digests import digest
from octopus_check.errors import ClaimError
from octopus_check.files import read_text, shown
from octopus_check.metrics.base import Meter, Metric
from octopus_check.samples import Sample
from octopus_check.syntax.references import local_file


@dataclass(frozen=True)
class Function:
    path: Path
    name: str

    @property
    def source(self) -> str:
        return read_text(self.path, limits.YAML_BYTES)


def _function(value: Any, info: ValidationInfo) -> Function:
    module, _, name = str(value).rpartition(":")
    if not isinstance(value, str) or not module or not name.isidentifier():
        raise ValueError("write it as FILE.py:FUNCTION, with no space after the colon")
    return Function(local_file(module if module.endswith(".py") else module.replace(".", "/") + ".py", info).path, name)


@cache
def _load(function: Function, source: str) -> Callable[[str], object]:
    spec = importlib.util.spec_from_file_location(f"octopus_metric_{digest(str(function.path))}", function.path)
    assert spec is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    # The very text that was fingerprinted is run, never bytecode left beside it.
    exec(compile(source, function.path, "exec"), vars(module))
    found: Callable[[str], object] = getattr(module, function.name)
    return found


class Python(Metric):
    """A function of your own, called with each completion's text. Needs the consent `python`."""

    key = "python"
    python: Annotated[Function, PlainValidator(_function), WithJsonSchema({"type": "string"})]
    """`FILE.py:FUNCTION` or `MODULE:FUNCTION`, beside the YAML file. A change to that file makes the lock stale."""
    kind: Literal["rate", "number"] = "rate"
    """Whether it returns True or False, or a number."""

    @property
    def is_rate(self) -> bool:
        return self.kind == "rate"

    def identity(self) -> object:
        return digest(self.python.source), self.python.name, self.kind

    def measure(self, samples: Sequence[Sample], meter: Meter) -> Sequence[float]:
        name = f"{shown(self.python.path)}:{self.python.name}"
        meter.lab.options.require("python", f"running the metric {name}")
        try:
            function = _load(self.python, self.python.source)
            values = [function(sample.text) for sample in samples]
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # sys.exit(0) and pytest.skip() must not pass for success
            raise ClaimError(f"the metric {name} raised {type(error).__name__}: {error}") from error
        return [self._checked(value, name) for value in values]

    def _checked(self, value: object, name: str) -> float:
        if not isinstance(value, numbers.Real | np.bool_) or not math.isfinite(value):
            raise ClaimError(f"the metric {name} returned {value!r}, not True, False or a finite number")
        if self.is_rate and float(value) not in (0, 1):
            raise ClaimError(f"the metric {name} returned {value!r}, not True or False; did you mean `kind: number`?")
        return float(value)
