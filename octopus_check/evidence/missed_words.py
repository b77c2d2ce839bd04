"""The words of a prompt that a check misses: one in the first position, and any other that is an attention sink."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

from octopus_check.checks.base import Selection
from octopus_check.common.errors import ClaimError
from octopus_check.datatypes.samples import Prompt
from octopus_check.evidence.live import setups_of
from octopus_check.evidence.needs import Need
from octopus_check.evidence.store import Store
from octopus_check.evidence.sweeps import flattened
from octopus_check.evidence.view import View
from octopus_check.metrics.activations import OfFeature
from octopus_check.metrics.base import Metric
from octopus_check.metrics.reading import Geometry, Kl, Loss
from octopus_check.studies.resolved_sweeps import Prompts
from octopus_check.studies.spaces import DrawnSet
from octopus_check.studies.templates import PLACEHOLDER


class SinkWords(NamedTuple):
    """Numbers of prompts in which a word is an attention sink. Punctuation often is one, and does not count."""

    anywhere: int = 0
    first: int = 0


def _leaves(view: View, selection: Selection) -> list[Metric]:
    """The parts of its metrics that are measured on the prompt."""
    sweep = view.claim.sweep_of(selection)
    if sweep.generates or view.store.is_recorded(sweep):
        return []
    return [leaf for metric in view.bound.check.metrics_of(selection) for leaf in view.registry.leaves(metric)]


def _encoding(view: View, selection: Selection) -> list[OfFeature]:
    """Those that pool a feature over all of a text's tokens."""
    return [leaf for leaf in _leaves(view, selection) if isinstance(leaf, OfFeature) and leaf.pool != "last"]


def _spares_first_position(view: View, selection: Selection) -> bool:
    sweep = view.claim.sweep_of(selection)
    return sweep.spares_first_position and any(map(sweep.edits_at, view.claim.pick(selection).coefficients))


def _first_words(view: View, selection: Selection) -> int:
    return view.store.origin(view.claim, view.claim.sweep_of(selection)).first_words


def _sink_words(view: View, selection: Selection) -> SinkWords:
    if not (leaves := _encoding(view, selection)):
        return SinkWords()
    need = view.need(selection, view.bound.check.metrics_of(selection)[0])
    prompts = sorted({point.prompt for point in need.points})
    parts = ("sinks", view.store.fingerprint(need.sweep), prompts, list(map(view.registry.fingerprint, leaves)))
    return SinkWords(*view.aside(parts, setups_of(need.sweep), False, partial(_counted, view.store, need, leaves)))


def _counted(store: Store, need: Need, leaves: list[OfFeature]) -> list[int]:
    """Sinks are told without the steering, so one cell of each prompt will do."""
    samples = flattened(store.samples(need.sweep, {point.prompt: point for point in need.points}.values()))
    anywhere, first = set(), set()
    for leaf in leaves:
        for sample, spans in zip(samples, leaf.sinks(samples, store.services_of(need.sweep)), strict=True):
            for end in (end for start, end in spans if any(map(str.isalnum, sample.text[start:end]))):
                anywhere.add(sample)
                first.update([sample] * (len(sample.text[:end].split()) == 1))
    return [len(anywhere), len(first)]


def missed_words(view: View) -> Iterator[str]:
    """As remarks."""
    selections = view.bound.check.selections().values()
    bare = [each for each in selections if _first_words(view, each)]
    averaged = (leaf for each in bare for leaf in _leaves(view, each) if isinstance(leaf, Loss | Kl | Geometry))
    missed = ["measured"] * (any(averaged) or any(_encoding(view, each) for each in bare))
    missed += ["steered"] * any(_spares_first_position(view, each) for each in bare)
    if missed:
        yield f"a prompt's own first token was not {' or '.join(missed)}, since no BOS stands before it"
    for selection in selections:
        if count := _sink_words(view, selection).anywhere:
            prompts = f"{count:,} prompt{'s' * (count != 1)} of sweep {view.claim.sweep_of(selection).name!r}"
            yield f"a word was not measured in {prompts}, since it is an attention sink"


def require_first_word_reached(view: View) -> None:
    """Refuses a check that is about the word in the first position."""
    selections = [
        each
        for each in view.bound.check.selections().values()
        if (_spares_first_position(view, each) or _encoding(view, each)) and _first_words(view, each)
    ]
    if sets := _varying_the_first_word(view, selections):
        raise ClaimError(
            f"the prompts of {sets} differ in their first word, but no BOS stands before it, and the first position "
            "is neither encoded, clamped, ablated nor reconstructed. Set `bos: true`, or put words before it with "
            "`prompt_template`"
        )


def require_first_word_measured(view: View) -> None:
    """In some models the word after BOS can be a sink too, which only reading the prompts shows."""
    selections = [each for each in view.bound.check.selections().values() if _sink_words(view, each).first]
    if sets := _varying_the_first_word(view, selections):
        raise ClaimError(
            f"the prompts of {sets} differ in their first word, but in some the model makes it an attention sink, "
            'on which no feature is measured. Put words before it, as with `prompt_template: "Note that {prompt}"`'
        )


def _varying_the_first_word(view: View, selections: list[Selection]) -> str:
    """The names of the sets that do so by design, alone or together."""
    sets = {name: prompts for each in selections for name, prompts in view.claim.sets_of(each).items()}
    listed = {name: view.store.inputs.prompts(own) for name, own in sets.items() if view.store.inputs.has_texts(own)}
    alone = [name for name, prompts in listed.items() if _starts_with_a_slot(prompts) or _are_minimal_pairs(prompts)]
    together = _are_minimal_pairs(prompt for prompts in listed.values() for prompt in prompts)
    return ", ".join(alone or list(listed) * together)


def _starts_with_a_slot(prompts: Prompts) -> bool:
    """One whose values are single words, in a template of which a sweep may run too little to show any pair."""
    template = prompts.space.template if isinstance(prompts, DrawnSet) else None
    found = PLACEHOLDER.match(template.pattern.messages[0][1]) if template else None
    if not (template and found and found["slot"]):
        return False
    words = {own if isinstance(own, str) else own[found["column"].lower()] for own in template.slots[found["slot"]]}
    return len(words) > 1 and any(len(word.split()) == 1 for word in words)


def _are_minimal_pairs(prompts: Iterable[Prompt]) -> bool:
    """Whether most differ from some other in nothing but their first word."""
    by_rest: defaultdict[tuple[str, ...], set[str]] = defaultdict(set)
    for prompt in prompts:
        first, *rest = prompt.messages[0][1].split()
        by_rest[tuple(rest)].add(first.casefold())
    paired = sum(len(words) for words in by_rest.values() if len(words) > 1)
    return 2 * paired > sum(map(len, by_rest.values()))
