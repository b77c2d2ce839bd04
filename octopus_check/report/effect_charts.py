"""A check's effects, against the thresholds that they were tested on."""

from collections.abc import Iterator, Sequence

from octopus_check.run.page_data import Chart, ChartLine, Mark, Series
from octopus_check.run.results import Result
from octopus_check.stats.effects import Effect, value_on
from octopus_check.stats.logic import format_value

MOST_CHARTS, MOST_ROWS = 4, 8
AXES = {"rate": "rate", "points": "difference, in percentage points", "number": "value"}


def effect_charts(result: Result) -> Iterator[Chart]:
    """Effects with the same scale and thresholds share a chart."""
    groups: dict[object, dict[str | None, Effect]] = {}
    for effect in result.effects:
        if effect.estimate is not None:
            groups.setdefault((effect.scale, effect.above, effect.below), {}).setdefault(effect.label, effect)
    for effects in list(groups.values())[:MOST_CHARTS]:
        yield _chart(list(effects.values()), result)


def _chart(effects: Sequence[Effect], result: Result) -> Chart:
    first, shown = effects[0], effects[:MOST_ROWS]
    ends = [(side, end) for side, end in (("above", first.above), ("below", first.below)) if end is not None]
    wanted = " and ".join(f"{side} {value_on(first.scale, end)}" for side, end in ends)
    purpose = "What refutes it" if result.verdict == "refuted" else "The test"
    return Chart(
        kind="points",
        title=f"{purpose}: is {'each' if effects[1:] else 'it'} {wanted}?"
        + f" The first {MOST_ROWS} of {len(effects)}" * (len(effects) > MOST_ROWS),
        metric=AXES[first.scale or "number"],
        is_rate=first.scale != "number",
        is_gap=first.scale == "points",
        series=list(map(_row, shown)),
        thresholds=[ChartLine(value=end, label=f"threshold: {value_on(first.scale, end)}") for _, end in ends],
        note=_note(shown, result),
        checks=[result.id],
    )


def _row(effect: Effect) -> Series:
    text = value_on(effect.scale, effect.estimate)
    if effect.alpha is not None and None in (effect.low, effect.high):
        text += ", with no finite interval"
    return Series(
        label=effect.label or "", marks=[Mark(x=0, y=effect.estimate, low=effect.low, high=effect.high, text=text)]
    )


def _note(effects: Sequence[Effect], result: Result) -> str:
    levels = sorted(1 - each.alpha for each in effects if each.alpha is not None)
    if not levels:
        return "Each feature was judged on its own."
    rule = (
        "The text is broken, so this decides nothing."
        if result.broken_arms
        else "It is shown if the bar clears the dashed line."
    )
    span = " to ".join(dict.fromkeys(format_value(level, True) for level in (levels[0], levels[-1])))
    return f"Each end of a bar is a one-sided {span} limit, by {result.unit}. {rule}"
