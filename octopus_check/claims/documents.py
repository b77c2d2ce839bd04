"""The keys of an octopus.yaml and of a claim file."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, get_args

from pydantic import Field, PlainValidator, ValidationInfo, WithJsonSchema

from octopus_check.checks.base import CHECKS, Check, Tag
from octopus_check.claims.prompts.written import WrittenSet
from octopus_check.claims.sweeps.spec import SweepSpec
from octopus_check.core.errors import unknown
from octopus_check.core.parsing.closed import Closed, Invalid
from octopus_check.core.parsing.references import Publication
from octopus_check.core.parsing.settings import Setup
from octopus_check.core.parsing.values import Several, Text
from octopus_check.core.parsing.variations import Vary
from octopus_check.metrics.logic import Definition

# A check with several roles takes the first of them here.
Role = Literal["rival", "aside", "premise", "errata", "stricter", "published"]
# The published schema replaces this marker with the union of all checks.
CHECK_SCHEMA = {"$comment": "check"}


class Meaning(Closed):
    """What a tag means. A bare value is `text`."""

    shorthand = "text"
    text: Text
    """What the checks with this tag ask, for readers of the reports."""
    role: Role | None = None
    """How they count in [their claim's finding](reports.md#roles): `published`, `stricter`, `errata`, `premise`,
    `rival` or `aside`."""


Meanings = dict[Tag, Meaning]


@dataclass(frozen=True)
class Description:
    title: str | None = None
    source: str | None = None
    meanings: Mapping[str, Meaning] = field(default_factory=dict)

    def overridden(self, title: str | None, source: str | None, meanings: Meanings) -> "Description":
        return Description(title or self.title, source or self.source, {**self.meanings, **meanings})

    def role_of(self, tags: Iterable[str]) -> Role | None:
        roles = {self.meanings[tag].role for tag in tags if tag in self.meanings}
        return next((role for role in get_args(Role) if role in roles), None)


def _entry(value: Any, info: ValidationInfo) -> Check:
    if not isinstance(value, dict) or not value:
        raise Invalid(f"a check is written `- KIND: {{...}}`, where KIND is one of {', '.join(sorted(CHECKS))}")
    kind, *others = value
    if kind not in CHECKS:
        raise Invalid(unknown("check", kind, CHECKS), kind)
    if others:
        advice = "start it with `- `" if others[0] in CHECKS else f"indent it under `{kind}`"
        raise Invalid(f"this key stands beside `{kind}`; {advice}", others[0])
    return CHECKS[kind].under(kind, value[kind], info.context)


class StudyFile(Setup):
    """An octopus.yaml. A claim, or an octopus.yaml in a subfolder, may override any of its keys."""

    prompts: dict[str, WrittenSet] = Field(default_factory=dict)
    """Prompt sets by name: a list, `{file: NAME}`, `{builtin: neutral, first: N}`, `{template: TEXT, slots: ...}` or
    `{set: NAME, rewordings: ...}`."""
    metrics: dict[str, Definition] = Field(default_factory=dict)
    """Metrics by name. A definition with a built-in metric's name replaces that metric."""
    published: Publication | None = None
    """Pinned files on the web, under short names."""
    correction: Literal["none", "bonferroni"] = "none"
    """`bonferroni` divides each check's error rate by the number of checks under the file that sets it."""
    tags: Several[Tag] = ()
    """pytest markers for every check under this file."""
    title: Text | None = None
    """The study's title, which heads its findings. A claim file has `claim` in its place."""
    source: Text | None = None
    """Where the study's claims were published, such as a paper's id."""
    meanings: Meanings = Field(default_factory=dict)
    """What each tag means, and how its checks count in [findings](reports.md#roles)."""


class ClaimFile(StudyFile):
    """A claim file. It also takes every key of a study."""

    claim: Text
    """The claim, as a sentence."""
    source: Text | None = None
    """Where the claim was published."""
    vary: Vary = ()
    """Judge each check once for each of these seeds, sampling settings, models, SAEs or prompt formats, as in
    `{seed: [0, 1], temperature: [0.6, 1.2]}`. A list gives settings that go together."""
    sweeps: dict[str, SweepSpec] = Field(default_factory=dict)
    """Sweeps by name."""
    checks: tuple[Annotated[Check, PlainValidator(_entry), WithJsonSchema(CHECK_SCHEMA)], ...] = Field(min_length=1)
    """The checks that must hold. Each is one pytest item."""
