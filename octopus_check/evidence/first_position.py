"""A prompt's first token, which is neither encoded, clamped nor ablated unless BOS or a template stands before it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from octopus_check.checks.base import Selection
from octopus_check.common.errors import ClaimError
from octopus_check.datatypes.samples import Prompt
from octopus_check.evidence.view import View
from octopus_check.metrics.activations import OfFeature
from octopus_check.metrics.base import Metric
from octopus_check.metrics.reading import Geometry, Kl, Loss
from octopus_check.studies.resolved_sweeps import Prompts
from octopus_check.studies.spaces import DrawnSet
from octopus_check.studies.templates import PLACEHOLDER

REMEDY = "Set `bos: true`, or put words before it with `prompt_template`"


def _leaves(view: View, selection: Selection) -> list[Metric]:
    """The parts of its metrics that are measured on the prompt."""
    if view.claim.sweep_of(selection).generates:
        return []
    return [leaf for metric in view.bound.check.metrics_of(selection) for leaf in view.registry.leaves(metric)]


def _is_not_steered(view: View, selection: Selection) -> bool:
    sweep = view.claim.sweep_of(selection)
    return sweep.spares_first_position and any(map(sweep.edits_at, view.claim.pick(selection).coefficients))


def _is_not_encoded(view: View, selection: Selection) -> bool:
    return any(isinstance(leaf, OfFeature) and leaf.pool != "last" for leaf in _leaves(view, selection))


def _first_words(view: View, selection: Selection) -> int:
    return view.store.origin(view.claim, view.claim.sweep_of(selection)).first_words


def missed_first_words(view: View) -> Iterator[str]:
    """A remark for each sweep in which the check misses some."""
    for selection in view.bound.check.selections().values():
        is_averaged = any(isinstance(leaf, Loss | Kl | Geometry) for leaf in _leaves(view, selection))
        missed = {"measured": is_averaged or _is_not_encoded(view, selection)}
        missed["steered"] = _is_not_steered(view, selection)
        if any(missed.values()) and (count := _first_words(view, selection)):
            yield (
                f"in sweep {view.claim.sweep_of(selection).name!r}, the first token of {count:,} "
                f"prompt{'s' * (count != 1)} was not {' or '.join(key for key, own in missed.items() if own)}, "
                "since no BOS stands before it"
            )


def require_first_word_reached(view: View) -> None:
    """Refuses a check that is about the word that it misses: its prompts vary that word by design."""
    selections = [
        each
        for each in view.bound.check.selections().values()
        if (_is_not_steered(view, each) or _is_not_encoded(view, each)) and _first_words(view, each)
    ]
    sets = {name: prompts for each in selections for name, prompts in view.claim.sets_of(each).items()}
    listed = {name: view.store.inputs.prompts(own) for name, own in sets.items() if view.store.inputs.has_texts(own)}
    about = [name for name, prompts in listed.items() if _starts_with_a_slot(prompts) or _are_minimal_pairs(prompts)]
    if about or _are_minimal_pairs(prompt for prompts in listed.values() for prompt in prompts):
        raise ClaimError(
            f"the prompts of {', '.join(about or listed)} differ in their first word, but no BOS stands before it, and "
            f"the first position is neither encoded, clamped, ablated nor reconstructed. {REMEDY}"
        )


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
