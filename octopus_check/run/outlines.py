"""What a report keeps of the studies and claims behind its results."""

from collections import Counter
from collections.abc import Callable, Iterable

from pydantic import BaseModel

from octopus_check.claims.claim import Claim, ClaimCheck
from octopus_check.claims.documents import Role
from octopus_check.core.files import shown

NO_ROLE = "none"


class TagOutline(BaseModel):
    text: str
    role: Role | None = None


class StudyOutline(BaseModel):
    folder: str
    name: str = ""  # the folder's own
    title: str | None = None
    source: str | None = None
    meanings: dict[str, TagOutline] = {}

    @property
    def label(self) -> str:
        return self.title or (self.name if self.folder == "." else self.folder)

    @property
    def heading(self) -> str:
        return self.label + (f" ({self.source})" if self.source else "")


class ClaimOutline(BaseModel):
    file: str
    claim: str
    source: str | None = None
    study: str = ""  # its folder. An invalid file has none
    checks: int  # all that the file has
    roles: dict[str, int] = {}  # how many of them have each role. A report up to format 4 does not say
    figures: int = 0  # those that answer whether its figures match
    live_only: int = 0  # those of them that this run leaves to --claims-evidence=live
    unseeded: int = 0  # those that --claims-seed leaves out


def is_of_figures(role: Role | None, compares_figures: bool) -> bool:
    return role == "errata" or (role in ("published", "stricter") and compares_figures)


def claim_outline(claim: Claim, runs: Callable[[ClaimCheck], bool]) -> ClaimOutline:
    left_out = [claim_check.check for claim_check in claim.checks if not runs(claim_check)]
    roles = [claim.description.role_of(claim_check.tags) for claim_check in claim.checks]
    return ClaimOutline(
        file=shown(claim.file.path),
        claim=claim.document.claim,
        source=claim.document.source,
        study=shown(claim.study),
        checks=len(claim.checks),
        roles=Counter(role or NO_ROLE for role in roles),
        figures=sum(map(is_of_figures, roles, (each.check.compares_figures for each in claim.checks))),
        live_only=sum(check.live_only for check in left_out),
        unseeded=sum(not check.live_only for check in left_out),
    )


def study_outlines(claims: Iterable[Claim]) -> list[StudyOutline]:
    studies: dict[str, StudyOutline] = {}
    for claim in claims:
        folder, own = shown(claim.study), claim.description
        outline = StudyOutline(folder=folder, name=claim.study.name, title=own.title, source=own.source)
        study = studies.setdefault(folder, outline)
        study.meanings |= {tag: TagOutline(text=each.text, role=each.role) for tag, each in own.meanings.items()}
    return list(studies.values())
