"""Which check of the base became which of the working tree, through renames of checks and of files."""

from collections.abc import Callable, Hashable, Sequence

from octopus_check.review.sides import Judged
from octopus_check.review.trees import differences

CheckPair = tuple[Judged, Judged]
Likeness = Callable[[Judged], Hashable]


def _sentence(check: Judged) -> Hashable:
    return check.claim_check.check.key, check.claim_check.claim.document.claim


def _subject(check: Judged) -> Hashable:
    return check.claim_check.check.key, tuple(check.claim_check.check.metrics().values())


# What two checks must share, and whether their terms must be equal too. Equal terms come before an equal id, since
# deleting the first of two unnamed checks gives its name to the second.
STEPS: tuple[tuple[Likeness, bool], ...] = (
    (lambda check: check.id, True),
    (lambda check: (_sentence(check), check.claim_check.name), True),
    (_sentence, True),
    (lambda check: (check.id, check.claim_check.check.key), False),
    (lambda check: (_sentence(check), check.claim_check.name), False),
    (lambda check: (_sentence(check), _subject(check)), False),
)


def _distance(pair: CheckPair) -> int:
    return sum(1 for _ in differences(pair[0].terms, pair[1].terms))


def _candidates(before: Sequence[Judged], after: Sequence[Judged], likeness: Likeness) -> list[CheckPair]:
    alike: dict[Hashable, list[Judged]] = {}
    for check in after:
        alike.setdefault(likeness(check), []).append(check)
    return [(old, new) for old in before for new in alike.get(likeness(old), ())]


def paired(before: Sequence[Judged], after: Sequence[Judged]) -> tuple[list[CheckPair], list[Judged], list[Judged]]:
    """The pairs, the checks that were removed, and those that were added."""
    earlier: dict[Judged, Judged] = {}
    removed, added = list(before), list(after)
    for likeness, must_be_equal in STEPS:
        pairs = _candidates(removed, added, likeness)
        pairs = [(old, new) for old, new in pairs if old.terms == new.terms] if must_be_equal else pairs
        taken: set[Judged] = set()
        for old, new in pairs if must_be_equal else sorted(pairs, key=_distance):
            if old not in taken and new not in taken:
                earlier[new] = old
                taken |= {old, new}
        removed, added = ([check for check in own if check not in taken] for own in (removed, added))
    return [(earlier[new], new) for new in after if new in earlier], removed, added
