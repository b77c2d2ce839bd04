"""The samples that explain a failed check."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from octopus_check.checks.selections import Selection
from octopus_check.core.data.encoded_text import Firing, marked
from octopus_check.core.data.samples import Sample
from octopus_check.evidence.needs import Need
from octopus_check.evidence.recordings.blanks import blank_test, is_textless
from octopus_check.evidence.rules.broken_text import Flagged
from octopus_check.evidence.view import View
from octopus_check.metrics.detectors.coherence import reasons
from octopus_check.metrics.model.activations import firings_of
from octopus_check.run.results import Example
from octopus_check.stats.statements import format_value

EXAMPLES, EXAMPLE_CHARACTERS = 3, 240


def shortened(text: str) -> str:
    return text if len(text) <= EXAMPLE_CHARACTERS else text[:EXAMPLE_CHARACTERS] + "…"


def why_broken(view: View, arm: Flagged) -> str:
    """With the detector's commonest reasons, where the samples are at hand."""
    if view.found(arm.selection, arm.detector).locked:
        return str(arm)
    counts = Counter(reason for _, reason in _flagged(view, arm) if reason)
    listed = "; ".join(f"{reason}: {count}" for reason, count in counts.most_common(EXAMPLES))
    is_of_the_same = counts.total() <= arm.flagged  # not if samples were dropped for a blank value
    return f"{arm} ({listed})" if listed and is_of_the_same else str(arm)


def _measured(view: View, need: Need) -> Iterator[Sample]:
    source, is_blank = view.store.source(need.sweep), blank_test(need.sweep, need.metric)
    return (sample for point in need.points for sample in source.samples(point, need.size) if not is_blank(sample))


def _flagged(view: View, arm: Flagged) -> list[tuple[Sample, str | None]]:
    need = view.need(arm.selection, arm.detector)
    meter = view.store.meter(need.sweep, list(_measured(view, need)))
    judged = zip(meter.samples, meter.values(arm.detector), reasons(meter, arm.detector), strict=True)
    return [(sample, reason) for sample, flag, reason in judged if flag]


def examples(view: View, broken: Sequence[Flagged]) -> list[Example]:
    """A flagged sample of each broken arm, or else the first of the cells at the ends and the middle."""
    if flagged := [(arm, own[0][0]) for arm in broken[:EXAMPLES] if (own := _flagged(view, arm))]:
        return [_example(view, arm.selection, arm.detector, sample) for arm, sample in flagged]
    check, cells, found = view.claim_check.check, [], []
    for role, selection in check.selections().items():
        doses = [selection] if selection.choose else map(selection.only, view.pick(selection).coefficients)
        metrics = check.metrics_of(selection) or view.claim_check.metrics
        cells += [(role, dose, metric) for dose in doses for metric in metrics[:1]]
    if not cells:
        return []
    for position in sorted({round(step * (len(cells) - 1) / (EXAMPLES - 1)) for step in range(EXAMPLES)}):
        role, cell, metric = cells[position]
        found.append(_example(view, cell, metric, _telling(view, cell, metric, lowest=role == "of")))
    return found


def _telling(view: View, cell: Selection, metric: str, lowest: bool) -> Sample:
    """The first sample. Of texts that are read, the lowest of an arm that should be high, or else the highest."""
    need = view.need(cell, metric)
    if need.sweep.generates:
        return next(_measured(view, need))
    tallies = view.found(cell, metric).tallies
    point = (min if lowest else max)(tallies, key=lambda each: tallies[each].mean)
    return next(_measured(view, replace(need, points=(point,))))


def marked_excerpt(text: str, firings: Sequence[Firing]) -> str:
    """Shortened around the token on which a feature fires most."""
    peak = max(firings, key=lambda each: each.value, default=None)
    first = max(peak.start - EXAMPLE_CHARACTERS // 2, 0) if peak and peak.end > EXAMPLE_CHARACTERS else 0
    inside = [each for each in firings if first <= each.start and each.end <= first + EXAMPLE_CHARACTERS]
    shifted = [Firing(start - first, end - first, value) for start, end, value in inside]
    return "…" * bool(first) + marked(shortened(text[first:]), shifted)


def _example(view: View, cell: Selection, metric: str, sample: Sample) -> Example:
    meter, picked = view.store.meter(view.claim.sweep_of(cell), [sample]), view.pick(cell)
    [value] = meter.values(metric)
    says = ("yes" if value else "no") if view.registry[metric].is_rate else format_value(value, is_rate=False)
    feature = "" if sample.feature is None else f" with feature {sample.feature}"
    detectors = [] if is_textless(sample) else view.claim_check.metrics
    flags = [reason for name in detectors for reason in reasons(meter, name) if reason]
    at = "its chosen coefficient" if cell.choose else f"{picked.coefficients[0]:g}"
    return Example(
        label=f"{picked.sweep} at {at}{feature}, {metric}: {says}",
        prompt=sample.prompt,
        text=marked_excerpt(sample.text, firings_of(meter, metric)[0]),
        reason=flags[0] if flags else None,
    )
