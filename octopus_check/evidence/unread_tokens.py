"""What a feature's metric does not see of the texts of a sweep that reads, as only reading them shows."""

from collections.abc import Iterator
from typing import NamedTuple

from octopus_check.common.errors import ClaimError
from octopus_check.datatypes.samples import Sample
from octopus_check.evidence.needs import Need
from octopus_check.evidence.store import Store
from octopus_check.evidence.sweeps import flattened
from octopus_check.metrics.activations import OfFeature
from octopus_check.studies.first_words import WORD
from octopus_check.studies.rewordings import original_of
from octopus_check.studies.templates import Filling, value_label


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
                    _require_no_slot(sample, sample.text[start:end])
                    sinks.add(sample)
                    first.update([sample] * (len(WORD.findall(sample.text[:end])) == 1))
    return Unread(len(sinks), len(first), len(windowed))


def _slot_values(sample: Sample) -> Iterator[str]:
    if sample.asked and isinstance(filling := original_of(sample.asked), Filling):
        yield from map(value_label, filling.fields.values())


def _require_no_slot(sample: Sample, sink: str) -> None:
    piece = (sink.strip() or sink).casefold()
    if piece and any(value.strip(" ").casefold().startswith(piece) for value in _slot_values(sample)):
        raise ClaimError(
            f"in {sample.text[:80]!r} the model makes the slot's value {sink!r} an attention sink, on which no feature "
            'is measured. Put words before it, as with `prompt_template: "Read this. {prompt}"`'
        )
