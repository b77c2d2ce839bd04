"""Broken text decides nothing: which arms of a check that rule covers. `evidence.rules.broken_text` applies it."""

import math
from functools import cache

from octopus_check.checks.base import Check
from octopus_check.checks.protocols import Scope
from octopus_check.checks.selections import ResolvedSelection, Selection
from octopus_check.metrics.base import Metric, MetricRegistry
from octopus_check.metrics.detectors.coherence import Degenerate, Detector, Incoherent
from octopus_check.metrics.logic import AllOf, AnyOf, Not, Threshold
from octopus_check.metrics.model.damage import Damage

BROKEN = 0.5  # an arm has broken down when more than this share of it is flagged


def measures_damage(registry: MetricRegistry, metric: str) -> bool:
    return all(leaf.measures_damage for leaf in registry.leaves(metric))


def damage_side(registry: MetricRegistry, metric: str, value: float = math.inf) -> int:
    """+1 if a value above this one means more damage, -1 if one below it does, and 0 for any other metric."""
    parts = {id(part): part for part in registry.parts(metric)}

    @cache  # members may be shared, at every level
    def side(key: int, near: float) -> int:
        part = parts[key]
        members = [id(registry[member]) for member in part.members()]
        if isinstance(part, Threshold):
            return side(members[0], part.above)
        if isinstance(part, AllOf | AnyOf | Not):
            sides = {side(member, 1.0) for member in members}
            return sides.pop() * (-1 if isinstance(part, Not) else 1) if len(sides) == 1 else 0
        if not part.measures_damage or (part.origin and (part.cap is not None or near == part.origin)):
            return 0  # a ratio is damaged on both sides of its origin, and a cap can move it from one to the other
        return 1 if near >= part.origin else -1

    return side(id(registry[metric]), value)


def is_a_default_detector(registry: MetricRegistry, detector: Metric | str) -> bool:
    """Whether it flags at least all that one of ours does, whatever its name."""
    metric = registry[detector]
    if metric.reads == "thinking":
        return False
    if isinstance(metric, AnyOf):
        return any(is_a_default_detector(registry, member) for member in metric.members())
    return isinstance(metric, Incoherent | Damage) or (isinstance(metric, Degenerate) and not metric.as_published)


def needs_guard(check: Check, scope: Scope, selection: Selection, metric: str) -> bool:
    """Not a detector itself, nor the damage in a sweep that reads, where no text could make it look smaller."""
    registry = scope.registry
    if check.tests_coherence and metric == check.coherence:
        return False
    if scope.pick(selection).exact:
        return not measures_damage(registry, metric)
    return not all(isinstance(leaf, Detector) for leaf in registry.leaves(metric))


def metrics_read(check: Check, selection: Selection) -> list[str]:
    """Those that are judged there, or on the cells where a coefficient is chosen, those that it is chosen by."""
    place = selection.sweep, selection.prompts
    choosing = (each for each in check.selections().values() if each.choose)
    chosen_by = [check.choice_metric(each) for each in choosing if (each.sweep, each.candidates.prompts) == place]
    return chosen_by or check.metrics_of(selection)


def doses_to_guard(check: Check, scope: Scope, selection: Selection) -> list[Selection]:
    """Each coefficient that the rule covers, one by one, since pooling them could hide a broken one."""
    if not check.guarded or check.allow_incoherent:
        return []
    metrics = metrics_read(check, selection)  # a check with none can still read the texts, so it is guarded
    if metrics and not any(needs_guard(check, scope, selection, metric) for metric in metrics):
        return []
    doses = [selection] if selection.choose else [selection.only(at) for at in scope.pick(selection).coefficients]
    if isinstance(scope.registry[check.coherence], Damage):  # which is measured against the unsteered model
        is_covered = scope.pick(selection).can_wreck and not is_left_alone(check, scope, selection)
        return [dose for dose in doses if is_covered and scope.pick(dose).steered]
    return [] if scope.pick(selection).exact and not check.given("coherence") else doses


def is_left_alone(check: Check, scope: Scope, selection: Selection) -> bool:
    """A test of whether a few parts suffice is meant to wreck all else that the model does. A remark says so."""
    return scope.pick(selection).spares_few and check.tests_sufficiency(scope)


def guarded_doses(check: Check, scope: Scope, selection: Selection) -> list[Selection]:
    """Those of them that the detector can read. A remark names the others."""
    return [dose for dose in doses_to_guard(check, scope, selection) if _is_readable(check, scope, scope.pick(dose))]


def _is_readable(check: Check, scope: Scope, picked: ResolvedSelection) -> bool:
    """A recording may lack what a default detector reads. One that the claim names is always asked for."""
    if isinstance(scope.registry[check.coherence], Damage):
        return picked.shows_damage
    return picked.generates or bool(check.given("coherence"))


def guarded_arms(check: Check, scope: Scope) -> list[Selection]:
    return [dose for each in check.selections().values() for dose in guarded_doses(check, scope, each)]


def guarded_reads(check: Check, scope: Scope) -> list[tuple[Selection, str]]:
    return [
        (dose, metric)
        for dose in guarded_arms(check, scope)
        for metric in check.metrics_of(dose)
        if needs_guard(check, scope, dose, metric)
    ]


def can_show_damage(check: Check, scope: Scope, selection: Selection) -> bool:
    """Whether a mostly broken arm is still evidence of one thing: that it is incoherent, or more damaged.

    Only confidence limits have a side, so a check that states facts gets no such exception.
    """
    metrics = check.metrics_of(selection)
    is_of_damage = bool(metrics) and all(damage_side(scope.registry, metric) for metric in metrics)
    return check.tests_coherence or (is_of_damage and check.rests_on_limits)


def discounts_broken_text(check: Check, scope: Scope) -> bool:
    """Whether wrecking the model could neither prove the check nor refute it."""
    arms = guarded_arms(check, scope)
    return bool(arms) and not any(can_show_damage(check, scope, arm) for arm in arms)
