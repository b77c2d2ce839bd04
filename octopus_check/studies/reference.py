"""The reference page, from the classes that define the language."""

import inspect
from collections.abc import Iterator

from pydantic.fields import FieldInfo

from octopus_check.checks.base import CHECKS, Check, Selection
from octopus_check.checks.fairness import Differs
from octopus_check.metrics.base import BUILT_IN, KINDS, Metric
from octopus_check.parsing.closed import Closed
from octopus_check.parsing.references import Publication, PublishedFile
from octopus_check.parsing.settings import ModelSpec, SaeSpec, SamplingSpec, Setup
from octopus_check.studies.documents import ClaimFile, StudyFile
from octopus_check.studies.prompts import BuiltInSet, Conversation, Message, PromptFile
from octopus_check.studies.sweeps import Intervention, Samples, SweepSpec, Vector

INTRODUCTION = """# Reference

Every key of the claim language. `octopus-check schema --markdown` writes this page, and `octopus-check schema` the same
as a JSON Schema. A key that takes a list also takes one value.
"""
# A heading, the class, and the class whose keys are listed elsewhere.
PARTS: dict[str, list[tuple[str, type[Closed], type[Closed] | None]]] = {
    "Files": [("Study", StudyFile, Setup), ("Claim", ClaimFile, StudyFile)],
    "Settings": [
        ("Settings of a study, claim or sweep", Setup, None),
        ("`model`", ModelSpec, None),
        ("`sae`", SaeSpec, None),
        ("`sampling`", SamplingSpec, None),
        ("Prompt file", PromptFile, None),
        ("Built-in prompts", BuiltInSet, None),
        ("Conversation", Conversation, None),
        ("Message", Message, None),
        ("Published file", PublishedFile, None),
        ("`published`", Publication, None),
    ],
    "Sweeps": [
        ("Sweep", SweepSpec, Setup),
        ("`samples`", Samples, None),
        ("`vector`", Vector, None),
    ],
    "Checks": [
        ("Keys of every check", Check, None),
        ("Selection", Selection, None),
        *((f"`{key}`", kind, Check) for key, kind in CHECKS.items()),
        ("`differs`", Differs, None),
    ],
    "Built-in metrics": [(f"`{name}`", kind, None) for name, kind in BUILT_IN.items()],
    "Metrics that a study defines": [(f"`{key}`", kind, None) for key, kind in KINDS.items()],
}


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    if field.default_factory or field.default in (None, ()):
        return ""
    return f"`{field.default:g}`" if type(field.default) is float else f"`{str(field.default).lower()}`"


def _section(heading: str, kind: type[Closed], elsewhere: type[Closed] | None) -> Iterator[str]:
    yield f"### {heading}\n"
    if kind.__doc__ and kind is not Check:
        yield inspect.cleandoc(kind.__doc__) + "\n"
    hidden = {*(elsewhere.model_fields if elsewhere else ()), *(["builtin"] if issubclass(kind, Metric) else ())}
    if fields := {field.alias or name: field for name, field in kind.model_fields.items() if name not in hidden}:
        yield "| key | default | meaning |\n|---|---|---|"
        yield from (
            f"| `{key}` | {_default(field)} | {' '.join((field.description or '').split())} |"
            for key, field in fields.items()
        )
        yield ""
    if kind is SweepSpec:
        yield f"An item of `also` takes {', '.join(f'`{key}`' for key in Intervention.keys())}.\n"  # noqa: SIM118


def reference() -> str:
    lines = [INTRODUCTION]
    for title, sections in PARTS.items():
        lines += [f"## {title}\n", *(line for section in sections for line in _section(*section))]
    return "\n".join(lines)
