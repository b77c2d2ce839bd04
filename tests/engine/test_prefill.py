"""However cells are grouped for their passes, each gets the logits, measures, keys and values that it gets alone."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from octopus_check import Options
from octopus_check.backend.runtime import Runtime
from octopus_check.core.data.hook_points import HookPoint
from octopus_check.core.data.requests import Edit
from octopus_check.engine import Engine
from octopus_check.engine.decoding.runners import DuplicateRows, FastRunner, PlainRunner
from octopus_check.engine.model.steering import Steering
from tests.support import tiny_models
from tests.support.decoding import assert_parity, vector

pytestmark = pytest.mark.slow
BOS = 1
PROMPTS = st.lists(st.lists(st.sampled_from([BOS, 5, 6]), min_size=1, max_size=7).map(tuple), min_size=1, max_size=4)


def adding(hook, positions="all"):
    return (Edit(hook, positions=positions, vectors=vector(tiny_models.WIDTH, 4)),)


@pytest.fixture(scope="module")
def rig(tiny, tmp_path_factory):
    sources = Runtime(Options(cache=tmp_path_factory.mktemp("cache"))).sources
    engine, source = Engine("cpu", "fast"), sources.model(tiny / "model")
    clamp = Edit(HookPoint(1), "clamp", levels=(9.0,), features=(3,), sae=sources.sae(tiny / "sae"), sae_weights="w")
    conditions = [
        (),
        adding(HookPoint(1)),
        adding(HookPoint(0), "prompt"),
        adding(HookPoint(1), "completion"),
        adding(HookPoint(1, "mlp_out")),
        (clamp,),
        adding(HookPoint(-1, "embed")),
    ]
    return engine, engine.model(source), Engine("cpu", "plain").model(source), conditions


@torch.inference_mode()
def two_steps(runner, prompts, condition):
    logits, measures = runner.prefill(prompts, condition, [1] * len(prompts))
    runner.reserve()
    positions = torch.tensor([[len(prompt)] for prompt in prompts])
    with runner.steering.applied(condition):
        return logits, measures, runner.step(torch.full_like(positions, 7), positions, DuplicateRows())


@given(PROMPTS, st.sets(st.integers(0, 6), min_size=1, max_size=4), st.sampled_from([1, 12, 1024]), st.data())
def test_cells_read_together_equal_cells_read_alone(rig, prompts, chosen, budget, data):
    engine, fast, plain, conditions = rig
    conditions = [conditions[index] for index in sorted(chosen)]
    grid = [(prompt, row) for prompt in prompts for row in range(len(conditions))]
    cells = data.draw(st.permutations(grid))[data.draw(st.integers(0, 1)) * (len(grid) > 1) :]
    texts, condition = [prompt for prompt, _ in cells], torch.tensor([row for _, row in cells])
    runner = FastRunner(fast, Steering(fast, conditions, engine.sae), 4, 1)
    runner.prefill_tokens = budget
    together = two_steps(runner, texts, condition)
    for index, text in enumerate(texts):
        alone = two_steps(PlainRunner(plain, Steering(plain, conditions, engine.sae)), [text], condition[index, None])
        for found, expected in zip(together, alone, strict=True):
            torch.testing.assert_close(found[index], expected[0], atol=5e-4, rtol=1e-4)


def test_a_chat_templates_opening_is_read_once_for_each_condition_and_early_blocks_once_in_all(rig):
    engine, model, _, conditions = rig
    prompts, shapes = [(*range(10, 30), own, 7) for own in range(40, 45)], []

    def note(_block, inputs):
        shapes.append(tuple(inputs[0].shape[:2]))

    runner = FastRunner(model, Steering(model, conditions[:3:2], engine.sae), 4, 1)
    with model.blocks[0].register_forward_pre_hook(note), model.blocks[1].register_forward_pre_hook(note):
        runner.prefill(prompts * 2, torch.tensor([0] * 5 + [1] * 5), [1] * 10)
    assert shapes == [(1, 20 + 5 * 2), (2, 20 + 5 * 2)]


@pytest.mark.parametrize("architecture", ["gemma3_text", "mistral", "phi3"])
def test_a_tree_may_be_longer_than_the_sliding_window(architecture, runtime, tmp_path, logits_by_stream):
    source = runtime.sources.model(tiny_models.save_model(tmp_path, architecture, sliding_window=32))
    prompts = [(BOS, *range(first, first + 7)) for first in range(10, 20)]
    assert runtime.engine.model(source).attends_plainly(8 + 4)
    assert_parity(runtime, source, prompts, 1, 6, logits_by_stream, paths=("fast",), new_tokens=4)
