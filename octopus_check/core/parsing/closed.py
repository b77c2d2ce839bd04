"""Mappings with a fixed set of keys, and errors that give file, line, key and the valid choices."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, ClassVar, Self, TypeVar

from pydantic import BaseModel, ConfigDict, GetJsonSchemaHandler, TypeAdapter, ValidationError, model_validator
from pydantic.json_schema import JsonSchemaValue
from pydantic_core import ErrorDetails

from octopus_check.core.errors import ClaimError, unknown
from octopus_check.core.parsing.yaml_file import KeyPath, YamlFile

ResultT = TypeVar("ResultT")
ClosedT = TypeVar("ClosedT", bound=BaseModel)
MOST_PROBLEMS = 10
EMPTY = "has no value. (YAML reads an unquoted `#` as the start of a comment.)"
PLAIN_MESSAGES = {
    "missing": "this key is required",
    "model_type": "expected keys and values",
    "dict_type": "expected keys and values",
    "tuple_type": "expected a list",
    "too_short": "must not be empty",
}


class Invalid(ValueError):
    """A problem at `keys`, counted from the value that is being validated."""

    def __init__(self, message: str, *keys: str | int) -> None:
        super().__init__(message)
        self.keys = keys


class Closed(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)
    shorthand: ClassVar[str | None] = None  # the key that a bare value stands for

    @classmethod
    def valid_keys(cls) -> list[str]:
        return [info.alias or name for name, info in cls.model_fields.items()]

    @classmethod
    def expand(cls, value: Any) -> Any:
        return {cls.shorthand: value} if cls.shorthand and not isinstance(value, dict) else value

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, value: Any) -> Any:
        if isinstance(value, cls):
            return value
        if isinstance(value := cls.expand(value), dict):
            valid = cls.valid_keys()
            for key, item in value.items():
                if key not in valid:
                    comma = " (Inside {...}, text with a comma needs quotes.)" if item is None else ""
                    raise Invalid(unknown("key", key, valid) + comma, key)
                if item is None:
                    raise Invalid(EMPTY, key)
        return value

    @classmethod
    def __get_pydantic_json_schema__(cls, core_schema: Any, handler: GetJsonSchemaHandler) -> JsonSchemaValue:
        schema = handler(core_schema)
        mapping = handler.resolve_ref_schema(schema)
        if cls.shorthand in mapping.get("properties", ()):
            full = dict(mapping)
            mapping.clear()
            mapping["anyOf"] = [full["properties"][cls.shorthand], full]
        return schema

    @classmethod
    def under(cls, key: str, value: Any, context: object) -> Self:
        """Validate the value of `key`, so that problems are reported under that key."""
        validated: dict[str, Self] = _keyed(cls).validate_python({key: value}, context=context)
        return validated[key]

    def given(self, *names: str) -> list[str]:
        return [name for name in names if name in self.model_fields_set]


@cache
def _keyed(model: type[ClosedT]) -> TypeAdapter[dict[str, ClosedT]]:
    return TypeAdapter(dict[str, model])  # type: ignore[valid-type]


def refuse_repeats(values: Iterable[object], what: str, *keys: str | int) -> None:
    seen = set()
    for value in values:
        if value in seen:
            raise Invalid(f"{what} {value!r} is listed twice", *keys)
        seen.add(value)


def describe(error: ErrorDetails) -> tuple[KeyPath, str]:
    keys = tuple(key for key in error["loc"] if key != "[key]")
    if cause := error.get("ctx", {}).get("error"):
        return (*keys, *getattr(cause, "keys", ())), str(cause)
    if error["input"] is None:
        return keys, EMPTY
    if error["type"] == "literal_error":
        return keys, f"unknown value {error['input']!r}. Valid choices: {error['ctx']['expected']}"
    return keys, PLAIN_MESSAGES.get(error["type"], error["msg"].replace("Input should be", "must be"))


def located(file: YamlFile, keys: KeyPath, work: Callable[[], ResultT]) -> ResultT:
    """Run `work`, and turn its validation errors into a `ClaimError` with the file and line of `keys`."""
    try:
        return work()
    except Invalid as error:
        raise ClaimError(file.problem((*keys, *error.keys), str(error))) from error
    except ValidationError as error:
        problems = [describe(each) for each in error.errors()]
        # A list whose only item is wrong is also reported as empty, which says nothing new.
        deepest = [(at, text) for at, text in problems[:MOST_PROBLEMS] if not _has_child(at, problems)]
        raise ClaimError("\n".join(file.problem((*keys, *at), text) for at, text in deepest)) from error


def _has_child(keys: KeyPath, problems: list[tuple[KeyPath, str]]) -> bool:
    return any(len(other) > len(keys) and other[: len(keys)] == keys for other, _ in problems)
