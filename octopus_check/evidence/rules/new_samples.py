"""Refuses a variant or a rerun whose samples, given the model's own files, would be nothing new.

Loading sees what a claim states. It cannot see a generation config that is greedy, or a chat template that ignores an
argument.
"""

from functools import partial

from octopus_check.claims.claim import Claim, ClaimCheck
from octopus_check.claims.signatures import Decoding, has_new_samples, signature, stated_decoding
from octopus_check.claims.sweeps.sweep import Sweep
from octopus_check.core.data.samples import Point
from octopus_check.core.errors import ClaimError, contained
from octopus_check.evidence.store import Store


def _decoding(store: Store, claim: Claim, sweep: Sweep) -> Decoding:
    if store.mode == "lock":  # which has the resolved sampling settings, but no tokens
        return stated_decoding(sweep)._replace(sampling=store.origin(claim, sweep).sampling)
    return store.source(sweep).decoding(Point(sweep.coefficients[0], 0, min(store.prompts(sweep))))


def _signature(store: Store, claim_check: ClaimCheck) -> str:
    return store.once(
        ("signature", claim_check), partial(signature, claim_check, partial(_decoding, store, claim_check.claim))
    )


def _earlier_variants(claim_check: ClaimCheck) -> list[ClaimCheck]:
    """Of the same model and SAE, so that selecting one variant never loads another's."""
    setup, checks = claim_check.claim.setup, claim_check.claim.written.checks
    earlier = [each for each in checks[: checks.index(claim_check)] if each.keys == claim_check.keys]
    return [each for each in earlier if (each.claim.setup.model, each.claim.setup.sae) == (setup.model, setup.sae)]


def require_own_samples(store: Store, claim_check: ClaimCheck) -> None:
    variation = claim_check.claim.variation
    if variation.rerun is not None and not has_new_samples(claim_check, partial(_decoding, store, claim_check.claim)):
        raise ClaimError(
            "a new seed gives this check no new samples: its sweeps are recorded, only read, or greedy. "
            "A model whose generation config is greedy samples if you set a `temperature`"
        )
    if not variation.options or claim_check not in claim_check.claim.written.checks:
        return
    own = _signature(store, claim_check)
    for other in _earlier_variants(claim_check):
        theirs = None
        with contained(f"opening the sweeps of {other.name}"):  # its errors are its own
            theirs = _signature(store, other)
        if theirs == own:
            raise ClaimError(
                f"with this model, {claim_check.name} has the same prompts and decoding as {other.name}, so nothing is "
                "varied. Its generation config may be greedy or have these very values, or its chat template may "
                "ignore the difference"
            )
