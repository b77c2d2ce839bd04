"""Gives a check on sweeps that read the guard's default detector for them."""

from octopus_check.checks.base import Check
from octopus_check.checks.guard import guarded_arms
from octopus_check.metrics import damage
from octopus_check.studies.claims import Claim


def with_reading_guarded(check: Check, claim: Claim) -> Check:
    """Any direction lowers an answer's probability once it wrecks the model."""
    sweeps = [claim.sweep_of(selection) for selection in check.selections().values()]
    if check.given("coherence") or any(sweep.generates for sweep in sweeps):
        return check
    claim.registry.defined = {**claim.registry.defined, damage.NAME: damage.Damage()}
    guarded = check.model_copy(update={"coherence": damage.NAME})
    return guarded if guarded_arms(guarded, claim) else check
