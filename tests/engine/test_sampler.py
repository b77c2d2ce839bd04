import pytest
import torch
from transformers import (
    MinPLogitsWarper,
    TemperatureLogitsWarper,
    TopKLogitsWarper,
    TopPLogitsWarper,
)

from octopus_check.core.data.requests import Cell, Sampling
from octopus_check.engine import Engine
from octopus_check.engine.decoding.sampler import draw
from tests.support import reference
from tests.support.decoding import generate

pytestmark = pytest.mark.slow

DRAWS = 1000


def their_distribution(logits, sampling):
    warpers = [TemperatureLogitsWarper(sampling.temperature)]
    warpers += [TopKLogitsWarper(sampling.top_k)] if sampling.top_k else []
    warpers += [TopPLogitsWarper(sampling.top_p)] if sampling.top_p < 1 else []
    warpers += [MinPLogitsWarper(sampling.min_p)] if sampling.min_p else []
    for warper in warpers:
        logits = warper(None, logits)
    return logits.softmax(-1)[0]


def assert_same_distribution(logits, sampling):
    """An even grid of uniforms reads the sampler's distribution off exactly, to one part in DRAWS."""
    tokens, finite = draw(logits.expand(DRAWS, -1), (torch.arange(DRAWS) + 0.5) / DRAWS, sampling)
    ours, theirs = tokens.bincount(minlength=logits.shape[1]) / DRAWS, their_distribution(logits.float(), sampling)
    assert finite.all()
    assert (ours - theirs).abs().max() <= 1.01 / DRAWS
    assert not ours[theirs == 0].any()


@pytest.mark.parametrize("vocabulary", [100, 17_001])
@pytest.mark.parametrize(
    "settings",
    [
        {"temperature": 0.9, "top_k": 20, "top_p": 0.95},
        {"temperature": 1.5, "top_k": 50, "top_p": 0.6},
        {"temperature": 0.7, "top_p": 0.9},
        {"temperature": 1.0},
        {"temperature": 0.01, "top_k": 50, "top_p": 0.95},
        {"temperature": 1.2, "top_k": 3},
        {"temperature": 1.2, "top_k": 100_000, "min_p": 0.05},
    ],
    ids=str,
)
def test_the_distribution_equals_transformers(settings, vocabulary):
    logits = 3 * torch.randn(1, vocabulary, generator=torch.Generator().manual_seed(vocabulary))
    logits[0, -1] = logits.max() - 0.1  # in the part of the vocabulary that fills no whole block
    assert_same_distribution(logits, Sampling(1, **settings))


def test_tokens_tied_with_the_kth_all_stay():
    logits = torch.tensor([[3.0, 2, 2, 2, 1, 0] + [-5] * 40], dtype=torch.bfloat16)
    assert_same_distribution(logits, Sampling(1, top_k=2))


def test_the_ends_of_the_unit_interval_draw_possible_tokens():
    logits = torch.tensor([[-torch.inf, 1.0, 2.0, -torch.inf]]).expand(2, -1)
    assert set(draw(logits, torch.tensor([0.0, 1 - 2**-24]), Sampling(1))[0].tolist()) == {1, 2}


@pytest.mark.parametrize("bad", [torch.nan, torch.inf])
@pytest.mark.parametrize("settings", [{"temperature": 0}, {"top_k": 5, "top_p": 0.9}, {"top_p": 0.9}], ids=str)
def test_non_finite_logits_are_flagged_for_their_row_alone(bad, settings):
    logits = torch.randn(2, 9000)
    logits[1, 4321] = bad
    assert draw(logits, torch.full((2,), 0.5), Sampling(1, **settings))[1].tolist() == [True, False]


def test_the_repetition_penalty_equals_transformers(runtime, tiny):
    prompt, network = (1, 9, 10, 11), reference.load(tiny / "model")
    expected = reference.greedy(network, prompt, 30, {}, repetition_penalty=1.6)[0]
    assert expected != reference.greedy(network, prompt, 30, {})[0]
    cell = Cell(
        runtime.sources.model(tiny / "model"), prompt, (), Sampling(30, 0, repetition_penalty=1.6, stop=(2, 3)), 0
    )
    assert generate(Engine("cpu"), [cell])[cell.key, 0].tokens == expected


def test_sampled_first_tokens_follow_the_models_distribution(runtime, tiny):
    from scipy.stats import chisquare

    prompt, sampling = (1, 9, 10, 11), Sampling(1, 0.9, 8, 0.95)
    cell = Cell(runtime.sources.model(tiny / "model"), prompt, (), sampling, 0)
    drawn = torch.tensor([sample.tokens[0] for sample in generate(Engine("cpu"), [cell], 3000).values()])
    theirs = their_distribution(reference.greedy(reference.load(tiny / "model"), prompt, 1, {})[1], sampling).double()
    counts = drawn.bincount(minlength=len(theirs))
    assert counts[theirs == 0].sum() == 0
    assert chisquare(counts[theirs > 0], 3000 * theirs[theirs > 0] / theirs.sum()).pvalue > 0.001
