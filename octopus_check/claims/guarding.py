"""Settles which detector guards a check."""

from octopus_check.checks.base import Check
from octopus_check.checks.guard import guarded_arms, measures_damage
from octopus_check.claims.claim import Claim
from octopus_check.metrics.base import BUILT_IN, MetricRegistry
from octopus_check.metrics.detectors.coherence import Detector
from octopus_check.metrics.logic import AnyOf
from octopus_check.metrics.model import damage


def without_self_guarding(check: Check, registry: MetricRegistry) -> Check:
    """A metric that is its own detector would guard nothing, so the built-in one takes over."""
    judged = [metric for key, metric in check.metrics().items() if key != "coherence"]
    is_shadowed = check.coherence in BUILT_IN and issubclass(BUILT_IN[check.coherence], Detector)
    if not any(_guards_itself(registry, metric, check.coherence, is_shadowed) for metric in judged):
        return check
    name = check.coherence if is_shadowed else type(check).model_fields["coherence"].default
    if name in registry.defined:
        name = registry.derived(f"the built-in {name}", MetricRegistry({})[name])
    guarded = check.model_copy(update={"coherence": name})
    guarded.model_fields_set.discard("coherence")
    return guarded


def _guards_itself(registry: MetricRegistry, metric: str, detector: str, has_a_detectors_name: bool) -> bool:
    """A threshold on damage may guard that damage, unless it is the judged metric under a built-in detector's name."""
    leaves = registry.leaves(metric)
    if all(isinstance(leaf, Detector) for leaf in leaves):
        return False
    if measures_damage(registry, metric):
        return metric == detector and has_a_detectors_name
    return set(map(registry.fingerprint, leaves)) <= set(map(registry.fingerprint, registry.leaves(detector)))


def with_thinking_guarded(check: Check, registry: MetricRegistry) -> Check:
    """A sound answer says nothing of the thinking before it, so a check that reads the thinking is guarded on both."""
    if not any(registry.reads_thinking(name) for name in check.metrics().values()):
        return check
    both = AnyOf.model_construct(of=(check.coherence, AnyOf(any=(check.coherence,), reads="thinking")))
    name = registry.derived(f"{check.coherence} in the answer or the thinking", both)
    return check.model_copy(update={"coherence": name})


def with_reading_guarded(check: Check, claim: Claim) -> Check:
    """Any direction lowers an answer's probability once it wrecks the model."""
    sweeps = [claim.sweep_of(selection) for selection in check.selections().values()]
    if check.given("coherence") or any(sweep.generates for sweep in sweeps):
        return check
    detector = damage.DamageOrAnyParts() if any(sweep.has_random_guard for sweep in sweeps) else damage.Damage()
    guarded = check.model_copy(update={"coherence": claim.registry.derived(detector.label, detector)})
    return guarded if guarded_arms(guarded, claim) else check
