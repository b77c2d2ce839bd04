"""The search behind `for_all`: kept cases first, then unguided draws, then guided ones. A failure is shrunk.

Values that are sampled only raise suspicion. Fresh samples decide, and the three rounds of them share the error rate.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from octopus_check.stats.search.guide import Case, Coordinate, Guide, batch_size
from octopus_check.stats.search.observations import Observation
from octopus_check.stats.search.shrinking import shrunk

KEPT, SUSPECTED, SHRUNK = 0.25, 0.5, 0.25  # each round's share of the error rate
SUSPECTS = 16


class Space(Protocol):
    """Cases that can be measured, a batch at a time."""

    @property
    def sizes(self) -> Sequence[int]: ...

    @property
    def exact(self) -> bool: ...

    @property
    def samples(self) -> int:
        """How many completions a case generates."""

    def observe(self, cases: Sequence[Case]) -> list[Observation]: ...

    def observe_afresh(self, cases: Sequence[Case]) -> list[Observation]:
        """On samples that `observe` does not read. Exact values are the same again."""


class Failure(NamedTuple):
    case: Case
    observation: Observation
    cell: int


@dataclass
class SearchOutcome:
    failure: Failure | None = None
    undecided: dict[Case, Observation] = field(default_factory=dict)  # these keep the property from holding
    guided: int = 0
    nearest: tuple[Case, Observation] | None = None  # to failing


def draws_needed(share: float, alpha: float, exact: bool) -> int:
    """So many that, if `share` of a space fails, all of them are cleared with probability at most `alpha`."""
    caught = share if exact else share * (1 - alpha)  # samples clear a failing case with probability alpha
    return math.ceil(math.log(alpha) / math.log1p(-caught))


def confirmed(space: Space, cases: Sequence[Case], alpha: float) -> tuple[Failure | None, dict[Case, Observation]]:
    """The simplest of the cases that fresh samples show to fail, and what those samples gave for each."""
    fresh = dict(zip(cases, space.observe_afresh(cases), strict=True)) if cases else {}
    for case in sorted(fresh):
        if (cell := fresh[case].failing_cell(alpha / len(fresh))) is not None:
            return Failure(case, fresh[case], cell), fresh
    return None, fresh


def falsify(
    space: Space, kept: Sequence[Case], drawn: Sequence[Case], guided: int, seed: int, alpha: float, spaces: int = 1
) -> SearchOutcome:
    """`guided` is how many more cases the scores may choose. `spaces` share the error rate of a refutation."""
    shared = alpha / spaces
    failure, of_kept = confirmed(space, kept, KEPT * shared)
    if failure:
        return SearchOutcome(_simplest(space, failure, SHRUNK * shared) if space.exact else failure)
    seen = dict(zip(drawn, space.observe(drawn), strict=True))
    unguided = len(seen)
    _follow_the_scores(space, seen, guided, seed)
    # A case has two chances to be cleared, so each takes half of the error rate.
    required = {*drawn, *kept}
    doubtful = {case: each for case, each in (seen | of_kept).items() if not each.holds(alpha / 2)}
    doubtful = {case: each for case, each in doubtful.items() if case in required or each.excess >= 0}
    failure, fresh = confirmed(space, _suspects(doubtful, space.exact), SUSPECTED * shared)
    if failure:
        return SearchOutcome(_simplest(space, failure, SHRUNK * shared))
    latest = {case: fresh.get(case, each) for case, each in doubtful.items()}
    undecided = {case: each for case, each in latest.items() if not each.holds(alpha / 2)}
    # Noise alone makes some guided cases look bad, so one counts only if its fresh samples do too.
    undecided = {
        case: each for case, each in undecided.items() if case in required or (case in fresh and each.excess >= 0)
    }
    nearest = max((seen | fresh).items(), key=lambda pair: pair[1].excess)
    return SearchOutcome(None, undecided, len(seen) - unguided, nearest)


def _follow_the_scores(space: Space, seen: dict[Case, Observation], count: int, seed: int) -> None:
    guide, last = Guide([Coordinate(size) for size in space.sizes], seed, space.exact), len(seen) + count
    guide.scores = {case: each.excess for case, each in seen.items()}
    while len(seen) < last and guide.untried and not (space.exact and max(guide.scores.values()) >= 0):
        cases = guide.propose(min(batch_size(count - (last - len(seen)), space.samples), last - len(seen)))
        seen.update(zip(cases, space.observe(cases), strict=True))
        guide.scores.update({case: seen[case].excess for case in cases})


def _suspects(doubtful: dict[Case, Observation], exact: bool) -> list[Case]:
    if exact:
        return sorted(case for case, each in doubtful.items() if each.excess >= 0)[:1]
    return sorted(doubtful, key=lambda case: (-doubtful[case].excess, case))[:SUSPECTS]


def _simplest(space: Space, failure: Failure, alpha: float) -> Failure:
    """With sampled values the shrinker may be misled, so the simplest few that it met are confirmed."""
    met: list[Case] = []

    def failing(cases: list[Case]) -> list[Case]:
        found = [case for case, each in zip(cases, space.observe(cases), strict=True) if each.excess >= 0]
        met.extend(found)
        return found

    shrunk(failure.case, space.sizes, failing)
    simpler, _ = confirmed(space, sorted(met)[: 1 if space.exact else SUSPECTS], alpha)
    return simpler or failure
