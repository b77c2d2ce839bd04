"""What came of each claim: its answers, the reasons for them, and what weakens them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Literal, get_args

from pydantic import BaseModel

from octopus_check.run.answers import (
    HEADINGS,
    Answers,
    Misprint,
    Question,
    Tone,
    answers_of,
    in_words,
    is_correction,
    misprints_of,
)
from octopus_check.run.outlines import ClaimOutline
from octopus_check.run.results import Result

# The answers in one word, worst first, for sorting and for programs.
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
OUTCOMES, TONES = get_args(Outcome), get_args(Tone)
GROUPS = {
    None: "",
    "published": "as published: ",
    "stricter": "stricter: ",
    "errata": "errata: ",
    "premise": "premises: ",
    "rival": "rival readings: ",
    "aside": "asides: ",
}


class Reason(BaseModel):
    check: str  # its id
    text: str


class Finding(BaseModel):
    file: str
    claim: str
    source: str | None = None
    study: str  # its folder
    answers: Answers
    outcome: Outcome
    label: str  # the answers in words
    tone: Tone
    tally: str  # the verdicts that count, by role
    reasons: list[Reason] = []  # of the checks that keep it from holding, and of unexpected verdicts
    misprints: list[Misprint] = []
    caveats: list[str] = []  # what was left out, and what weakens its answers
    checks: list[str] = []  # the ids of those that were judged
    unjudged: int = 0

    def details(self) -> list[str]:
        """The lines under its sentence: the first reason, each misprint and each caveat."""
        reasons = first_of([reason.text for reason in self.reasons], "check")
        return [*reasons, *(misprint.text for misprint in self.misprints), *self.caveats]


def findings_of(claims: Sequence[ClaimOutline], results: Sequence[Result]) -> list[Finding]:
    """Worst first. Results with no outline, as in a report of format 1, are taken to be their whole claim."""
    by_file: dict[str, list[Result]] = {claim.file: [] for claim in claims}
    for result in results:
        by_file.setdefault(result.file, []).append(result)
    outlines = {claim.file: claim for claim in claims}
    findings = [_finding(outlines.get(file) or _outline_from(own), own) for file, own in by_file.items()]
    return sorted(findings, key=lambda finding: (TONES.index(finding.tone), OUTCOMES.index(finding.outcome)))


def questions_of(findings: Sequence[Finding]) -> list[Question]:
    """The columns of a table of them."""
    return [question for question in HEADINGS if any(question in finding.answers for finding in findings)]


def _outline_from(results: Sequence[Result]) -> ClaimOutline:
    first = results[0]
    return ClaimOutline(file=first.file, claim=first.claim or first.file, source=first.source, checks=len(results))


def _finding(claim: ClaimOutline, results: Sequence[Result]) -> Finding:
    answers, unjudged = answers_of(claim, results), claim.checks - len(results)
    outcome, tone = _outcome(answers, results, unjudged), _tone(answers, results, unjudged)
    misprints = [each for result in results for each in misprints_of(result)]
    return Finding(
        **claim.model_dump(include={"file", "claim", "source", "study"}),
        answers=answers,
        outcome=outcome,
        label=in_words(answers),
        tone=tone,
        tally=_tally(results),
        reasons=_reasons(answers, results),
        misprints=sorted(misprints, key=lambda misprint: misprint.last_digit),
        caveats=[*_left_out(claim, results), *_remarks(results), *_not_counted(results, tone)],
        checks=[result.id for result in results],
        unjudged=unjudged,
    )


def _outcome(answers: Answers, results: Sequence[Result], unjudged: int) -> Outcome:
    kinds = {question: answer.kind for question, answer in answers.items()}
    verdict, published, stricter = kinds.get("verdict"), kinds.get("published"), kinds.get("stricter")
    has_reproduced = published == "holds" and not unjudged
    undecided = {question for question, kind in kinds.items() if kind == "undecided"}
    applies: dict[Outcome, object] = {
        "error": any(result.verdict == "error" for result in results),
        "refuted": verdict == "refuted",
        "not_reproduced": published == "refuted",
        "fails_stricter": stricter == "refuted",
        "misprinted": any(map(misprints_of, results)) or "differ" in kinds.values(),
        "inconclusive": undecided - {"stricter"} if has_reproduced else undecided,
        "unexpected": not all(result.passed for result in results),
        "stricter_undecided": undecided,
        "not_checked": not {"holds", "holds_so_far"} & set(kinds.values()),
        "partial": unjudged,
        "reproduces": published,
        "survives": stricter,
    }
    return next((outcome for outcome, applying in applies.items() if applying), "holds")


def _tone(answers: Answers, results: Sequence[Result], unjudged: int) -> Tone:
    tones = {answer.tone for answer in answers.values()}
    if "bad" in tones or any(result.verdict == "error" for result in results):
        return "bad"
    is_whole = not unjudged and all(result.passed for result in results) and answers.keys() != {"figures"}
    return "good" if tones == {"good"} and is_whole else "unsure"


def _reasons(answers: Answers, results: Sequence[Result]) -> list[Reason]:
    """Misprints are listed on their own. A check of the sentence itself comes before one of its premises."""
    worst_first = sorted(answers.values(), key=lambda answer: TONES.index(answer.tone))
    against = [each for each in worst_first if each.kind in ("error", "refuted", "differ", "undecided")]
    ranks = {check: rank for rank, answer in reversed(list(enumerate(against))) for check in answer.checks}
    telling = [each for each in results if (each.id in ranks or not each.passed) and not misprints_of(each)]
    telling.sort(key=lambda each: (ranks.get(each.id, len(against)), each.role == "premise", not each.broken_arms))
    return [Reason(check=result.id, text=_why(result)) for result in telling]


def _why(result: Result) -> str:
    measured = next(iter(result.evidence_lines), "")
    if not result.claim:
        return measured
    explanation = result.reason if result.passed and result.expect != "holds" else measured
    kind = {"rival": "the rival reading ", "premise": "the premise "}.get(result.role or "", "")
    verdict = {"holds": "holds", "error": "has an error"}.get(result.verdict, f"is {result.verdict}")
    surprise = "" if result.passed or result.expect == "holds" else f", but expected {result.expect}"
    return f'{kind}"{result.name}" {verdict}{surprise}: {explanation}'


def _counted(results: Iterable[Result]) -> str:
    counts = Counter(result.verdict for result in results)
    return ", ".join(
        f"{count} {'hold' if verdict == 'holds' and count > 1 else verdict}" for verdict, count in counts.items()
    )


def _tally(results: Sequence[Result]) -> str:
    counted = [result for result in results if not is_correction(result)]
    groups = {words: _counted(each for each in counted if each.role == role) for role, words in GROUPS.items()}
    return "; ".join(words + counts for words, counts in groups.items() if counts)


def _left_out(claim: ClaimOutline, results: Sequence[Result]) -> list[str]:
    counts = {
        "not selected, or the run stopped first": claim.checks - len(results) - claim.live_only - claim.unseeded,
        "live only (--claims-evidence=live)": claim.live_only,
        "a new seed gives no new samples": claim.unseeded,
    }
    return [f"{count} of {several(claim.checks, 'check')} left out: {why}" for why, count in counts.items() if count]


def _remarks(results: Sequence[Result]) -> list[str]:
    """Those of the verdicts that count, and every waiver. A check that fails is shown with its own."""
    remarks = (
        remark.gist or remark.text
        for result in results
        for remark in result.remarks
        if result.passed and (remark.kind == "waiver" or (result.verdict != "inconclusive" and result.role != "aside"))
    )
    return list(dict.fromkeys(remarks))


def _not_counted(results: Sequence[Result], tone: Tone) -> list[str]:
    """An aside that is refuted, or a rival reading that is still open beside a claim that stands."""
    kinds = {("aside", "refuted")} | ({("rival", "inconclusive")} if tone != "bad" else set())
    told = [result for result in results if result.passed and (result.role, result.verdict) in kinds]
    return first_of([f"not counted: {_why(result)}" for result in told], "check")


def first_of(lines: Sequence[str], noun: str) -> list[str]:
    """The first line, with the number of the others."""
    others = len(lines) - 1
    return [line + f" (and {several(others, f'more {noun}')})" * bool(others) for line in lines[:1]]


def several(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
