"""The JSON Schema of study and claim files, from the classes that read them."""

import ast
import inspect
import itertools
import textwrap
from functools import cache
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from octopus_check.checks.base import CHECKS
from octopus_check.claims.documents import CHECK_SCHEMA, ClaimFile, StudyFile
from octopus_check.core.errors import explained
from octopus_check.metrics.base import BUILT_IN, KINDS
from octopus_check.metrics.logic import METRIC_SCHEMA


def key_meanings(kind: type[BaseModel]) -> dict[str, str]:
    """By each key's name in a file. A subclass that declares a key again gives it its own meaning, or none."""
    docstrings: dict[str, str | None] = {}
    for parent in reversed(kind.__mro__[: kind.__mro__.index(BaseModel)]):
        docstrings |= _docstrings(parent)
    found = {
        field.alias or name: field.description or docstrings.get(name) for name, field in kind.model_fields.items()
    }
    return {key: meaning for key, meaning in found.items() if meaning}


@cache
def _docstrings(kind: type) -> dict[str, str | None]:
    try:
        [definition] = ast.parse(textwrap.dedent(inspect.getsource(kind))).body
    except (OSError, TypeError):  # it was typed at a prompt, or made by a call
        return {}
    assert isinstance(definition, ast.ClassDef)
    found: dict[str, str | None] = {}
    for line, after in itertools.zip_longest(definition.body, definition.body[1:]):
        if isinstance(line, ast.AnnAssign) and isinstance(line.target, ast.Name):
            found[line.target.id] = ast.get_docstring(ast.Module([after], [])) if after else None
    return found


class _Generator(GenerateJsonSchema):
    def nullable_schema(self, schema: Any) -> Any:
        return self.generate_inner(schema["schema"])  # a key may be left out, but not left empty

    def model_schema(self, schema: Any) -> Any:
        described = super().model_schema(schema)
        for key, meaning in key_meanings(schema["cls"]).items():
            if key in described.get("properties", ()):
                described["properties"][key]["description"] = meaning
        return described

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def _linked(value: Any) -> Any:
    if isinstance(value, list):
        return [_linked(item) for item in value]
    if not isinstance(value, dict):
        return value
    linked = {key: _linked(item) for key, item in value.items() if not (key == "default" and item in (None, []))}
    if (marker := linked.pop("$comment", None)) in (METRIC_SCHEMA["$comment"], CHECK_SCHEMA["$comment"]):
        linked["$ref"] = f"#/$defs/{marker}"
    return linked


def json_schema() -> dict[str, Any]:
    """One schema for both kinds of file, so that an editor needs one rule."""
    metrics = [*KINDS.values(), *BUILT_IN.values()]
    kinds: list[type[BaseModel]] = [ClaimFile, StudyFile, *CHECKS.values(), *metrics]
    with explained("a check or metric has no JSON Schema"):
        links, schema = models_json_schema([(kind, "validation") for kind in kinds], schema_generator=_Generator)
    link = {kind: links[kind, "validation"] for kind in kinds}  # a provider's class may share its name with ours
    definitions = _linked(schema["$defs"])
    definitions["metric"] = {"anyOf": [link[kind] for kind in metrics]}
    definitions["check"] = {
        "type": "object",
        "properties": {key: link[kind] for key, kind in CHECKS.items()},
        "additionalProperties": False,
        "minProperties": 1,
        "maxProperties": 1,
    }
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "An octopus-check claim or study",
        "anyOf": [link[ClaimFile], link[StudyFile]],
        "$defs": definitions,
    }
