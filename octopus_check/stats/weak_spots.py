"""Whether the prompts that lack an effect are too many in one group to be chance. Both tests are exact."""

import math


def _log_choose(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)


def concentration_p(weak_inside: int, inside: int, weak: int, total: int) -> float:
    """Fisher's one-sided test: the chance of this many weak units in a group, if the group is like the rest."""
    ways = (
        _log_choose(weak, k) + _log_choose(total - weak, inside - k) for k in range(weak_inside, min(weak, inside) + 1)
    )
    return sum(math.exp(each - _log_choose(total, inside)) for each in ways)


def sign_p(worse: int, better: int) -> float:
    """The one-sided sign test: the chance of this many pairs that got worse, if either way is as likely."""
    pairs = worse + better
    return sum(math.exp(_log_choose(pairs, k) - pairs * math.log(2)) for k in range(worse, pairs + 1))
