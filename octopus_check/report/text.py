"""Results as terminal text."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from octopus_check.core.display import printable
from octopus_check.core.files import shown
from octopus_check.run.results import Result, cell_rows
from octopus_check.stats.arms import Tally
from octopus_check.stats.statements import format_value

if TYPE_CHECKING:
    from octopus_check.core.data.table import Table
    from octopus_check.review.between_files import Difference
    from octopus_check.run.planning import Cost, Planned

MOST_GROUNDS, MOST_EFFECTS, MOST_ROWS, WIDEST = 8, 3, 16, 110
LIMITS_NOTE = "In an effect's [low, high], each end is a one-sided limit at the check's error rate."
SOURCES = {"lock": "the lock", "recorded": "recordings", "live": "the model and its cache", "none": "nowhere (errors)"}


def one_line(text: str) -> str:
    return printable(" ".join(text.split()))


def table(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(value.ljust(width) for value, width in zip(row, widths, strict=True)).rstrip() for row in rows]


def evidence_text(evidence: str) -> str:
    return " and ".join(SOURCES[source] for source in evidence.split("+"))


def sae_lines(results: Sequence[Result]) -> list[str]:
    """How well each SAE that encoded reconstructs its model."""
    lines = []
    for result in results:
        older = [(name, f"explains {share:.0%} of the variance") for name, share in result.variance_explained.items()]
        lines += [f"SAE {name} {text}" for name, text in [(fit.sae, fit.figures) for fit in result.saes] or older]
    return list(map(one_line, dict.fromkeys(lines)))


def _first(lines: Sequence[str], most: int) -> list[str]:
    return [*lines[:most], f"and {len(lines) - most} more"] if len(lines) > most + 1 else list(lines)


def failure_text(result: Result, verbose: bool = True) -> str:
    """Its cause and its next step. `verbose` adds its arms, how it was judged and some samples."""
    trace = ["", result.traceback] if result.traceback else []
    if not result.claim:
        return printable("\n".join([*result.grounds, *trace]))
    lines = [f"{result.file}:{result.line}: {result.status}: {result.name}"]
    if not verbose:
        details = [*_first(result.evidence_lines, MOST_EFFECTS), *map(one_line, result.caveats), *own_tables(result)]
        details = [line for each in (*details, result.advice or "") for line in each.splitlines()]
        return printable("\n".join([*lines, *(f"    {line}" for line in details), *trace]))
    lines += [f"Claim: {one_line(result.claim)}", ""]
    lines += [f"  {line}" for line in _first(result.evidence_lines, MOST_GROUNDS)]
    lines += [f"  {one_line(line)}" for line in result.caveats]
    if any(effect.alpha for effect in result.effects):
        lines.append(f"  {LIMITS_NOTE}")
    lines += ["", *(f"  {line}" for line in own_tables(result))] * bool(result.tables)
    if result.advice:
        lines += ["", result.advice]
    if result.cells:
        lines += ["", *(f"  {line}" for line in table(cell_rows(result.cells)))]
        lines.append(f"  Intervals are {format_value(result.confidence or 0, True)}, by {result.unit}.")
    if result.verdict != "error":
        lines += ["", f"Evidence: {evidence_text(result.evidence)}.", *result.notes]
        lines += [f"{line}." for line in sae_lines([result])]
    is_read = any(not origin.generates for origin in result.origins.values())  # such a text holds its prompt
    for example in result.examples:
        label = f"{example.label} ({example.reason})" if example.reason else example.label
        prompt = [] if is_read else [f"  > {one_line(example.prompt)}"]
        lines += ["", f"  {label}", *prompt, f"  {one_line(example.text)}"]
    return printable("\n".join([*lines, *trace]))


def check_details(check: Result) -> list[str]:
    """The lines under a check's verdict."""
    return _first(check.evidence_lines, MOST_EFFECTS) + check.member_notes + check.caveats


def own_tables(check: Result) -> list[str]:
    return [line for each in check.tables for line in table_lines(each) if line]


def verdict_lines(check: Result) -> list[str]:
    """For a check that is shown on its own."""
    return [*map(one_line, check_details(check)), *own_tables(check), *(check.advice or "").splitlines()[:1]]


def wrote(path: Path) -> str:
    return f"wrote {shown(path)}"


def table_lines(shown_table: "Table", most_rows: int = MOST_ROWS) -> list[str]:
    """Long tables and values are cut; the HTML report has them whole."""
    rows = [
        [text if len(text := one_line(value)) <= WIDEST else text[: WIDEST - 1] + "…" for value in row]
        for row in shown_table.rows
    ]
    more = [f"  and {len(rows) - most_rows} more rows (see --html)"] * (len(rows) > most_rows)
    return [
        shown_table.title,
        *(f"  {line}" for line in table(rows[:most_rows])),
        *more,
        *filter(None, [shown_table.note]),
        "",
    ]


def _cost_text(cost: "Cost") -> str:
    cached = f"{cost.cached:,} of {cost.samples:,} samples cached"
    sampling = f"{cost.cells:,} cells to sample; {cached}; up to {cost.tokens:,} tokens to generate"
    if not cost.texts:
        return sampling
    reading = f"{cost.texts:,} cells to read, {cost.texts_cached:,} cached; up to {cost.tokens_to_read:,} tokens"
    return f"{sampling}; {reading}" if cost.samples else reading


def plan_lines(planned: Sequence["Planned"], total: "Cost") -> Iterator[str]:
    for each in planned:
        cost = each.cost
        yield each.id
        if cost.samples or cost.texts:
            yield f"  {_cost_text(cost)}"
        elif cost.cells:
            yield f"  {cost.cells:,} cells from {evidence_text(each.evidence)}"
        yield f"  {'error' if each.evidence == 'error' else 'detects' if each.possible else 'WARNING'}: {each.detects}"
        if each.provisional:
            yield "  Some directions are yet to be fitted or drawn, so only a run can tell whether it compares fairly."
    yield ""
    yield f"In all: {_cost_text(total)}."
    yield "An effect is the least that would hold if all prompts showed it alike. Prompts that differ need more."


def difference_lines(found: "Difference") -> Iterator[str]:
    def value(tally: Tally) -> str:
        return format_value(tally.mean, tally.k is not None) + (
            f" ({tally.k}/{tally.n})" if tally.k is not None else ""
        )

    if found.judged:
        yield f"{len(found.verdicts)} verdicts changed"
        yield from (f"  {check}: {before} -> {after}" for check, before, after in found.verdicts)
    else:
        yield "Verdicts were not compared: locks hold none, so name their study with --study."
    yield f"{len(found.moved)} of {found.compared} rates and means moved beyond sampling noise"
    yield from (f"  {name}: {value(before)} -> {value(after)}" for name, before, after in found.moved)
