"""What a check needs, and when it looks at the evidence.

Each look reads about twice the samples of the one before. Look 0 has every prompt. Looks -2 and -1 have a quarter and a
half of them, and looks 1 and 2 add samples to each cell.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from octopus_check.claims.claim import ClaimCheck
from octopus_check.claims.prompts.spaces import PromptSet
from octopus_check.claims.sweeps.spec import LOOKS
from octopus_check.claims.sweeps.sweep import Sweep
from octopus_check.modes.base import Mode

FIRST_LOOK, LAST_LOOK = -2, LOOKS - 1
MOST_ROUNDS = LAST_LOOK - FIRST_LOOK + 1
FEWEST_PROMPTS = 16  # an arm with fewer would seldom decide, and so would waste its look's share of the error rate
FEWEST_OF_A_SET = 8  # with fewer, rounding would change how much each set weighs

UnitsOf = Callable[[PromptSet], Mapping[str, str]]  # a set's prompt ids, each with the unit that its spellings share


@dataclass(frozen=True)
class Schedule:
    looks: tuple[int, ...]
    alpha: float  # at each look
    family: int  # the number of checks that share the error rate


def sweeps_of(claim_check: ClaimCheck) -> list[Sweep]:
    return list(dict.fromkeys(map(claim_check.claim.sweep_of, claim_check.check.selections().values())))


def modes_of(claim_check: ClaimCheck) -> list[Mode]:
    return [each.spec.how for sweep in sweeps_of(claim_check) for each in sweep.interventions]


def size_at(sweep: Sweep, look: int) -> int | None:
    return sweep.spec.samples.at_look(max(look, 0)) if sweep.spec.samples else None


def _groups(claim_check: ClaimCheck, units_of: UnitsOf) -> dict[frozenset[tuple[str, str]], list[str]]:
    """The check's units, by the selections and sets that hold them. Units are hashes, so sorting shuffles them."""
    holders: dict[str, set[tuple[str, str]]] = {}
    for role, selection in claim_check.check.selections().items():
        for name, prompts in claim_check.claim.sets_of(selection).items():
            for unit in units_of(prompts).values():
                holders.setdefault(unit, set()).add((role, name))
    groups: dict[frozenset[tuple[str, str]], list[str]] = {}
    for unit in sorted(holders):
        groups.setdefault(frozenset(holders[unit]), []).append(unit)
    return groups


def units_left_out(claim_check: ClaimCheck, look: int, units_of: UnitsOf) -> set[str]:
    """The prompts that a look does not read yet: the same share of every set, and the same ones in every arm."""
    if look >= 0:
        return set()
    return {
        unit for group in _groups(claim_check, units_of).values() for unit in group[math.ceil(len(group) * 2.0**look) :]
    }


def _looks_at_some_prompts(claim_check: ClaimCheck, units_of: UnitsOf) -> list[int]:
    in_rounds = any(sweep.spec.samples and sweep.spec.samples.max for sweep in sweeps_of(claim_check))
    if not in_rounds or claim_check.check.pooled:  # it is about these very prompts, so it needs them all
        return []
    groups = _groups(claim_check, units_of)
    smallest_set = min(map(len, groups.values()))
    smallest_arm = min(
        sum(len(group) for holders, group in groups.items() if role in dict(holders))
        for role in claim_check.check.selections()
    )
    least_share = max(FEWEST_PROMPTS / smallest_arm, FEWEST_OF_A_SET / smallest_set)
    return [look for look in range(FIRST_LOOK, 0) if 2.0**look >= least_share]


def schedule(claim_check: ClaimCheck, family: int, units_of: UnitsOf) -> Schedule:
    """Each look spends an equal share of the error rate, which bounds it whatever the looks have in common.

    This depends on the claim alone: not on the cache, nor on the other checks that a run selects.
    """
    alpha = (1 - claim_check.check.confidence) / family
    by_sizes = {tuple(size_at(sweep, look) for sweep in sweeps_of(claim_check)): look for look in range(LOOKS)}
    looks = (
        [*_looks_at_some_prompts(claim_check, units_of), *by_sizes.values()]
        if claim_check.check.stops_early
        else [LAST_LOOK]
    )
    looks = affordable_looks(looks, alpha, claim_check.check.least_alpha(claim_check.claim))
    return Schedule(tuple(looks), alpha / len(looks), family)


def affordable_looks(looks: list[int], alpha: float, least_alpha: float) -> list[int]:
    """A rank among K directions cannot show less than 1 / (K + 1), so few directions afford only the last looks."""
    return next(
        (looks[first:] for first in range(len(looks)) if alpha / len(looks[first:]) >= least_alpha - 1e-12), looks[-1:]
    )
