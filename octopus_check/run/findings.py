"""What came of each claim, from its checks' verdicts. `expect` decides whether a test passes, and never a finding."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Literal, NamedTuple

from pydantic import BaseModel

from octopus_check.claims.claim import Claim, ClaimCheck
from octopus_check.claims.documents import Role
from octopus_check.core.files import shown
from octopus_check.run.results import Result

Outcome = Literal[
    "error",
    "refuted",
    "not_reproduced",
    "fails_stricter",
    "misprinted",
    "inconclusive",
    "unexpected",
    "stricter_undecided",
    "not_checked",
    "partial",
    "reproduces",
    "survives",
    "holds",
]
Tone = Literal["bad", "unsure", "good"]


class TagOutline(BaseModel):
    text: str
    role: Role | None = None


class StudyOutline(BaseModel):
    folder: str
    title: str | None = None
    source: str | None = None
    meanings: dict[str, TagOutline] = {}

    @property
    def heading(self) -> str:
        return (self.title or self.folder) + (f" ({self.source})" if self.source else "")


class ClaimOutline(BaseModel):
    file: str
    claim: str
    source: str | None = None
    study: str = ""  # its folder. An invalid file has none
    checks: int  # all that the file has
    live_only: int = 0  # those of them that this run leaves to --claims-evidence=live
    unseeded: int = 0  # those that --claims-seed leaves out


def claim_outline(claim: Claim, runs: Callable[[ClaimCheck], bool]) -> ClaimOutline:
    left_out = [claim_check.check for claim_check in claim.checks if not runs(claim_check)]
    return ClaimOutline(
        file=shown(claim.file.path),
        claim=claim.document.claim,
        source=claim.document.source,
        study=shown(claim.study),
        checks=len(claim.checks),
        live_only=sum(check.live_only for check in left_out),
        unseeded=sum(not check.live_only for check in left_out),
    )


def study_outlines(claims: Iterable[Claim]) -> list[StudyOutline]:
    studies: dict[str, StudyOutline] = {}
    for claim in claims:
        folder, own = shown(claim.study), claim.description
        study = studies.setdefault(folder, StudyOutline(folder=folder, title=own.title, source=own.source))
        study.meanings |= {tag: TagOutline(text=each.text, role=each.role) for tag, each in own.meanings.items()}
    return list(studies.values())


class Wording(NamedTuple):
    one: str
    several: str
    tone: Tone


# Worst first. A claim's outcome is the first that any of its checks gives it.
WORDINGS: dict[Outcome, Wording] = {
    "error": Wording("has an error", "have an error", "bad"),
    "refuted": Wording("is refuted", "are refuted", "bad"),
    "not_reproduced": Wording("does not reproduce", "do not reproduce", "bad"),
    "fails_stricter": Wording("does not survive a stricter test", "do not survive a stricter test", "bad"),
    "misprinted": Wording("has misprinted figures", "have misprinted figures", "bad"),
    "inconclusive": Wording("is inconclusive", "are inconclusive", "unsure"),
    "unexpected": Wording("has an unexpected verdict", "have an unexpected verdict", "unsure"),
    "stricter_undecided": Wording(
        "reproduces, but a stricter test is undecided", "reproduce, but a stricter test is undecided", "unsure"
    ),
    "not_checked": Wording("was not checked", "were not checked", "unsure"),
    "partial": Wording("holds as far as checked", "hold as far as checked", "unsure"),
    "reproduces": Wording("reproduces", "reproduce", "good"),
    "survives": Wording("survives a stricter test", "survive a stricter test", "good"),
    "holds": Wording("holds", "hold", "good"),
}
RANKS = {outcome: rank for rank, outcome in enumerate(WORDINGS)}
GROUPS = {
    None: "",
    "published": "as published: ",
    "stricter": "stricter: ",
    "errata": "errata: ",
    "rival": "rival readings: ",
    "aside": "asides: ",
}


class Reason(BaseModel):
    check: str  # its id
    text: str


class Misprint(BaseModel):
    check: str
    label: str
    printed: str
    recomputed: str

    @property
    def text(self) -> str:
        return f"{self.label}: printed {self.printed}, recomputed {self.recomputed}"


class Finding(BaseModel):
    file: str
    claim: str
    source: str | None = None
    study: str  # its folder
    outcome: Outcome
    label: str  # the outcome in words
    tone: Tone
    tally: str  # the verdicts that count, by role
    reasons: list[Reason] = []  # of the checks that give it its outcome, and of unexpected verdicts
    misprints: list[Misprint] = []
    caveats: list[str] = []  # what was left out, and what qualifies the checks that hold
    checks: list[str] = []  # the ids of those that were judged
    unjudged: int = 0

    def details(self) -> list[str]:
        """The lines under its sentence: the first reason, each misprint and each caveat."""
        reasons = _first_of([reason.text for reason in self.reasons])
        misprints = [misprint.text for misprint in self.misprints]
        return (misprints + reasons if self.outcome == "misprinted" else reasons + misprints) + self.caveats


def findings_of(claims: Sequence[ClaimOutline], results: Sequence[Result]) -> list[Finding]:
    """Worst first. Results with no outline, as in a report of format 1, are taken to be their whole claim."""
    by_file: dict[str, list[Result]] = {claim.file: [] for claim in claims}
    for result in results:
        by_file.setdefault(result.file, []).append(result)
    outlines = {claim.file: claim for claim in claims}
    findings = [_finding(outlines.get(file) or _outline_from(own), own) for file, own in by_file.items()]
    return sorted(findings, key=lambda finding: RANKS[finding.outcome])


def _outline_from(results: Sequence[Result]) -> ClaimOutline:
    first = results[0]
    return ClaimOutline(file=first.file, claim=first.claim or first.file, source=first.source, checks=len(results))


def _finding(claim: ClaimOutline, results: Sequence[Result]) -> Finding:
    unjudged = claim.checks - len(results)
    against = [(cause, result) for result in results if (cause := _against(result, results, unjudged))]
    against.sort(key=lambda pair: (RANKS[pair[0]], not pair[1].broken_arms))
    outcome = against[0][0] if against else _in_favour(results, unjudged)
    misprints = [each for cause, result in against if cause == "misprinted" for each in _misprints(result)]
    return Finding(
        **claim.model_dump(include={"file", "claim", "source", "study"}),
        outcome=outcome,
        label=_label(outcome, [cause for cause, _ in against]),
        tone=WORDINGS[outcome].tone,
        tally=_tally(results),
        reasons=_reasons(against),
        misprints=misprints,
        caveats=[*_left_out(claim, results), *_qualifications(outcome, results)],
        checks=[result.id for result in results],
        unjudged=unjudged,
    )


def _label(outcome: Outcome, causes: Sequence[Outcome]) -> str:
    """Misprints neither hide what else is wrong, nor are hidden by it."""
    others = [cause for cause in causes if cause != "misprinted"]
    if not others or "misprinted" not in causes:
        return WORDINGS[outcome].one.removeprefix("is ")
    other = "a stricter test is undecided" if others[0] == "stricter_undecided" else WORDINGS[others[0]].one
    misprinted = WORDINGS["misprinted"].one
    return f"{misprinted}, and {other}" if outcome == "misprinted" else f"{other.removeprefix('is ')}, and {misprinted}"


def _is_correction(result: Result) -> bool:
    """A figure that the study recomputed. That it matches the data says nothing for the claim."""
    return result.role == "errata" and result.expect == "holds"


def _supports(result: Result) -> bool:
    return result.verdict == "holds" and result.role in (None, "published", "stricter")


def _against(result: Result, results: Sequence[Result], unjudged: int) -> Outcome | None:
    """What one check makes of its claim, unless it has nothing to say against it."""
    if result.verdict == "error":
        return "error"
    if result.role == "rival" and result.verdict == "holds":
        return "fails_stricter" if any(each.role == "published" for each in results) else "refuted"
    if result.role in ("rival", "aside") or _is_correction(result) or result.verdict == "holds":
        return None if result.passed else "unexpected"
    if result.verdict == "refuted":
        return _if_refuted(result)
    has_reproduced = not unjudged and any(each.role == "published" and _supports(each) for each in results)
    return "stricter_undecided" if result.role == "stricter" and has_reproduced else "inconclusive"


def _if_refuted(result: Result) -> Outcome:
    if result.role == "errata" or _misprints(result):
        return "misprinted"
    if result.role == "stricter":
        return "fails_stricter"
    return "not_reproduced" if result.role == "published" else "refuted"


def _in_favour(results: Sequence[Result], unjudged: int) -> Outcome:
    roles = {result.role for result in results if _supports(result)}
    if not roles:
        return "not_checked"
    if unjudged:
        return "partial"
    if "published" in roles:
        return "reproduces"
    return "survives" if "stricter" in roles else "holds"


def _misprints(result: Result) -> list[Misprint]:
    named = f"{result.name}, at " * (result.check == "reported")  # a path in a summary file says little by itself
    return [
        Misprint(check=result.id, label=named + effect.label, printed=effect.printed, recomputed=effect.recomputed)
        for effect in result.effects
        if effect.label and effect.printed and effect.recomputed
    ]


def _reasons(against: Sequence[tuple[Outcome, Result]]) -> list[Reason]:
    """Misprinted figures are listed on their own, so the reasons are those of the worst that is left."""
    others = [(cause, result) for cause, result in against if not (cause == "misprinted" and _misprints(result))]
    telling = [result for cause, result in others if cause == others[0][0] or not result.passed]
    return [Reason(check=result.id, text=_why(result)) for result in telling]


def _why(result: Result) -> str:
    measured = next(iter(result.evidence_lines), "")
    if not result.claim:
        return measured
    explanation = result.reason if result.passed and result.expect != "holds" else measured
    name = f'the rival reading "{result.name}"' if result.role == "rival" else f'"{result.name}"'
    verdict = {"holds": "holds", "error": "has an error"}.get(result.verdict, f"is {result.verdict}")
    surprise = "" if result.passed or result.expect == "holds" else f", but expected {result.expect}"
    return f"{name} {verdict}{surprise}: {explanation}"


def _counted(results: Iterable[Result]) -> str:
    counts = Counter(result.verdict for result in results)
    return ", ".join(
        f"{count} {'hold' if verdict == 'holds' and count > 1 else verdict}" for verdict, count in counts.items()
    )


def _tally(results: Sequence[Result]) -> str:
    counted = [result for result in results if not _is_correction(result)]
    groups = {words: _counted(each for each in counted if each.role == role) for role, words in GROUPS.items()}
    return "; ".join(words + counts for words, counts in groups.items() if counts)


def _left_out(claim: ClaimOutline, results: Sequence[Result]) -> list[str]:
    counts = {
        "not selected, or the run stopped first": claim.checks - len(results) - claim.live_only - claim.unseeded,
        "live only (--claims-evidence=live)": claim.live_only,
        "a new seed gives no new samples": claim.unseeded,
    }
    return [f"{count} of {_several(claim.checks, 'check')} left out: {why}" for why, count in counts.items() if count]


def _qualifications(outcome: Outcome, results: Sequence[Result]) -> list[str]:
    """A check that passes is shown nowhere else in a short report. Its scope matters if the claim seems to stand."""
    supporting = [] if WORDINGS[outcome].tone == "bad" else list(filter(_supports, results))
    others = [result for result in results if result.passed and not any(result is each for each in supporting)]
    counts = Counter(caveat for result in supporting for caveat in result.caveats)
    own = counts.copy()
    counts.update(each.text for result in others for each in result.remarks if each.kind not in ("scope", "weak_spot"))
    caveats = [
        caveat if own[caveat] == len(supporting) > 0 else f"in {_several(count, 'check')}, {caveat}"
        for caveat, count in counts.items()
    ]
    set_aside = [result for result in results if result.role in ("rival", "aside") and result.passed]
    unshown = [result for result in set_aside if result.verdict != "holds"]
    unshown.sort(key=lambda result: result.verdict != "refuted")
    return caveats + _first_of([f"not counted: {_why(result)}" for result in unshown])


def _first_of(lines: Sequence[str]) -> list[str]:
    """Of a line for each of some checks, the first, with the number of the others."""
    others = len(lines) - 1
    return [line + f" (and {_several(others, 'more check')})" * bool(others) for line in lines[:1]]


def _several(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def conclusion(findings: Sequence[Finding]) -> str:
    """All the findings in a sentence or two. Each claim counts once, under its outcome."""
    if not findings:
        return "No claims were judged."
    counts = Counter(finding.outcome for finding in findings)
    parts = [
        f"{counts[outcome]} {wording.one if counts[outcome] == 1 else wording.several}"
        for outcome, wording in WORDINGS.items()
        if counts[outcome]
    ]
    sentence = f"Of {_several(len(findings), 'claim')}: {'; '.join(parts)}."
    misprints = [len(finding.misprints) for finding in findings if finding.misprints]
    if not misprints:
        return sentence
    figures, claims = _several(sum(misprints), "printed figure"), _several(len(misprints), "claim")
    return f"{sentence} In all, the data contradicts {figures}, in {claims}."
