"""What `diff --base` found, for a terminal and for a pull request."""

from collections.abc import Iterator

from octopus_check.report.markdown import literal
from octopus_check.report.text import one_line
from octopus_check.review.changes import ChangeKind, Review, ReviewedChange

# In the order in which a reviewer needs them, each with its words in the headline.
HEADINGS: dict[ChangeKind, tuple[str, str]] = {
    "invalid": ("Invalid claim files", "invalid"),
    "removed": ("Removed checks", "removed"),
    "easier": ("Easier to pass", "easier"),
    "unknown": ("Changed, and not known to be stricter", "otherwise changed"),
    "verdict": ("Changed verdicts", "with another verdict"),
    "moved": ("Moved effects", "with a moved effect"),
    "added": ("Added checks", "added"),
    "stricter": ("Stricter", "stricter"),
    "renamed": ("Renamed", "renamed"),
}
LISTED_ONE_BY_ONE = ("removed", "added")
MOST_CHECKS = 5  # that are named for one change
WIDEST = 240
MOST_CHARACTERS = 60_000  # a pull request's comment is cut at 65,536


def headline(review: Review) -> str:
    parts = []
    for kind, (_, words) in HEADINGS.items():
        if count := len({check for checks in review.of_kind(kind).values() for check in checks}):
            noun = "file" if kind == "invalid" else "check"
            parts.append(f"{count:,} {noun}{'s' * (count > 1)} {words}")
    return "; ".join(parts) or f"no change in {review.compared:,} check{'s' * (review.compared != 1)}"


def _unjudged_text(review: Review) -> str:
    return (
        f"For {review.unjudged:,} of the checks both sides end in an error, so only their claims were compared. "
        "If the study has no lock, pass `--evidence recorded`."
    )


def _cut(text: str) -> str:
    text = one_line(text)
    return text if len(text) <= WIDEST else text[: WIDEST - 1] + "…"


def _values(change: ReviewedChange) -> list[str]:
    """Long values are shown from near their first difference."""
    pairs = enumerate(zip(change.before, change.after, strict=False))
    first = next((place for place, (one, other) in pairs if one != other), min(len(change.before), len(change.after)))
    start = first - WIDEST // 4 if first > WIDEST * 3 // 4 else 0
    return [_cut("…" * bool(start) + text[start:]) for text in (change.before, change.after)]


def _change_text(change: ReviewedChange) -> str:
    values = " -> ".join(filter(None, _values(change)))
    text = ": ".join(filter(None, [one_line(change.what), values]))
    return f"{text} ({one_line(change.why)})" if text and change.why else text or one_line(change.why)


def _change_lines(change: ReviewedChange, checks: list[str]) -> list[str]:
    text = _change_text(change)
    if change.kind in LISTED_ONE_BY_ONE:
        return [f"  {one_line(check)} ({text})" for check in checks]
    return [f"  {text}", *(f"      {one_line(check)}" for check in checks if change.kind != "renamed")]


def review_lines(review: Review) -> Iterator[str]:
    for kind, (heading, _) in HEADINGS.items():
        if changes := review.of_kind(kind):
            yield heading
            for change, checks in changes.items():
                yield from _change_lines(change, checks)
            yield ""
    if review.unjudged:
        yield _unjudged_text(review)
    yield f"Since {one_line(review.ref)} ({review.commit[:10]}): {headline(review)}"


def _rows(change: ReviewedChange, checks: list[str]) -> Iterator[str]:
    cells = [literal(text) for text in (_cut(change.what), *_values(change), _cut(change.why))]
    for group in [[check] for check in checks] if change.kind in LISTED_ONE_BY_ONE else [checks]:
        names = [literal(_cut(check)) for check in group[:MOST_CHECKS]]
        if len(group) > MOST_CHECKS:
            names.append(f"and {len(group) - MOST_CHECKS:,} more")
        yield f"| {' | '.join(['<br>'.join(names), *cells])} |"


def _table(rows: list[str], room: int) -> list[str]:
    lines = ["| check | what | before | after | note |", "|---|---|---|---|---|"]
    for shown, row in enumerate(rows):
        if (room := room - len(row) - 1) < 0:
            return [*lines, "", f"**And {len(rows) - shown:,} more, which the job's log lists.**"]
        lines.append(row)
    return lines


def review_markdown(review: Review) -> str:
    title = "Claims need a review" if review.may_be_looser else "No claim is looser"
    lines = [f"## {title}", "", f"Since {literal(_cut(review.ref))} ({review.commit[:10]}): {headline(review)}.", ""]
    if review.unjudged:
        lines += [_unjudged_text(review), ""]
    kinds = [kind for kind in HEADINGS if review.of_kind(kind)]
    for place, kind in enumerate(kinds):
        rows = [row for change, checks in review.of_kind(kind).items() for row in _rows(change, checks)]
        room = (MOST_CHARACTERS - sum(len(line) + 1 for line in lines)) // (len(kinds) - place)
        lines += [f"### {HEADINGS[kind][0]}", "", *_table(rows, room), ""]
    return "\n".join(lines)
