"""The coherence guard: a check is inconclusive if most samples of a steered arm are broken text."""

from dataclasses import dataclass

import numpy as np

from octopus_check.checks.base import Check, Evidence, Picked, Scope, Selection
from octopus_check.metrics import damage
from octopus_check.metrics.base import Metric, MetricRegistry
from octopus_check.metrics.logic import AnyOf
from octopus_check.stats.arms import Arm, Truth

BROKEN = 0.5  # a coefficient has broken down when more than this share of its samples is incoherent
DETECTORS = ("degenerate", "incoherent", "loops")
DAMAGE = (*DETECTORS, "placeholder", "nll", "loss", "kl", "norm_ratio", "cosine")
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


def guarded_doses(check: Check, scope: Scope, selection: Selection) -> list[Selection]:
    """Each steered coefficient whose samples the check reads. Pooling them could hide a broken one."""
    if not check.guarded or check.allow_incoherent:
        return []
    metrics = check.metrics().values()  # a check with none can still read the texts, so it is guarded
    if metrics and all(_measures_damage(scope.registry, metric, check.coherence) for metric in metrics):
        return []
    doses = [selection] if selection.choose else [selection.only(at) for at in scope.pick(selection).coefficients]
    return [dose for dose in doses if _is_guarded(check, scope.pick(dose))]


def _is_guarded(check: Check, picked: Picked) -> bool:
    """A recording may lack what a default detector reads. One that the claim names is always asked for."""
    if check.coherence == damage.NAME:
        return picked.steered and picked.shows_damage
    return picked.steered and (picked.generates or bool(check.given("coherence")))


def guarded_arms(check: Check, scope: Scope) -> list[Selection]:
    return [dose for each in check.selections().values() for dose in guarded_doses(check, scope, each)]


def are_broken(flags: Arm) -> Truth:
    """For each direction of a detector's arm, whether most of its samples are flagged."""
    return np.asarray(np.round((flags.mean * flags.n).sum(-2)) > BROKEN * flags.n.sum(-2))


def _if_broken(check: Check, evidence: Evidence, selection: Selection) -> list[BrokenArm]:
    flags = evidence.arm(selection, check.coherence)
    samples = int(flags.n.sum())
    flagged = round(float((flags.mean * flags.n).sum()))
    arm = BrokenArm(selection, evidence.pick(selection).label, check.coherence, flagged, samples)
    return [arm] if flagged > BROKEN * samples else []


def _if_nothing_to_choose(check: Check, evidence: Evidence, selection: Selection) -> list[BrokenArm]:
    """The candidates for a chosen coefficient, if every one of them is broken."""
    doses = guarded_doses(check, evidence, selection.candidates) if selection.choose else []
    broken = [arm for dose in doses for arm in _if_broken(check, evidence, dose)]
    return broken if len(broken) == len(evidence.pick(selection).coefficients) else []


def broken_arms(check: Check, evidence: Evidence) -> list[BrokenArm]:
    """Features that are judged one by one are guarded one by one, through `Arm.broken`."""
    broken = []
    for selection in guarded_arms(check, evidence):
        if not (check.share_of_features and evidence.pick(selection).population):
            broken += _if_nothing_to_choose(check, evidence, selection) or _if_broken(check, evidence, selection)
    return broken
