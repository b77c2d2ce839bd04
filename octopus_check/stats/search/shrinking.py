"""Shrinks a failing case with Hypothesis. Simpler means earlier in dictionary order, as it does there."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from octopus_check.stats.search.guide import Case

FIRST_CHOICES = 32  # of each axis, that are all tried
MOST_ROUNDS = 24


class _Fails(Exception):
    pass


def shrunk(found: Case, sizes: Sequence[int], failing: Callable[[list[Case]], list[Case]]) -> Case:
    """The simplest case that fails too. `failing` keeps those of a batch that do.

    The shrinker asks about one case at a time, and a model needs batches. So each round collects all that it would
    try from one case, and tries them together.
    """
    tried: set[Case] = set()
    for _ in range(MOST_ROUNDS):
        proposed = {*_proposed_by_hypothesis(found, sizes), *_with_an_early_choice(found)} - tried
        simpler = sorted(case for case in proposed if case < found)
        tried.update(simpler)
        also_failing = failing(simpler) if simpler else []
        if not also_failing:
            break
        found = min(also_failing)
    return found


def _with_an_early_choice(case: Case) -> Iterator[Case]:
    """The shrinker bisects, which skips over words that happen to fail."""
    for axis, choice in enumerate(case):
        for earlier in range(min(choice, FIRST_CHOICES)):
            yield (*case[:axis], earlier, *case[axis + 1 :])


def _proposed_by_hypothesis(found: Case, sizes: Sequence[int]) -> set[Case]:
    """All that the shrinker tries if only `found` fails."""
    from hypothesis import HealthCheck, Phase, Verbosity, given, seed, settings
    from hypothesis import strategies as st
    from hypothesis.database import InMemoryExampleDatabase

    asked: set[Case] = set()
    database = InMemoryExampleDatabase()

    def passes(choices: Case) -> None:
        asked.add(choices[: len(found)])
        if choices[: len(found)] == found:
            raise _Fails

    def run(ranges: Sequence[tuple[int, int]]) -> None:
        chosen = settings(
            settings.get_profile("default"),
            database=database,
            phases=(Phase.reuse, Phase.generate, Phase.shrink),
            max_examples=1,
            deadline=None,
            report_multiple_bugs=False,
            suppress_health_check=list(HealthCheck),
            verbosity=Verbosity.quiet,
        )
        with suppress(_Fails):
            chosen(seed(0)(given(st.tuples(*(st.integers(*each) for each in ranges)))(passes)))()

    # Hypothesis shrinks no explicit example, but it does shrink one from its database that has a choice too many.
    run([(choice, choice) for choice in (*found, 0)])
    run([(0, size - 1) for size in sizes])
    return asked
