"""That a statement is true of more than some share of features, each of which is measured with noise.

It is Benjamini and Heller's partial conjunction test, with Simes's rule. If fewer than u of K features are true, at
least m = K - u + 1 are false, and it is unlikely that, for any r, r of those are shown at an error rate of alpha r / m.
"""

import math
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import special

from octopus_check.core.data.samples import Member
from octopus_check.stats.arms import Truth
from octopus_check.stats.estimates import Cap
from octopus_check.stats.members import ByMember, MemberEffects, noun_of
from octopus_check.stats.members import named as named
from octopus_check.stats.statements import Statement, decide, format_value

MOST_LEVELS = 8  # of the m in Simes's rule. Leaving some out only makes it stricter
OUTCOMES = {
    "holds": "it holds for",
    "refuted": "it is refuted for",
    "inconclusive": "it is inconclusive for",
    "broken": "the text is broken for",
    "silent": "steering changes nothing for",
}


@dataclass
class ShareOfFeatures(Statement):
    each: Statement  # about arms whose last leading axis is the features
    features: tuple[Member, ...]
    broken: Truth  # such a feature counts neither for the statement nor against it
    share: float
    drawn: bool  # whether the features are a random sample of those that the statement is about
    side: int = 1  # -1 for the opposite: it is true of at most that share
    silent: tuple[Member, ...] = ()  # those of the `broken` whose text is sound, but which were never changed
    drawn_from: str = "the live"
    _effects: dict[float, MemberEffects | None] = field(default_factory=dict, init=False)

    def __invert__(self) -> Statement:
        return replace(self, side=-self.side)

    def _each_shown(self, alpha: float) -> Truth:
        return np.asarray((self.each if self.side > 0 else ~self.each).shown(alpha) & ~self.broken)

    def needed(self, alpha: float) -> int:
        """Of how many of these features the statement must be true, or for the opposite false."""
        count = len(self.features)
        if self.drawn:
            return needed_of_drawn(count, self.share if self.side > 0 else 1 - self.share, alpha)
        most = math.floor(self.share * count + 1e-9)
        return most + 1 if self.side > 0 else count - most

    def shown(self, alpha: float) -> Truth:
        needed, left = self.needed(alpha), alpha / 2 if self.drawn else alpha
        false = len(self.features) - needed + 1
        possible = self._each_shown(left).sum(-1) >= needed
        result = np.zeros_like(possible)
        for extra in np.unique(np.geomspace(1, max(false, 1), MOST_LEVELS).round()):
            if (result == possible).all():
                break
            result = result | (self._each_shown(left * extra / false).sum(-1) >= needed - 1 + extra)
        return np.asarray(result)

    def slack(self) -> float:
        return 0.0

    def caps(self) -> list[Cap]:
        return (self.each if self.side > 0 else ~self.each).caps()

    def outcomes(self, alpha: float) -> dict[str, list[Member]]:
        """The features by the verdict that each would get on its own."""
        holds, refuted = decide(self.each, alpha)
        cases = np.broadcast_arrays([each in self.silent for each in self.features], self.broken, holds, refuted)
        verdicts = np.select(cases, ["silent", "broken", "holds", "refuted"], "inconclusive")
        listed = [outcome for outcome in OUTCOMES if outcome != "silent" or self.silent]
        return {outcome: [self.features[index] for index in np.flatnonzero(verdicts == outcome)] for outcome in listed}

    def effects(self, alpha: float) -> MemberEffects | None:
        if alpha not in self._effects:
            self._effects[alpha] = ByMember(self.each, self.features, self.broken).effects(alpha)
        return self._effects[alpha]

    def grounds(self, alpha: float) -> list[str]:
        count, nouns = len(self.features), f"{noun_of(self.features)}s"
        whom = f"{self.drawn_from} {nouns}, of which {count} were drawn" if self.drawn else f"these {count} {nouns}"
        share = f"{'more than' if self.side > 0 else 'at most'} {format_value(self.share, True)}"
        lines = [f"{'shown' if self.shown(alpha) else 'not shown'} to be true of {share} of {whom}"]
        effects = self.effects(alpha)
        for outcome, features in self.outcomes(alpha).items():
            if features:
                listed = (effects and effects.listed(features)) or named(features)
                lines.append(f"judged one by one, {OUTCOMES[outcome]} {len(features)}: {listed}")
        if effects:  # on the first of those lines, since a report may cut the others
            lines[1] += f"; {effects.legend}"
        return lines


def needed_of_drawn(count: int, share: float, alpha: float) -> int:
    """The fewest of `count` that show more than `share` of all: an exact binomial test, at half of the error rate."""
    at_least = special.bdtrc(np.arange(count), count, share)
    return int((at_least > alpha / 2).sum()) + 1
