"""The searches themselves, on planted failures and with no model."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.stats.landscapes import LANDSCAPES, SHAPES, SampledSpace, SimulatedCheck, evaluations
from benchmarks.stats.search import share_of
from octopus_check.stats.search.falsifying import draws_needed, falsify
from octopus_check.stats.search.guide import Coordinate, Guide
from octopus_check.stats.search.observations import Allowed
from octopus_check.stats.search.regions import Region, hunt
from octopus_check.stats.search.shrinking import shrunk


@given(st.lists(st.integers(1, 4), min_size=1, max_size=3), st.integers(1, 9), st.integers(0, 99))
@settings(max_examples=20)
def test_a_guide_tries_every_case_once(sizes, batch, seed):
    guide, tried = Guide(list(map(Coordinate, sizes)), seed, exact=True), []
    while cases := guide.propose(batch):
        guide.scores.update({case: sum(case) if case[0] else -np.inf for case in cases})
        tried += cases
    assert sorted(tried) == list(itertools.product(*map(range, sizes)))


def test_a_slope_halves_the_evaluations_that_random_search_needs():
    random = np.random.default_rng(0)
    counts = [evaluations(LANDSCAPES["each slot adds"](random, shape), seed) for seed, shape in enumerate(SHAPES * 10)]
    assert np.mean(counts) <= 25  # random search needs 1 / 2%


def test_hypothesis_shrinks_beyond_the_first_choices_in_batches_and_leaves_no_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    batches = []

    def failing(cases):
        batches.append(cases)
        return [case for case in cases if case[1] >= 137 and case[2] in (5, 12)]

    assert shrunk((3, 700, 12), (6, 1000, 20), failing) == (0, 137, 5)
    assert len(batches) < sum(map(len, batches)) / 10
    assert list(tmp_path.iterdir()) == []


@given(st.floats(0.001, 0.5), st.floats(0.001, 0.2), st.booleans())
def test_the_draws_are_the_fewest_that_bound_the_share(share, alpha, exact):
    cleared, count = 1 - share * (1 if exact else 1 - alpha), draws_needed(share, alpha, exact)
    assert cleared**count <= alpha * (1 + 1e-9) < cleared ** (count - 1) * (1 + 2e-9)


def test_a_kept_case_is_tried_before_any_other():
    truth = np.zeros((4, 4))
    truth[2, 3] = 1
    space = SampledSpace(truth, Allowed(below=0.5), np.random.default_rng(0))
    assert falsify(space, [(2, 3)], [(0, 0)], guided=8, seed=0, alpha=0.05).failure.case == (2, 3)
    assert [case for case, _ in space._seen] == [(2, 3)]


def test_a_region_is_shrunk_to_the_conditions_that_it_needs():
    check = SimulatedCheck(np.random.default_rng(0), lambda _, settings: 0.6 * (settings[0] != 2), spread=0)
    assert hunt(check, check.terrain, seed=0, alpha=0.05).simplest == Region(0, (2, 0, 0))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["for_all, every rate on the margin", "challenge, on the margin everywhere"])
def test_a_claim_on_the_margin_is_seldom_refuted(name):
    assert share_of(name, trials=20) <= 0.05
