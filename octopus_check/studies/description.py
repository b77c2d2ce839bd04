"""What a study says of itself. Only reports read it, so it changes no verdict, lock or cache key."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal, get_args

from octopus_check.checks.base import Tag
from octopus_check.parsing.closed import Closed
from octopus_check.parsing.values import Text

# A check with several roles takes the first of them here.
Role = Literal["rival", "aside", "errata", "stricter", "published"]


class Meaning(Closed):
    """What a tag means. A bare value is `text`."""

    shorthand = "text"
    text: Text
    """What the checks with this tag ask, for readers of the reports."""
    role: Role | None = None
    """How they count in [their claim's finding](reports.md#roles): `published`, `stricter`, `errata`, `rival` or
    `aside`."""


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
