"""`share_of_features`: any check on arms, made of each feature of a population at once."""

from typing import Any, cast

import numpy as np

from octopus_check.checks.base import Check
from octopus_check.checks.protocols import Evidence, Scope
from octopus_check.checks.selections import Selection
from octopus_check.core.parsing.closed import Invalid
from octopus_check.stats.arms import Arm, Truth
from octopus_check.stats.shares import ShareOfFeatures
from octopus_check.stats.statements import Statement

KEY = "share_of_features"


class _ByFeature:
    """Evidence whose arms have a leading axis of features, so that one statement is about them all, one by one."""

    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence
        self.features: tuple[int, ...] = ()
        self.broken: Truth = np.asarray(False)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.evidence, name)

    def arm(self, selection: Selection, metric: str) -> Arm:
        arm = self.evidence.arm(selection, metric)
        if arm.features and self.features and arm.features != self.features:
            raise Invalid("the two selections must have the same features, or one of them none", KEY)
        self.features = arm.features or self.features
        if arm.broken is not None:
            self.broken = self.broken | arm.broken
        return arm.by_feature()


def verify_population(check: Check, scope: Scope) -> None:
    if check.share_of_features and not any(scope.pick(each).population for each in check.selections().values()):
        raise Invalid("this needs a sweep with `each_feature`", KEY)


def statement_of(check: Check, evidence: Evidence) -> Statement:
    """What the verdict is about."""
    if not check.share_of_features:
        return check.statement(evidence)
    verify_population(check, evidence)
    by_feature = _ByFeature(evidence)
    each = check.statement(cast("Evidence", by_feature))
    broken = by_feature.broken | np.zeros(len(by_feature.features), bool)
    drawn = any(evidence.pick(selection).drawn for selection in check.selections().values())
    return ShareOfFeatures(each, by_feature.features, broken, check.share_of_features, drawn)
