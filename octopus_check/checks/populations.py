"""`share_of_features`: any check on arms, made of each feature of a population at once."""

from typing import Any, cast

import numpy as np

from octopus_check.checks.base import Check
from octopus_check.checks.protocols import Evidence, Scope
from octopus_check.checks.selections import Selection
from octopus_check.core.data.samples import Member
from octopus_check.core.errors import ClaimError
from octopus_check.core.parsing.closed import Invalid
from octopus_check.stats.arms import Arm, Truth
from octopus_check.stats.members import ByMember, MemberEffects, noun_of
from octopus_check.stats.shares import ShareOfFeatures
from octopus_check.stats.statements import Statement

KEY = "share_of_features"


class _ByFeature:
    """Evidence whose arms have a leading axis of features, so that one statement is about them all, one by one."""

    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence
        self.features: tuple[Member, ...] = ()
        self.broken: Truth = np.asarray(False)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.evidence, name)

    def arm(self, selection: Selection, metric: str) -> Arm:
        arm = self.evidence.arm(selection, metric)
        if arm.features and self.features and arm.features != self.features:
            raise Invalid(f"the two selections must have the same {noun_of(arm.features)}s, or one of them none", KEY)
        self.features = arm.features or self.features
        if arm.broken is not None:
            self.broken = self.broken | arm.broken
        return arm.by_feature()


def has_population(check: Check, scope: Scope) -> bool:
    return any(scope.pick(each).population for each in check.selections().values())


def verify_population(check: Check, scope: Scope) -> None:
    if check.share_of_features and not (check.has_own_population or has_population(check, scope)):
        raise Invalid("this needs a sweep with `each_feature` or `each_component`", KEY)


def statement_of(check: Check, evidence: Evidence) -> Statement:
    """What the verdict is about."""
    if not check.share_of_features or check.has_own_population:
        return check.statement(evidence)
    verify_population(check, evidence)
    by_member = _by_member(check, evidence)
    drawn = any(evidence.pick(selection).drawn for selection in check.selections().values())
    return ShareOfFeatures(by_member.each, by_member.members, by_member.broken, check.share_of_features, drawn)


def _by_member(check: Check, evidence: Evidence) -> ByMember:
    by_feature = _ByFeature(evidence)
    each = check.statement(cast("Evidence", by_feature))
    return ByMember(each, by_feature.features, by_feature.broken | np.zeros(len(by_feature.features), bool))


def effects_in_the_average(check: Check, evidence: Evidence, alpha: float) -> MemberEffects | None:
    """Each member's own, for a check about their average."""
    if not (check.judges_features and has_population(check, evidence)):
        return None
    try:
        return _by_member(check, evidence).effects(alpha)
    except (Invalid, ClaimError, TypeError, ValueError):
        return None  # its arms have different members, or it is another package's and takes one arm at a time
