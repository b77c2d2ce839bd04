"""What a check needs, and when it looks at the evidence."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from octopus_check.language.claims import ClaimCheck, Prompts, Sweep
from octopus_check.language.sweeps import LOOKS

LAST_LOOK = LOOKS - 1
MOST_ROUNDS = LOOKS + 2

PromptIds = Callable[[Prompts], Sequence[str]]


@dataclass(frozen=True)
class Schedule:
    looks: tuple[int, ...]
    alpha: float  # at each look
    family: int  # the number of checks that share the error rate


def sweeps_of(bound: ClaimCheck) -> list[Sweep]:
    return list(dict.fromkeys(map(bound.claim.sweep_of, bound.check.selections().values())))


def size_at(sweep: Sweep, look: int) -> int | None:
    return sweep.spec.samples.at_look(look) if sweep.spec.samples else None


def schedule(bound: ClaimCheck, family: int, prompt_ids: PromptIds | None = None) -> Schedule:
    """Each look spends an equal share of the error rate, which bounds it whatever the looks have in common.

    This depends on the claim alone: not on the cache, nor on the other checks that a run selects.
    """
    alpha = (1 - bound.check.confidence) / family
    by_sizes = {tuple(size_at(sweep, look) for sweep in sweeps_of(bound)): look for look in range(LOOKS)}
    looks = list(by_sizes.values()) if bound.check.stops_early else [LAST_LOOK]
    looks = affordable_looks(looks, alpha, bound.check.least_alpha(bound.claim))
    return Schedule(tuple(looks), alpha / len(looks), family)


def affordable_looks(looks: list[int], alpha: float, least_alpha: float) -> list[int]:
    """A rank among K directions cannot show less than 1 / (K + 1), so few directions afford only the last looks."""
    return next(
        (looks[first:] for first in range(len(looks)) if alpha / len(looks[first:]) >= least_alpha - 1e-12), looks[-1:]
    )
