"""The reference page, from the classes that read study and claim files."""

import inspect
from collections.abc import Iterator

from pydantic.fields import FieldInfo

from octopus_check.checks.base import CHECKS, Check
from octopus_check.checks.fairness import Differs
from octopus_check.checks.labels import ByMetric, LabelFiles
from octopus_check.checks.saes import CountBounds, ShareBounds
from octopus_check.checks.selections import Choose, Selection
from octopus_check.claims.documents import ClaimFile, Meaning, StudyFile
from octopus_check.claims.prompts.answers import TokenId
from octopus_check.claims.prompts.columns import NumberRange, TokenColumns
from octopus_check.claims.prompts.prompt_files import Conversation, Message
from octopus_check.claims.prompts.written import BuiltInSet, PromptFile, RewordedSet, TemplateSet
from octopus_check.claims.schema import key_meanings
from octopus_check.claims.sweeps.components import ComponentGroup
from octopus_check.claims.sweeps.interventions import Intervention, MeanDifference, Vector
from octopus_check.claims.sweeps.positions import FieldTokens
from octopus_check.claims.sweeps.recording_keys import Best, RecordedFile
from octopus_check.claims.sweeps.spec import EachFeature, Samples, SweepSpec
from octopus_check.core.parsing.closed import Closed
from octopus_check.core.parsing.corpus_spec import CorpusSpec
from octopus_check.core.parsing.providers import credit
from octopus_check.core.parsing.references import Publication, PublishedFile
from octopus_check.core.parsing.sae_spec import SaeSpec
from octopus_check.core.parsing.settings import ModelSpec, SamplingSpec, Setup
from octopus_check.core.parsing.variations import Expectation
from octopus_check.metrics.base import BUILT_IN, KINDS, Metric

INTRODUCTION = """# Reference

Every key of a study or claim file. `octopus-check schema --markdown` writes this page, and `octopus-check schema`
writes a JSON Schema for editors. A key that takes a list also takes one value.
"""
# A heading, the class, and a base class whose keys have a section of their own.
Section = tuple[str, type[Closed], type[Closed] | None]
FIXED_PARTS: dict[str, list[Section]] = {
    "Files": [("Study", StudyFile, Setup), ("Claim", ClaimFile, StudyFile), ("`meanings`", Meaning, None)],
    "Settings": [
        ("Settings of a study, claim or sweep", Setup, None),
        ("`model`", ModelSpec, None),
        ("`sae`", SaeSpec, None),
        ("`sampling`", SamplingSpec, None),
        ("`corpus`", CorpusSpec, None),
        ("Prompt file", PromptFile, None),
        ("Token ids in `columns`", TokenColumns, None),
        ("A range in `columns`", NumberRange, None),
        ("Built-in prompts", BuiltInSet, None),
        ("Template", TemplateSet, None),
        ("Reworded prompts", RewordedSet, None),
        ("Conversation", Conversation, None),
        ("Token id", TokenId, None),
        ("Message", Message, None),
        ("Published file", PublishedFile, None),
        ("`published`", Publication, None),
    ],
    "Sweeps": [
        ("Sweep", SweepSpec, Setup),
        ("`samples`", Samples, None),
        ("`vector`", Vector, None),
        ("`mean_difference`", MeanDifference, None),
        ("`each_feature`", EachFeature, None),
        ("A group in `components`", ComponentGroup, None),
        ("A field in `positions`", FieldTokens, None),
        ("`recorded`", RecordedFile, None),
        ("`best`", Best, None),
    ],
}


def _registered_parts() -> dict[str, list[Section]]:
    return {
        "Checks": [
            ("Keys of every check", Check, None),
            ("`expect_for`", Expectation, None),
            ("Selection", Selection, None),
            ("`choose`", Choose, None),
            *((f"`{key}`", kind, Check) for key, kind in CHECKS.items()),
            ("`differs`", Differs, None),
            ("`variance_explained` and `loss_recovered`", ShareBounds, None),
            ("`l0`", CountBounds, None),
            ("`labels`", LabelFiles, None),
            ("A metric in `as`", ByMetric, None),
        ],
        "Metrics": [("Keys of every metric", Metric, None)],
        "Built-in metrics": [(f"`{name}`", kind, Metric) for name, kind in BUILT_IN.items()],
        "Metrics that a study defines": [(f"`{key}`", kind, Metric) for key, kind in KINDS.items()],
    }


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    if field.default_factory or field.default in (None, ()):
        return ""
    return f"`{field.default:g}`" if type(field.default) is float else f"`{str(field.default).lower()}`"


def _rows(kind: type[Closed]) -> list[str]:
    rows, meanings = [], key_meanings(kind)
    for name, field in kind.model_fields.items():
        if name == "builtin" and issubclass(kind, Metric):
            continue  # the heading gives its value
        meaning = " ".join(meanings.get(field.alias or name, "").split()).replace("|", "\\|")
        rows.append(f"| `{field.alias or name}` | {_default(field)} | {meaning} |")
    return rows


def _section(heading: str, kind: type[Closed], elsewhere: type[Closed] | None) -> Iterator[str]:
    yield f"### {heading}\n"
    if kind.__doc__ and kind not in (Check, Metric):
        yield inspect.cleandoc(kind.__doc__) + "\n"
    if credit(kind):
        yield f"Provided by {credit(kind)}.\n"
    # An inherited key is listed again only where its default or its meaning differs.
    inherited = _rows(elsewhere) if elsewhere else []
    rows = [row for row in _rows(kind) if row not in inherited]
    if rows:
        yield from ("| key | default | meaning |", "|---|---|---|", *rows, "")
    if kind is SweepSpec:
        yield f"An item of `also` takes {', '.join(f'`{key}`' for key in Intervention.valid_keys())}.\n"


def reference() -> str:
    lines = [INTRODUCTION]
    for title, sections in (FIXED_PARTS | _registered_parts()).items():
        lines += [f"## {title}\n", *(line for section in sections for line in _section(*section))]
    return "\n".join(lines)
