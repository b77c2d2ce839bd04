"""Why a yes/no metric says yes of a sample: the rule that fired, and its value."""

from collections.abc import Sequence

from octopus_check.backend.reference_model import Token
from octopus_check.metrics.base import Meter, Metric, MetricRegistry
from octopus_check.metrics.detectors import fluency, surprises, symptoms
from octopus_check.metrics.detectors.coherence import Detector, Incoherent, Loops
from octopus_check.metrics.detectors.loops import loops, loops_as_published
from octopus_check.metrics.detectors.prose import TextLayout
from octopus_check.metrics.logic import AllOf, AnyOf, Not, Threshold

LEVELS = 3  # of members. Where each level names the next twice, a full account would double with each


def tells_nothing_on_no(registry: MetricRegistry, name: Metric | str) -> bool:
    """Whether a sample of which the metric says no has nothing to highlight."""
    return all(part.is_rate and not isinstance(part, AllOf | Not | Threshold) for part in registry.parts(name))


def explanations(meter: Meter, name: Metric | str, levels: int = LEVELS) -> list[str | None]:
    """For each of the meter's samples. A pattern needs none, since its matches are highlighted."""
    metric = meter.registry[name]
    if metric.reads == "thinking":
        meter = Meter(meter.registry, meter.services, [sample.of_thinking() for sample in meter.samples])
    if isinstance(metric, Detector):
        return _of_detector(meter, metric)
    if isinstance(metric, Threshold):
        subject = metric.metric if isinstance(metric.metric, str) else "its value"
        return [f"{subject} is {value:.6g}, against {metric.above:g}" for value in meter.values(metric.metric)]
    if isinstance(metric, AllOf | AnyOf) and levels:
        by_member = [_of_member(meter, member, levels - 1) for member in metric.members()]
        return ["; ".join(filter(None, parts)) or None for parts in zip(*by_member, strict=True)]
    return [None] * len(meter.samples)


def _of_member(meter: Meter, member: Metric | str, levels: int) -> list[str | None]:
    metric = meter.registry[member]
    name = member if isinstance(member, str) else metric.built_in or metric.key
    found = zip(meter.values(member), explanations(meter, member, levels), strict=True)
    return [(f"{name}: {reason}" if reason else name) if value else None for value, reason in found]


def _of_detector(meter: Meter, detector: Detector) -> list[str | None]:
    reasons = dict(zip(meter.samples, detector.reasons(meter.samples, meter), strict=True))
    flagged = {sample: reason for sample, reason in reasons.items() if reason}
    values = {}
    if isinstance(detector, Incoherent):
        read = [sample for sample in flagged if not fluency.why_degenerate(sample.text.strip())]
        for sample, tokens in zip(read, meter.services.surprisals(read, True), strict=True):
            values[sample] = _in_reading(sample.text.strip(), tokens)
    if isinstance(detector, Incoherent | Loops):
        published = isinstance(detector, Loops) and detector.as_published
        rest = [sample for sample in flagged if sample not in values]
        values |= {sample: _in_text(sample.text.strip(), flagged[sample], published) for sample in rest}
    return [f"{reasons[each]} ({values[each]})" if each in values else reasons[each] for each in meter.samples]


def _in_text(text: str, reason: str, published: bool) -> str:
    found = loops_as_published(text) if published else loops(text)
    if loop := next((each for each in found if each.reason == reason), None):
        stretch = text[slice(*loop.span)] or text
        if reason == "repeats a word":
            return f"{len(stretch.split())} times in a row"
        return f"{len(stretch)} characters"
    if reason in fluency.TEXT_ALONE.by_reason:
        return _score(fluency.TEXT_ALONE, symptoms.in_text(TextLayout.of(text)))
    if reason == "few distinct words":
        words = text.lower().split() if published else TextLayout.of(text).words
        return f"{len(set(words))} of {len(words)}"
    if reason == "runs words together":
        return f"{max(map(len, text.split()))} characters with no space"
    return f"under {fluency.FEWEST_FOUR_GRAMS} distinct runs of four in {fluency.STRETCH} characters"


def _in_reading(text: str, tokens: Sequence[Token]) -> str:
    if surprises.is_noise(tokens):
        return f"{sum(token.surprisal for token in tokens[1:]) / (len(tokens) - 1):.1f} nats a token"
    layout = TextLayout.of(text)
    return _score(fluency.WITH_REFERENCE, symptoms.in_text(layout) | surprises.in_reading(layout, tokens))


def _score(weights: fluency.Weights, found: dict[str, float]) -> str:
    score = sum(weight * found[reason] for reason, weight in weights.by_reason.items())
    return f"all symptoms score {score:.2f}, against {weights.threshold:g}"
