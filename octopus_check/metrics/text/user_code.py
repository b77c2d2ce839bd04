"""Metrics written in Python. Nothing is imported until there are samples to measure, and consent."""

from collections.abc import Hashable, Sequence
from typing import Annotated, Any, Literal

from pydantic import PlainValidator, ValidationInfo, WithJsonSchema

from octopus_check.backend.services import MetricServices
from octopus_check.core.data.samples import Sample
from octopus_check.core.digests import digest
from octopus_check.core.errors import ClaimError
from octopus_check.core.files import shown
from octopus_check.core.parsing.providers import foreign_code
from octopus_check.core.parsing.references import local_file
from octopus_check.metrics.base import Dependencies, Meter, Metric, checked_value
from octopus_check.metrics.text.program import Function


def _function(value: Any, info: ValidationInfo) -> Function:
    module, _, name = str(value).rpartition(":")
    if not isinstance(value, str) or not module or not name.isidentifier():
        raise ValueError("write it as FILE.py:FUNCTION, with no space after the colon")
    return Function(local_file(module if module.endswith(".py") else module.replace(".", "/") + ".py", info).path, name)


class Python(Metric):
    """A function of your own, called with each sample's text, and with its prompt if it takes two arguments.

    Needs the consent `python`.
    """

    key = "python"
    python: Annotated[Function, PlainValidator(_function), WithJsonSchema({"type": "string"})]
    """`FILE.py:FUNCTION` or `MODULE:FUNCTION`, relative to the YAML file. The lock goes stale if that file changes,
    or a file or package that it uses."""
    kind: Literal["rate", "number"] = "rate"
    """`rate` if the function returns True or False, and `number` if it returns a number."""

    @property
    def is_rate(self) -> bool:
        return self.kind == "rate"

    def identity(self) -> object:
        return digest(self.python.source), self.python.name, self.kind

    def is_self_contained(self) -> bool:
        return self.python.is_self_contained

    def place(self) -> Hashable:
        return self.python

    def dependencies(self, services: MetricServices) -> Dependencies:
        return Dependencies(
            versions=dict(sorted(self.python.watch.versions.items())), complete=self.python.watch.complete
        )

    def version_of(self, dependency: str, services: MetricServices) -> str | None:
        return self.python.watch.present_version(dependency)

    def measure(self, samples: Sequence[Sample], meter: Meter) -> Sequence[float]:
        name = f"{shown(self.python.path)}:{self.python.name}"
        meter.services.require_consent("python", f"running the metric {name}")
        prompts = list(map(meter.prompt, samples))
        with foreign_code(f"the metric {name}"):
            values = self.python.apply([sample.text for sample in samples], prompts)
        if changed := self.python.watch.changed():
            raise ClaimError(f"{changed[0]} changed while the metric {name} was using it; run again")
        return [checked_value(value, self.is_rate, f"the metric {name}", "kind: number") for value in values]
