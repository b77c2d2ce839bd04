"""What a feature's metric does not see of the texts of a sweep that reads, as only reading them shows."""

from typing import NamedTuple

from octopus_check.claims.prompts.first_words import WORD
from octopus_check.claims.prompts.templates import slot_spans
from octopus_check.core.data.samples import Sample
from octopus_check.core.errors import ClaimError
from octopus_check.evidence.needs import Need
from octopus_check.evidence.store import Store
from octopus_check.evidence.sweep_evidence import flattened
from octopus_check.metrics.model.activations import OfFeature


class Unread(NamedTuple):
    """Numbers of prompts."""

    sinks: int = 0  # that have an attention sink
    first: int = 0  # in whose first word it is
    windowed: int = 0  # that are longer than the SAE's context size


def feature_leaves(store: Store, need: Need) -> list[OfFeature]:
    """The parts of its metric that encode the prompt."""
    if need.sweep.generates or store.is_recorded(need.sweep):
        return []
    return [leaf for leaf in need.sweep.registry.leaves(need.metric) if isinstance(leaf, OfFeature)]


def unread_tokens(store: Store, need: Need) -> Unread:
    """A template is refused if the value of a slot is a sink, since the claim is about those values."""
    if not (leaves := feature_leaves(store, need)):
        return Unread()
    # Sinks are told without the steering, so one cell of each prompt will do.
    samples = flattened(store.samples(need.sweep, {point.prompt: point for point in need.points}.values()))
    services, sinks, first, windowed = store.services_of(need.sweep), set(), set(), set()
    for leaf in leaves:
        windowed |= {each for each, own in zip(samples, leaf.queries(samples, services), strict=True) if own[1:]}
        if leaf.pool != "last":  # which refuses a sink itself
            for sample, spans in zip(samples, leaf.sinks(samples, services), strict=True):
                for start, end in spans:
                    _require_no_slot(sample, start, end)
                    sinks.add(sample)
                    if len(WORD.findall(sample.text[:end])) == 1:
                        first.add(sample)
    return Unread(len(sinks), len(first), len(windowed))


def _require_no_slot(sample: Sample, start: int, end: int) -> None:
    """A rewording has no slots, but a set that has one also has the filling as written."""
    if (filling := sample.asked) is None or not filling.template:
        return
    message, sink = filling.messages[-1][1], sample.text[start:end]
    shift = sample.text.rfind(message.strip()) - (len(message) - len(message.lstrip()))
    start = end - len(sink.lstrip(" "))  # a space joins the next word, whatever slot it ends
    if any(first + shift < end and start < last + shift for first, last in slot_spans(filling)):
        raise ClaimError(
            f"in {sample.text[:80]!r} the model makes the slot's token {sink!r} an attention sink, on which no feature "
            'is measured. Put words before it, as with `prompt_template: "Read this. {prompt}"`'
        )
