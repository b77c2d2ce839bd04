"""Which settings can change a check's evidence. Only those make variants of it, or give it new samples."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from octopus_check.checks.for_all import ForAll
from octopus_check.checks.selections import Selection
from octopus_check.claims.claim import Claim, ClaimCheck, members, named_sets
from octopus_check.claims.prompts.spaces import PromptSet
from octopus_check.claims.sweeps.sweep import Sweep
from octopus_check.core.digests import digest
from octopus_check.core.parsing.settings import FORMAT_KEYS, SAMPLING_NUMBERS, Setup
from octopus_check.metrics.model.activations import OfFeature

GREEDY_KEYS = ("max_new_tokens", "repetition_penalty")  # the sampling settings that change greedy text


class Decoding(NamedTuple):
    """How a sweep prompts and samples: as its claim says, or as that turns out with the model's files."""

    prompt_format: object
    sampling: Mapping[str, Any]

    @property
    def is_greedy(self) -> bool:
        return self.sampling.get("temperature") == 0 or self.sampling.get("top_k") == 1


DecodingOf = Callable[[Sweep], Decoding]


def stated_decoding(sweep: Sweep) -> Decoding:
    return Decoding(_dump(sweep.setup, *FORMAT_KEYS), sweep.setup.sampling.stated())


def _dump(setup: Setup, *keys: str) -> dict[str, Any]:
    return setup.model_dump(mode="json", include=set(keys), exclude_defaults=True)


def signature(claim_check: ClaimCheck, decoding_of: DecodingOf = stated_decoding) -> str:
    """Equal for two variants of a check that rest on the same evidence."""
    selections = claim_check.check.selections().values()
    if not selections:
        return digest(_of_the_sae(claim_check))
    return digest([selection_signature(claim_check, each, decoding_of) for each in selections])


def selection_signature(
    claim_check: ClaimCheck, selection: Selection, decoding_of: DecodingOf = stated_decoding
) -> object:
    claim, sweep = claim_check.claim, claim_check.claim.sweep_of(selection)
    if not claim.variation.reaches(sweep.spec):
        return None
    decoding = decoding_of(sweep)
    sampling = decoding.sampling if sweep.generates else {}
    if sweep.generates and decoding.is_greedy:
        sampling = {"greedy": [sampling.get(key) for key in GREEDY_KEYS]}
    seed = sweep.setup.seed if _draws(claim, selection, decoding) else None
    saes = [_dump(setup, "sae") for setup in _saes_used(claim_check, selection)]
    prompts = sorted(members(_sets(claim_check, selection)))
    modes = [each.spec.how.key for each in sweep.interventions if _edits(claim, selection)]
    return _dump(sweep.setup, "model"), saes, decoding.prompt_format, sampling, seed, prompts, modes


def _edits(claim: Claim, selection: Selection) -> bool:
    return any(map(claim.sweep_of(selection).edits_at, claim.pick(selection).coefficients))


def _sets(claim_check: ClaimCheck, selection: Selection) -> dict[str, PromptSet]:
    """Those whose sample matters. `for_all` is about a whole template, and may cover it whatever was drawn."""
    claim = claim_check.claim
    judged = {name: own for name, own in claim.sets_of(selection).items() if not _is_covered(claim_check.check, own)}
    return judged | (claim.sweep_of(selection).all_fitting_sets if _edits(claim, selection) else {})


def _is_covered(check: object, prompts: PromptSet) -> bool:
    if not isinstance(check, ForAll):
        return False
    if not (space := prompts.space).is_sampled:
        return True
    wordings = 1 + len(space.rewordings)
    return check.draws(space.as_written.size, wordings, space.sample, 1 - check.confidence, exact=True) is None


def _draws(claim: Claim, selection: Selection, decoding: Decoding) -> bool:
    """Whether the sweep's seed picks its tokens, or what it steers with."""
    sweep = claim.sweep_of(selection)
    return (sweep.generates and not decoding.is_greedy) or bool(sweep.steering_seeds)


def _saes_used(claim_check: ClaimCheck, selection: Selection) -> list[Setup]:
    claim, check, sweep = claim_check.claim, claim_check.check, claim_check.claim.sweep_of(selection)
    leaves = [leaf for metric in check.metrics_of(selection) for leaf in claim.registry.leaves(metric)]
    is_read = check.encodes or any(isinstance(leaf, OfFeature) and not leaf.sae for leaf in leaves)
    setups = [sweep.setup] if is_read else []
    if _edits(claim, selection):
        setups += [sweep.setup] if sweep.spec.has_features else []
        setups += [each.setup for each in sweep.interventions if each.spec.is_placed_by_sae(each.setup.layer)]
    return setups


def _own_sets(claim_check: ClaimCheck) -> dict[str, PromptSet]:
    return named_sets(claim_check.check.prompt_sets, claim_check.claim.prompt_sets)


def sets_read(claim_check: ClaimCheck) -> list[dict[str, PromptSet]]:
    """The prompt sets of each selection, or of a check that reads texts with no sweep."""
    return [claim_check.claim.sets_of(each) for each in claim_check.check.selections().values()] or [
        _own_sets(claim_check)
    ]


def _of_the_sae(claim_check: ClaimCheck) -> object:
    """For a check with no sweep. One that is not about the SAE, such as `reported`, has nothing to vary."""
    check, setup = claim_check.check, claim_check.claim.setup
    if not check.rests_on:
        return None
    formats = FORMAT_KEYS if check.prompt_sets else ()
    return _dump(setup, *check.rests_on, *formats), sorted(members(_own_sets(claim_check)))


def _is_redrawn(claim: Claim, sets: Mapping[str, PromptSet]) -> bool:
    drawn = [each for each in sets.values() if each.space.is_sampled]
    return any(each.seed == claim.setup.seed for each in drawn)


def is_new(claim_check: ClaimCheck, selection: Selection, decoding_of: DecodingOf = stated_decoding) -> bool:
    """Whether a rerun gives the selection other evidence than an ordinary run does."""
    claim, sweep = claim_check.claim, claim_check.claim.sweep_of(selection)
    if not claim.variation.reaches(sweep.spec):
        return False
    return _draws(claim, selection, decoding_of(sweep)) or _is_redrawn(claim, _sets(claim_check, selection))


def has_new_samples(claim_check: ClaimCheck, decoding_of: DecodingOf = stated_decoding) -> bool:
    is_any_new = any(is_new(claim_check, each, decoding_of) for each in claim_check.check.selections().values())
    return is_any_new or "seed" in claim_check.check.rests_on or _is_redrawn(claim_check.claim, _own_sets(claim_check))


def why_fixed(claim_check: ClaimCheck, selection: Selection, key: str) -> str:
    """Why a key of `vary` does not reach the selection."""
    sweep = claim_check.claim.sweep_of(selection)
    return f"sweep {sweep.name.removesuffix(claim_check.claim.variation.suffix)!r} {_cause(sweep, key)}"


def _cause(sweep: Sweep, key: str) -> str:
    if sweep.spec.recorded:
        return "is recorded"
    if key in sweep.spec.sampling.stated() or sweep.spec.given(key):
        return f"sets its own `{key}`"
    if key == "ablation":
        return "has no `mean_of` or `source_from` to ablate with" if sweep.interventions else "is not steered"
    if key == "sae":
        return "neither steers nor reads the claim's SAE in these cells"
    if key in (*SAMPLING_NUMBERS, "seed") and not sweep.generates:
        return "only reads its prompts"
    return "is greedy" if stated_decoding(sweep).is_greedy else "is the same with each"
