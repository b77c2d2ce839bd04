"""Charts for the checks whose verdicts rest on exact values, and not on tallies."""

import itertools
from collections.abc import Iterable, Iterator

from octopus_check.checks.features import Orthogonal
from octopus_check.checks.figures import Reported
from octopus_check.checks.saes import Matches, Promotes
from octopus_check.evidence.view import View
from octopus_check.parsing.values import NUMBER
from octopus_check.run.page_cells import number_text
from octopus_check.run.page_data import Chart, Mark, Series, Threshold

MOST_PAIRS = 15


def fact_charts(view: View) -> Iterator[Chart]:
    check = view.bound.check
    if isinstance(check, Orthogonal):
        yield _cosines(view, check)
    elif isinstance(check, Promotes):
        yield _ranks(view, check)
    elif isinstance(check, Matches):
        yield _counterparts(view, check)
    elif isinstance(check, Reported) and _is_a_curve(check):
        yield _reported(view, check)


def _points(title: str, metric: str, rows: Iterable[tuple[str, float]], end: float, words: str) -> Chart:
    return Chart(
        kind="points",
        title=title,
        metric=metric,
        is_rate=False,
        series=[Series(label=label, marks=[Mark(x=0, y=y, text=number_text(y, False))]) for label, y in rows],
        thresholds=[Threshold(value=end, label=words.format(f"{end:g}"))],
        note="These values are exact, so they have no intervals.",
    )


def _cosines(view: View, check: Orthogonal) -> Chart:
    pairs = zip(itertools.combinations(check.features, 2), view.cosines(check.features), strict=True)
    rows = sorted(((f"{one} and {other}", abs(cosine)) for (one, other), cosine in pairs), key=lambda row: -row[1])
    title = "Cosines of decoder directions" + f": the {MOST_PAIRS} largest" * (len(rows) > MOST_PAIRS)
    return _points(title, "absolute cosine", rows[:MOST_PAIRS], check.below, "must be below {}")


def _ranks(view: View, check: Promotes) -> Chart:
    ranks = view.sae.lens(check.feature, check.tokens)["ranks"]
    rows = [(repr(token), ranks[token]) for token in check.tokens]
    return _points(f"Tokens that feature {check.feature} raises", "rank", rows, check.top, "must rank {} or better")


def _counterparts(view: View, check: Matches) -> Chart:
    found = view.sae.counterparts(check.feature, check.other, check.counterpart)
    rows = {f"feature {each['feature']}": each["cosine"] for each in found["nearest"]}
    if found["named"] is not None:
        rows.pop(f"feature {check.counterpart}", None)
        rows = {f"feature {check.counterpart}, the one claimed": found["named"]} | rows
    title = f"Nearest to feature {check.feature} in {check.other.name}"
    return _points(title, "cosine", rows.items(), check.above, "must be above {}")


def _is_a_curve(check: Reported) -> bool:
    return "coef" in check.path and len(check.values) > 1 and all(map(NUMBER.fullmatch, check.values))


def _reported(view: View, check: Reported) -> Chart:
    figures = zip(check.values.items(), view.figures(check.summary, check.paths), strict=True)
    marks = [
        Mark(x=float(key), y=value, text=number_text(value, False), name=f"at {key}", printed=printed.value)
        for (key, printed), value in figures
    ]
    metric = check.path.rpartition("/")[2]
    return Chart(
        kind="curves",
        title=f"{metric} by coefficient",
        metric=metric,
        is_rate=False,
        series=[Series(label=check.summary.name, marks=sorted(marks, key=lambda mark: mark.x))],
        note="These are the authors' own figures, with no intervals.",
    )
