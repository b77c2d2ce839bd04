"""The chance level of a counterpart, and one-to-one matching, on drawn directions."""

import numpy as np
import pytest
import torch
from scipy.optimize import linear_sum_assignment

from octopus_check.engine.reading import neighbours as engine
from octopus_check.engine.reading.neighbours import distinct, neighbours, units
from octopus_check.stats.matching import NEAREST, Counterpart, Recurs, background_of, chance_levels, recurring
from octopus_check.stats.statements import decide

WIDTH = 64
SHAPES = {
    "isotropic": lambda rows: rows,
    "stretched": lambda rows: rows / torch.arange(1, WIDTH + 1) ** 0.7,
    "offset": lambda rows: rows + 1,
    "heavy tails": lambda rows: rows**3,
    "clusters": lambda rows: rows + 8 * torch.eye(WIDTH)[torch.randint(20, (len(rows),))],
    "a clump": lambda rows: torch.where(torch.rand(len(rows), 1) < 0.6, 1 + rows / 30, rows),
}


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def drawn(count, shape="isotropic"):
    return units(SHAPES[shape](torch.randn(count, WIDTH)))


@pytest.mark.parametrize("count", [16, 100, 500, 3000])
@pytest.mark.parametrize("shape", SHAPES)
def test_independent_dictionaries_of_one_geometry_seldom_match(shape, count):
    found = [neighbours(drawn(200, shape), drawn(count, shape), NEAREST) for _ in range(20)]
    assert np.mean([each.cosines[:, 0] > chance_levels(each, 0.05) for each in found]) <= 0.05
    assert not any(Recurs(recurring(each, 200, 0.01), 0.03, "").shown(0.05) for each in found)


def test_a_feature_that_is_split_in_five_still_matches_and_a_smaller_alpha_asks_more():
    own = drawn(1)
    found = neighbours(own, units(torch.cat([own + 0.6 * drawn(5), drawn(2000)])), NEAREST)
    statement = Counterpart(float(found.cosines[0, 0]), 0.3, background_of(found), "")
    assert decide(statement, 0.05) == (True, False)
    assert decide(statement, 1e-9) == (False, False)


@pytest.mark.parametrize("above", [0.05, 0.25, 0.4, 0.8])
def test_the_counts_bracket_a_dense_assignment_in_blocks_of_any_size(monkeypatch, above):
    own = drawn(500)
    other = units(torch.cat([own[:100] + 0.3 * drawn(100), own[:50] + 0.3 * drawn(50), drawn(450)]))
    pairs = (own @ other.T > above).numpy()
    most = pairs[linear_sum_assignment(pairs, maximize=True)].sum()
    monkeypatch.setattr(engine, "BLOCK", 7000)
    counts = recurring(neighbours(distinct(torch.cat([own, own[::3]])), other, NEAREST), 500, above)
    assert counts["distinct"] == 500
    assert 100 <= counts["matched"] <= 103
    assert counts["matched"] <= most <= counts["at_most"]
    assert above < 0.25 or counts["at_most"] == most


def test_several_features_cannot_share_one_counterpart():
    other = drawn(400)
    own = units(other[:10].repeat(20, 1) + 0.2 * drawn(200))
    assert recurring(neighbours(own, other, NEAREST), 200, 0.7)["matched"] == 10


def test_a_dictionary_of_zeros_has_no_share():
    found = neighbours(distinct(units(torch.zeros(8, WIDTH))), drawn(100), NEAREST)
    assert decide(Recurs(recurring(found, 8, 0.5), 0.1, ""), 0.05) == (False, True)
