"""The plain answers about a claim: does it hold as published, under a stricter test, and do its figures match?

Checks with no role answer one question instead: does it hold? `expect` decides whether a test passes, and no answer.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

from pydantic import BaseModel

from octopus_check.run.outlines import NO_ROLE, ClaimOutline, is_of_figures
from octopus_check.run.results import Result

Question = Literal["verdict", "published", "stricter", "figures"]
Kind = Literal[
    "error",
    "refuted",
    "differ",
    "undecided",
    "not_checked",
    "holds_so_far",
    "match_so_far",
    "last_digit",
    "holds",
    "match",
]
Tone = Literal["bad", "unsure", "good"]
HEADINGS: dict[Question, str] = {
    "verdict": "verdict",
    "published": "as published",
    "stricter": "stricter test",
    "figures": "figures",
}
BY_ROLE: dict[str, Question] = {
    NO_ROLE: "verdict",
    "published": "published",
    "stricter": "stricter",
    "errata": "figures",
}
BY_VERDICT: dict[str, Kind] = {"holds": "holds", "refuted": "refuted", "inconclusive": "undecided"}


class Wording(NamedTuple):
    text: str
    counted: str  # of several claims
    tone: Tone


# Worst first. An answer is the first that any of its checks gives it.
WORDINGS: dict[Kind, Wording] = {
    "error": Wording("error", "{} with an error", "bad"),
    "refuted": Wording("refuted", "{} refuted", "bad"),
    "differ": Wording("figures differ", "{} with figures that differ", "bad"),
    "undecided": Wording("undecided", "{} undecided", "unsure"),
    "not_checked": Wording("not checked", "{} not checked", "unsure"),
    "match_so_far": Wording("match so far", "{} match{es} so far", "unsure"),
    "last_digit": Wording("last digit", "{} off in a last digit", "unsure"),
    "holds_so_far": Wording("holds so far", "{} hold{s} so far", "unsure"),
    "holds": Wording("holds", "{} hold{s}", "good"),
    "match": Wording("match", "{} match{es}", "good"),
}
RANKS = {kind: rank for rank, kind in enumerate(WORDINGS)}


class Answer(BaseModel):
    kind: Kind
    text: str
    checks: list[str] = []  # the ids of those that it rests on

    @property
    def tone(self) -> Tone:
        return WORDINGS[self.kind].tone


class Misprint(BaseModel):
    check: str
    label: str
    printed: str
    recomputed: str
    last_digit: bool = False  # whether it is only rounded the other way

    @property
    def text(self) -> str:
        return f"{self.label}: printed {self.printed}, recomputed {self.recomputed}" + " (last digit)" * self.last_digit


Answers = dict[Question, Answer]


def is_correction(result: Result) -> bool:
    """A figure that the study recomputed. That it matches the data says nothing for the claim."""
    return result.role == "errata" and result.expect == result.verdict == "holds"


def misprints_of(result: Result) -> list[Misprint]:
    if result.verdict != "refuted" or result.role in ("rival", "aside", "premise"):
        return []
    named = f"{result.name}, at " * (result.check == "reported")  # a path in a summary file says little by itself
    return [
        Misprint(
            check=result.id,
            label=named + effect.label,
            printed=effect.printed,
            recomputed=effect.recomputed,
            last_digit=bool(effect.last_digit),
        )
        for effect in result.effects
        if effect.label and effect.printed and effect.recomputed
    ]


def answers_of(claim: ClaimOutline, results: Sequence[Result]) -> Answers:
    judged = Counter(result.role or NO_ROLE for result in results)
    roles = Counter(claim.roles or judged)
    is_of_a_paper = bool(roles["published"] or roles["stricter"])
    beside: Question = "stricter" if is_of_a_paper else "verdict"
    questions = BY_ROLE | {"rival": beside, "premise": beside}
    unjudged = roles - judged if claim.roles or claim.checks == len(results) else roles
    open_questions = {questions.get(role) for role in unjudged}
    answers: Answers = {}
    for question in ("verdict", "published", "stricter"):
        own = [result for result in results if questions.get(result.role or NO_ROLE) == question]
        if answer := _answer(_on_the_sentence(own), question in open_questions):
            answers[question] = answer
    figures = [each for each in results if is_of_figures(each.role, each.compares_figures)]
    is_open = len(figures) < claim.figures if claim.roles else bool(figures and unjudged)
    if answer := _on_the_figures(figures, is_open):
        answers["figures"] = answer
    return answers or {"verdict": _worded("not_checked")}


def _worded(kind: Kind, checks: Iterable[str] = ()) -> Answer:
    return Answer(kind=kind, text=WORDINGS[kind].text, checks=list(checks))


def _answer(given: Mapping[str, Kind], is_open: bool) -> Answer | None:
    """`given` is what each check makes of the question, by its id. It is open if some were not judged."""
    if not given:
        return _worded("not_checked") if is_open else None
    worst = min(given.values(), key=RANKS.__getitem__)
    so_far: dict[Kind, Kind] = {"holds": "holds_so_far", "match": "match_so_far"}
    answer = _worded(so_far.get(worst, worst) if is_open else worst, (id_ for id_ in given if given[id_] == worst))
    answer.text += " so far" * (is_open and worst == "last_digit")
    return answer


def _on_the_sentence(results: Sequence[Result]) -> dict[str, Kind]:
    """A misprint is a matter for the figures, unless figures are all that there is to test."""
    is_tested = any(each.role in ("published", "stricter") and not each.compares_figures for each in results)
    given: dict[str, Kind] = {}
    for result in results:
        if result.verdict == "error":
            given[result.id] = "error"
        elif result.role == "rival":
            given |= {result.id: "refuted"} if result.verdict == "holds" else {}
        elif result.role == "premise":
            given |= {} if result.verdict == "holds" else {result.id: "undecided"}
        elif not misprints_of(result):
            given[result.id] = BY_VERDICT[result.verdict]
        elif not is_tested:
            given[result.id] = "last_digit" if _differing(result) == 0 else "differ"
    return given


def _differing(result: Result) -> int:
    """How many of a refuted check's figures are off by more than their last digit."""
    misprints = misprints_of(result)
    return sum(not each.last_digit for each in misprints) if misprints else 1


def _on_the_figures(results: Sequence[Result], is_open: bool) -> Answer | None:
    kinds: dict[str, Kind] = {"holds": "match", "inconclusive": "undecided", "error": "error"}
    counted = [result for result in results if not is_correction(result)]
    given = {each.id: kinds.get(each.verdict) or ("differ" if _differing(each) else "last_digit") for each in counted}
    answer = _answer(given, is_open)
    if answer and answer.kind == "differ":
        count = sum(_differing(result) for result in counted if result.verdict == "refuted")
        answer.text = f"{count} differ{'s' * (count == 1)}"
    return answer


def in_words(answers: Answers) -> str:
    return "; ".join(
        answer.text if question == "verdict" else f"{HEADINGS[question]}: {answer.text}"
        for question, answer in answers.items()
    )


def tally(claims: Sequence[Answers]) -> str:
    """How many claims have each answer."""
    sentences = []
    for question, heading in HEADINGS.items():
        counts = Counter(answers[question].kind for answers in claims if question in answers)
        words = ", ".join(_counted(kind, counts[kind], question) for kind in reversed(WORDINGS) if counts[kind])
        sentences += [words if question == "verdict" else f"{heading.capitalize()}: {words}"] * bool(counts)
    has_verdicts = any("verdict" in answers for answers in claims)
    return f"{len(claims)} claim{'s' * (len(claims) != 1)}{':' if has_verdicts else '.'} {'. '.join(sentences)}."


def _counted(kind: Kind, count: int, question: Question) -> str:
    words = "{} differ{s}" if (kind, question) == ("differ", "figures") else WORDINGS[kind].counted
    return words.format(count, s="s" * (count == 1), es="es" * (count == 1))
