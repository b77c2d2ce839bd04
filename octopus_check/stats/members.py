"""The members of a population, features or components, in the order of their effects."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from pydantic import BaseModel

from octopus_check.core.data.samples import Member
from octopus_check.stats.arms import DIGITS, Array, Truth
from octopus_check.stats.statements import (
    Asymmetric,
    Beyond,
    Combination,
    Outranks,
    Scale,
    Statement,
    finite,
    scale_of,
    value_on,
)
from octopus_check.stats.unbroken import OnBoth

MOST_NAMED, MOST_WITH_EFFECTS, MOST_IN_A_NOTE = 60, 20, 10
Order = Literal["highest", "lowest", "largest"]  # what comes first. `largest` is in size, with either sign


def noun_of(members: Iterable[Member]) -> str:
    return "component" if any(isinstance(member, str) for member in members) else "feature"


def named(members: Sequence[Member], most: int = MOST_NAMED) -> str:
    more = f" and {len(members) - most} more" if len(members) > most else ""
    return ", ".join(map(str, members[:most])) + more


class MemberEffect(BaseModel):
    member: Member
    estimate: float | None = None
    low: float | None = None  # absent where there is no limit
    high: float | None = None


class MemberEffects(BaseModel):
    """One quantity for each member that is neither broken nor silent, strongest first."""

    label: str
    scale: Scale
    order: Order
    alpha: float  # of each limit alone, with no allowance for picking the strongest
    members: list[MemberEffect]

    @property
    def legend(self) -> str:
        return f"each figure is {self.label.removesuffix(',')}; the {self.order} comes first"

    def listed(self, members: Iterable[Member], most: int = MOST_WITH_EFFECTS) -> str:
        wanted = set(members)
        own = (each for each in self.members if each.member in wanted)
        return named([f"{each.member} ({value_on(self.scale, each.estimate)})" for each in own], most)

    @property
    def note(self) -> str:
        members = [each.member for each in self.members]
        return f"By {noun_of(members)}: {self.listed(members, MOST_IN_A_NOTE)}; {self.legend}."


def _tests(statement: Statement) -> Iterator[Beyond]:
    if isinstance(statement, Beyond):
        yield statement
    elif isinstance(statement, Combination):
        for part in statement.parts:
            yield from _tests(part)
    elif isinstance(statement, Outranks):
        yield from _tests(statement.average)
    elif isinstance(statement, Asymmetric):
        yield from _tests(statement.claim)
    elif isinstance(statement, OnBoth):
        yield from _tests(statement.whole)


@dataclass
class ByMember:
    """A statement about arms whose last leading axis is the members."""

    each: Statement
    members: tuple[Member, ...]
    broken: Truth

    @cached_property
    def _test(self) -> Beyond | None:
        """The first whose quantity tells the members apart, as that of an unsteered arm does not."""
        tests = list(_tests(self.each))
        return next((test for test in tests if np.ptp(test.quantity.estimate) > 0), tests[0] if tests else None)

    def effects(self, alpha: float) -> MemberEffects | None:
        if (test := self._test) is None or self.broken.all():
            return None
        sides = {each.side for each in _tests(self.each) if each.quantity is test.quantity}
        order: Order = "largest" if len(sides) > 1 else "highest" if test.side > 0 else "lowest"
        estimates, lows, highs = (self._of_each(own) for own in (test.quantity.estimate, *test.limits(alpha)))
        strength = np.abs(estimates) if order == "largest" else test.side * estimates
        members = [
            MemberEffect(
                member=self.members[at], estimate=finite(estimates[at]), low=finite(lows[at]), high=finite(highs[at])
            )
            for at in np.argsort(-strength.round(DIGITS), kind="stable")
            if not self.broken[at]
        ]
        label, scale = test.quantity.label, scale_of(test.quantity)
        return MemberEffects(label=label, scale=scale, order=order, alpha=alpha / test.tails, members=members)

    def _of_each(self, values: Array) -> Array:
        return np.broadcast_to(values, len(self.members))
