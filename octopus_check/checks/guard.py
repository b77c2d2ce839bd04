"""The coherence guard: a check is inconclusive if most samples of a steered arm are broken text."""

from dataclasses import dataclass

from octopus_check.checks.base import Check, Evidence, Scope, Selection
from octopus_check.metrics.base import Metric, MetricRegistry
from octopus_check.metrics.logic import AnyOf

BROKEN = 0.5  # a coefficient has broken down when more than this share of its samples is incoherent
DETECTORS = ("degenerate", "incoherent", "loops")
DAMAGE = (*DETECTORS, "placeholder", "nll", "norm_ratio", "cosine")
ADVICE = (
    "Broken text is not evidence either way, and more samples will not help. Steer less, or leave that coefficient "
    "out with `at`. If the claim is about broken text, say why with `allow_incoherent: REASON`."
)


@dataclass(frozen=True)
class BrokenArm:
    """One steered coefficient of a selection, most of whose samples the detector flags."""

    selection: Selection
    label: str
    detector: str
    flagged: int
    samples: int

    def __str__(self) -> str:
        return f"the arm {self.label} is broken: {self.detector} flags {self.flagged} of its {self.samples} samples"


def _measures_damage(registry: MetricRegistry, metric: Metric | str, detector: str) -> bool:
    """Whether a metric measures only broken text, and so needs no guard. A study may redefine the detectors."""
    waiting, seen = [metric], set()
    while waiting:
        name = waiting.pop()
        part = registry[name]
        if name in (detector, *DETECTORS) or part.built_in in DAMAGE or id(part) in seen:
            continue
        if part.is_leaf:
            return False
        seen.add(id(part))
        waiting += part.members()
    return True


def with_thinking_guarded(check: Check, registry: MetricRegistry) -> Check:
    """A sound answer says nothing of the thinking before it, so a check that reads the thinking is guarded on both."""
    if not any(registry.reads_thinking(name) for name in check.metrics().values()):
        return check
    in_thinking = AnyOf(any=(check.coherence,), reads="thinking")
    name = f"{check.coherence} in the answer or the thinking"
    registry.defined = {**registry.defined, name: AnyOf.model_construct(of=(check.coherence, in_thinking))}
    return check.model_copy(update={"coherence": name})


def guarded_arms(check: Check, scope: Scope) -> list[Selection]:
    """Each steered coefficient whose samples the check reads. Pooling them could hide a broken one."""
    if not check.guarded or check.allow_incoherent:
        return []
    metrics = check.metrics().values()  # a check with none can still read the texts, so it is guarded
    if metrics and all(_measures_damage(scope.registry, metric, check.coherence) for metric in metrics):
        return []
    arms = [each.only(at) for each in check.selections().values() for at in scope.pick(each).coefficients]
    return [arm for arm in arms if scope.pick(arm).steered and scope.pick(arm).generates]


def broken_arms(check: Check, evidence: Evidence) -> list[BrokenArm]:
    broken = []
    for selection in guarded_arms(check, evidence):
        flags = evidence.arm(selection, check.coherence)
        samples = int(flags.n.sum())
        flagged = round(float((flags.mean * flags.n).sum()))
        if flagged > BROKEN * samples:
            broken.append(BrokenArm(selection, evidence.pick(selection).label, check.coherence, flagged, samples))
    return broken
