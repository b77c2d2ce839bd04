"""`vary` as it is written: the settings to try, each with the label that it has in pytest ids."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import PlainValidator, ValidationError, ValidationInfo, model_validator

from octopus_check.core.errors import unknown
from octopus_check.core.parsing.closed import Closed, Invalid, describe
from octopus_check.core.parsing.settings import SAMPLING_NUMBERS, Setup
from octopus_check.core.parsing.values import Text

VariedKey = Literal[
    "seed",
    "temperature",
    "top_k",
    "top_p",
    "min_p",
    "repetition_penalty",
    "max_new_tokens",
    "model",
    "sae",
    "chat",
    "bos",
    "add_special_tokens",
    "prompt_template",
    "ablation",
]
Ablation = Literal["zero", "mean", "resample"]
KEYS = get_args(VariedKey)
NAME = "name"  # labels a whole entry of the list form
NOT_IN_A_LABEL = re.compile(r"[^\w.+/-]+")  # pytest's -k, its ids and the lock's keys each reserve some of these
SHORT_LABEL = 40


@dataclass(frozen=True, eq=False)
class Option:
    """One value of a varied key, or the values of several keys that go together."""

    keys: tuple[str, ...]
    parts: tuple[str, ...]  # of its label, such as `seed=1`
    setup: Setup
    ablation: Ablation | None = None


@dataclass(frozen=True, eq=False)
class Axis:
    """Options that exclude each other. A variant takes one from each axis."""

    options: tuple[Option, ...]
    place: tuple[str, ...]  # under `vary`

    @property
    def keys(self) -> list[str]:
        return list(dict.fromkeys(key for option in self.options for key in option.keys))


class Expectation(Closed):
    """The verdict that is expected of some variants of a check."""

    shorthand = "expect"
    expect: Literal["holds", "refuted", "inconclusive"]
    """In place of the check's own."""
    reason: Text | None = None
    """Why that verdict is expected. `refuted` and `inconclusive` need one."""

    @model_validator(mode="after")
    def _has_a_reason(self) -> Self:
        if self.expect != "holds" and not self.reason:
            raise Invalid(f"`expect: {self.expect}` needs a `reason`", "expect")
        return self


def _slug(text: object) -> str:
    return NOT_IN_A_LABEL.sub("_", str(text)).strip("_")


def _short(text: object) -> str:
    return _slug(text).rstrip("/").rpartition("/")[2][:SHORT_LABEL]


def _label(key: str, written: Any, setup: Setup, shorten: Callable[[object], str]) -> str:
    """Of the value and not of its position, so that adding a value leaves the others' lock entries alone."""
    if key == "ablation":
        return str(written)
    if key == "chat" and isinstance(setup.chat, dict):
        return "+".join(shorten(f"{name}-{value}".lower()) for name, value in setup.chat.items()) or "true"
    if isinstance(written, dict):
        return "+".join(shorten(written[name]) for name in sorted(written, key=lambda name: (name != "id", name)))
    value = getattr(setup.sampling if key in SAMPLING_NUMBERS else setup, key)
    if isinstance(value, int | float):
        return str(value).lower().removesuffix(".0")
    return shorten(written)


def _setup(entry: Mapping[str, Any], context: object, *place: str | int) -> Setup:
    sampling = {key: value for key, value in entry.items() if key in SAMPLING_NUMBERS}
    others = {key: value for key, value in entry.items() if key not in (*sampling, "ablation")}
    if "ablation" in entry and entry["ablation"] not in get_args(Ablation):
        raise Invalid(unknown("ablation", str(entry["ablation"]), get_args(Ablation)), *place)
    try:
        return Setup.model_validate(others | ({"sampling": sampling} if sampling else {}), context=context)
    except ValidationError as error:
        raise Invalid(describe(error.errors()[0])[1], *place) from error


def _axis(entries: Sequence[Mapping[str, Any]], names: Sequence[str | None], context: object, *place: str) -> Axis:
    if len(entries) < 2:
        raise Invalid("give at least two values; a single one is an ordinary setting of the claim", *place)
    setups = [_setup(entry, context, *place, index) for index, entry in enumerate(entries)]
    for shorten in (_short, _slug):
        labels = [
            (name,) if name else tuple(f"{key}={_label(key, value, setup, shorten)}" for key, value in entry.items())
            for entry, name, setup in zip(entries, names, setups, strict=True)
        ]
        if len(set(labels)) == len(labels):
            ablations = (entry.get("ablation") for entry in entries)
            return Axis(tuple(map(Option, map(tuple, entries), labels, setups, ablations)), place)
    repeated = ",".join(next(label for label in labels if labels.count(label) > 1))
    how = "write {NAME: VALUE, ...} in place of the list" if place else "give each a `name`"
    raise Invalid(f"two of these would both be `{repeated}`. Leave one out, or if they differ, {how}", *place)


def _require_key(key: str, *place: int) -> None:
    if key not in KEYS:
        raise Invalid(unknown("key to vary", key, KEYS), *place, key)


def _axis_of_key(key: str, values: Any, context: object) -> Axis:
    _require_key(key)
    if isinstance(values, dict):
        if {"id", "release", "path"} & set(values):
            raise Invalid("this is one value; give a list of them, or {NAME: VALUE, ...}", key)
        names = [f"{key}={_slug(name)}" for name in values]
        return _axis([{key: value} for value in values.values()], names, context, key)
    listed = values if isinstance(values, list) else [values]
    return _axis([{key: value} for value in listed], [None] * len(listed), context, key)


def _axis_of_entries(written: list[Any], context: object) -> Axis:
    entries, names = [], []
    for index, entry in enumerate(written):
        if not isinstance(entry, dict) or not entry.keys() - {NAME}:
            raise Invalid("each entry gives settings that go together, such as {model: ..., sae: ...}", index)
        entries.append({key: value for key, value in entry.items() if key != NAME})
        names.append(f"{NAME}={_slug(entry[NAME])}" if entry.get(NAME) else None)
        for key in entries[-1]:
            _require_key(key, index)
    return _axis(entries, names, context)


def _axes(value: Any, info: ValidationInfo) -> tuple[Axis, ...]:
    if isinstance(value, list):
        return (_axis_of_entries(value, info.context),)
    if not isinstance(value, dict) or not value:
        raise Invalid("give each key's values, as in {seed: [0, 1]}, or a list of settings that go together")
    return tuple(_axis_of_key(key, values, info.context) for key, values in value.items())


Vary = Annotated[
    tuple[Axis, ...],
    PlainValidator(_axes, json_schema_input_type=dict[VariedKey, list[Any] | dict[str, Any]] | list[dict[str, Any]]),
]
