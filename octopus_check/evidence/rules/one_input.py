"""What a check misses of its prompts: the first position, attention sinks, and context beyond a window."""

from collections.abc import Iterator
from functools import partial

from octopus_check.backend.texts import Texts
from octopus_check.checks.selections import Selection
from octopus_check.claims.prompts.first_words import REMEDY, varying_the_first_word
from octopus_check.core.data.remark import Remark
from octopus_check.core.data.samples import Prompt
from octopus_check.core.errors import ClaimError
from octopus_check.core.parsing.settings import FORMAT_KEYS
from octopus_check.evidence.needs import Need
from octopus_check.evidence.sources.model_sweep import setups_of
from octopus_check.evidence.unread_tokens import Unread, feature_leaves, unread_tokens
from octopus_check.evidence.view import View
from octopus_check.metrics.base import Metric
from octopus_check.metrics.model.activations import OfFeature
from octopus_check.metrics.model.exact import Geometry, Kl, Loss


def _leaves(view: View, selection: Selection) -> list[Metric]:
    """The parts of its metrics that are measured on the prompt."""
    if view.claim.sweep_of(selection).generates:
        return []
    return [leaf for metric in view.claim_check.check.metrics_of(selection) for leaf in view.registry.leaves(metric)]


def _encodes_every_token(view: View, selection: Selection) -> bool:
    return any(isinstance(leaf, OfFeature) and leaf.pool != "last" for leaf in _leaves(view, selection))


def _spares_first_position(view: View, selection: Selection) -> bool:
    sweep = view.claim.sweep_of(selection)
    return sweep.spares_first_position and any(map(sweep.edits_at, view.claim.pick(selection).coefficients))


def _without_bos(view: View) -> list[Selection]:
    """Those in which a prompt's own token stands first."""
    selections = view.claim_check.check.selections().values()
    return [each for each in selections if view.store.origin(view.claim, view.claim.sweep_of(each)).first_words]


def _unread(view: View) -> Iterator[tuple[Selection, Unread]]:
    for selection in view.claim_check.check.selections().values():
        for need in (view.need(selection, metric) for metric in view.claim_check.check.metrics_of(selection)):
            if feature_leaves(view.store, need):
                prompts, metric = sorted({each.prompt for each in need.points}), view.registry.fingerprint(need.metric)
                parts = ("unread", view.store.fingerprint(need.sweep), prompts, metric)
                counts = view.aside(parts, setups_of(need.sweep), False, partial(_counted, view, need))
                yield selection, Unread(*counts)


def _counted(view: View, need: Need) -> list[int]:
    return list(view.store.once(("unread", need), partial(unread_tokens, view.store, need)))


def _reconstructs_without_bos(view: View) -> bool:
    check, setup, runtime = view.claim_check.check, view.claim.setup, view.store.runtime

    def is_bare() -> bool:
        assert setup.model is not None
        texts = Texts(runtime.backend, runtime.sources.model_of(setup.model), setup)
        return texts.encoded([Prompt.of("a")])[0].starts_with_own_word

    if not (check.encodes and check.prompt_sets):
        return False
    parts = ("no BOS", setup.model_dump(mode="json", include={"model", "sae", *FORMAT_KEYS}, exclude_defaults=True))
    return bool(view.aside(parts, [setup], False, is_bare))


def missed_words(view: View) -> Iterator[str | Remark]:
    """As remarks."""
    bare = _without_bos(view)
    averaged = (leaf for each in bare for leaf in _leaves(view, each) if isinstance(leaf, Loss | Kl | Geometry))
    missed = ["measured"] * (any(averaged) or any(_encodes_every_token(view, each) for each in bare))
    missed = missed or ["measured"] * _reconstructs_without_bos(view)
    missed += ["steered"] * any(_spares_first_position(view, each) for each in bare)
    if missed:
        text = "a prompt's own first token was {}, since no BOS stands before it"
        yield Remark(kind="dropped", text=text.format(f"not {' or '.join(missed)}"), gist=text.format("left out"))
    for _, unread in _unread(view):
        if unread.sinks:
            yield "some prompts have an attention sink, on which no feature was measured"
        if unread.windowed:
            yield "some prompts exceed the SAE's context size, so their later tokens were encoded without the first"


def require_first_word_reached(view: View) -> None:
    """Refuses a check that is about the word in the first position."""
    missing = [
        each for each in _without_bos(view) if _spares_first_position(view, each) or _encodes_every_token(view, each)
    ]
    if sets := _varying_sets(view, missing):
        raise ClaimError(
            f"the prompts of {sets} differ in their first word, but no BOS stands before it, and the first position "
            f"is neither encoded, clamped, ablated nor reconstructed. {REMEDY}"
        )


def require_first_word_measured(view: View) -> None:
    """In some models the word after BOS can be a sink too."""
    if sets := _varying_sets(view, [selection for selection, unread in _unread(view) if unread.first]):
        raise ClaimError(
            f"the prompts of {sets} differ in their first word, but in some the model makes it an attention sink, "
            'on which no feature is measured. Put words before it, as with `prompt_template: "Read this. {prompt}"`'
        )


def _varying_sets(view: View, selections: list[Selection]) -> str:
    inputs = view.store.inputs
    sets = {name: prompts for each in selections for name, prompts in view.claim.sets_of(each).items()}
    listed = {name: inputs.fetched(prompts) for name, prompts in sets.items() if inputs.has_texts(prompts)}
    return ", ".join(varying_the_first_word(listed))
