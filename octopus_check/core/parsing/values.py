"""Numbers, rates and text as people type them."""

import math
import re
import unicodedata
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, PlainSerializer, PlainValidator, WithJsonSchema

from octopus_check.core.parsing.closed import EMPTY, refuse_repeats

Item = TypeVar("Item")
MINUS_SIGNS = str.maketrans("−–‑", "---")
NUMBER = re.compile(r"[+-]?(?:(?:0|[1-9][0-9]*)(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]{1,3})?")
NUMERIC = WithJsonSchema({"type": ["number", "string"]})
WHOLE = WithJsonSchema({"type": ["integer", "string"]})


def _tidy(value: object) -> str:
    if value is None:
        raise ValueError(EMPTY)
    if not isinstance(value, str | int | float):
        raise ValueError("expected one number")
    return unicodedata.normalize("NFKC", str(value).translate(MINUS_SIGNS)).strip()


def decimal(value: object) -> Decimal:
    text = _tidy(value)
    if not NUMBER.fullmatch(text) or not math.isfinite(float(text)):
        separated = re.search(r"[0-9][, '_][0-9]|^[+-]?0[0-9]", text)
        hint = "; write it with a decimal point, no thousands separator and no leading zero" if separated else ""
        raise ValueError(f"{str(value)!r} is not a finite number{hint}")
    return Decimal(text)


def number(value: object) -> float:
    return float(decimal(value)) + 0.0  # adding 0.0 turns -0.0 into 0.0


def whole(value: object) -> int:
    if (exact := decimal(value)) != exact.to_integral_value():
        raise ValueError(f"{str(value)!r} is not a whole number")
    return int(exact)


def feature(value: object) -> int:
    return whole(_tidy(value).removeprefix("#"))


def is_percentage(value: object) -> bool:
    return _tidy(value).endswith("%")


def amount(value: object) -> float:
    """A number, or a percentage."""
    text = _tidy(value)
    return float(decimal(text[:-1]) / 100) if is_percentage(text) else number(text)


def prose(value: object) -> object:
    if isinstance(value, dict):
        raise ValueError("YAML reads this text as keys and values, because of its `: ` or `{`; put it in quotes")
    if isinstance(value, list):
        raise ValueError("expected text, not a list; text that starts with `[` or `- ` needs quotes")
    if value is None or not str(value).strip():
        raise ValueError(EMPTY)
    if doubt := getattr(value, "doubt", None):
        raise ValueError(doubt)
    return value


@dataclass(frozen=True)
class Printed:
    """A published figure. It stands for every value that rounds to it."""

    text: str
    value: float
    step: float  # one unit of its last digit
    counts: tuple[int, int] | None = None

    @classmethod
    def parse(cls, written: object) -> "Printed":
        text = _tidy(written)
        if "/" in text:
            k, n = (whole(part) for part in text.split("/", 1))
            if not 0 <= k <= n or n == 0:
                raise ValueError(f"{text!r} is not a count out of a total")
            return cls(text, k / n, 0.0, (k, n))
        exact, scale = (decimal(text[:-1]), 100) if text.endswith("%") else (decimal(text), 1)
        return cls(text, float(exact / scale), 10.0 ** min(int(exact.as_tuple().exponent), 0) / scale)

    def matches(self, value: float) -> bool:
        return abs(value - self.value) <= self.step / 2 + 1e-12 * max(1, abs(value))

    def is_rounded_otherwise(self, value: float) -> bool:
        """Whether the value is within one unit of its last digit, and that digit is not its only one."""
        return abs(value - self.value) < self.step * (1 - 1e-9) and abs(self.value) >= 10 * self.step * (1 - 1e-9)


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _distinct(values: tuple[Item, ...]) -> tuple[Item, ...]:
    refuse_repeats(values, "the value")
    return values


class _OneOrList:
    def __get_pydantic_json_schema__(self, core_schema: Any, handler: Any) -> dict[str, Any]:
        schema = handler(core_schema)
        # A validator around it may have stated all that it takes.
        return {"anyOf": [schema["items"], schema]} if "items" in schema else dict(schema)


Number = Annotated[float, BeforeValidator(number), NUMERIC]
Amount = Annotated[float, BeforeValidator(amount), NUMERIC]
Positive = Annotated[float, Field(gt=0), BeforeValidator(amount), NUMERIC]
Share = Annotated[float, Field(gt=0, lt=1), BeforeValidator(amount), NUMERIC]
Index = Annotated[int, Field(ge=0, lt=2**63), BeforeValidator(whole), WHOLE]
Count = Annotated[int, Field(ge=1, lt=2**63), BeforeValidator(whole), WHOLE]
Feature = Annotated[int, Field(ge=0), BeforeValidator(feature), WHOLE]
Text = Annotated[str, BeforeValidator(prose)]
Figure = Annotated[Printed, PlainValidator(Printed.parse), PlainSerializer(lambda figure: figure.text), NUMERIC]
# One value, or a list without repeats.
Several = Annotated[
    tuple[Item, ...], Field(min_length=1), BeforeValidator(_as_list), AfterValidator(_distinct), _OneOrList()
]
