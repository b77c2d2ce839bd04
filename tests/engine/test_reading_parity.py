"""What the engine reads equals a plain hook's and sae-lens's values, in a batch and alone."""

from typing import get_args

import numpy as np
import pytest
import torch

from octopus_check import ClaimError
from octopus_check.core.data.hook_points import HookPoint
from octopus_check.core.data.passages import Passage, Probe, ProbeKind
from octopus_check.core.data.requests import Edit
from octopus_check.engine.model import passes
from octopus_check.engine.reading import probes
from tests.support import reference, tiny_models
from tests.support.decoding import vector
from tests.support.reading import (
    EXCHANGES,
    assert_reading_parity,
    clamp_edit,
    edit_sets,
    passages_of,
    plain_changes,
    predictions,
    read,
)
from tests.support.studies import SMOLLM, SMOLLM_SAE


def plain_log_probabilities(network, passage, sae=None):
    steered = predictions(network, passage, plain_changes(passage, sae))
    return steered[range(len(steered)), passage.tokens[passage.start :]]


@pytest.mark.parametrize("architecture", tiny_models.ARCHITECTURES)
def test_tiny_architectures(architecture, runtime, tiny, tmp_path):
    source = runtime.sources.model(tiny_models.save_model(tmp_path, architecture))
    clamped, sae = clamp_edit(runtime, tiny / "sae", 1, 3, 9.0)
    assert_reading_parity(runtime.engine, source, [*edit_sets(tiny_models.WIDTH, 1, 4), (clamped,)], 2e-4, sae)


@pytest.mark.parametrize(
    ("name", "width", "length", "tolerance"),
    # Pythia's logits are near 1,000, where float32 has a step of 0.0001.
    [("openai-community/gpt2", 768, 40, 1e-3), ("EleutherAI/pythia-70m-deduped", 512, 10, 1e-2)],
)
def test_real_models(name, width, length, tolerance, runtime):
    assert_reading_parity(runtime.engine, runtime.sources.model(name), edit_sets(width, 3, length), tolerance)


def test_smollm_and_its_sae(runtime):
    source, (clamped, sae) = runtime.sources.model(SMOLLM), clamp_edit(runtime, SMOLLM_SAE, 18, 32, 150.0)
    edits = [*edit_sets(576, 18, 100)[::2], (clamped,)]
    network = assert_reading_parity(runtime.engine, source, edits, 2e-3, sae)
    # On TEXTS, which are special tokens here, transformers' own float32 residual is up to 0.04 from float64's.
    sentences = ["Whales live in the deep ocean.", "Whales live on krill.", "Fry the onions in olive oil."]
    texts = [runtime.engine.tokenizer(source).completion(each) for each in sentences]
    passages = [Passage(source, text, 2, 2, own) for own in [(), edit_sets(576, 18, 100)[-1]] for text in texts]
    found = read(runtime.engine, passages, Probe("activation", HookPoint(18), clamped.sae, tuple(range(2048))))
    for passage, values in zip(passages, found, strict=True):
        with reference.hooked(network, plain_changes(passage)):
            states = reference.residual(network, passage.tokens, 18)[passage.start :]
        np.testing.assert_allclose(values[:, :-1], sae.encode(states).detach(), rtol=1e-4, atol=2e-3)
        assert values[:, :-1].any()


def test_geometry_and_mean_states(runtime, tiny):
    source, readings = runtime.sources.model(tiny / "model"), runtime.backend.readings
    edit = edit_sets(tiny_models.WIDTH, 1, 4)[2][0]
    passage = Passage(source, (1, 5, 6, 7, 8), 3, 1, (edit,))
    before = reference.residual(reference.load(source.folder), passage.tokens, 1)[1:]
    after = before + torch.tensor([0, 0, 1, 1])[:, None] * torch.tensor(edit.vectors)
    expected = torch.stack([after.norm(dim=-1) / before.norm(dim=-1), torch.cosine_similarity(after, before)], 1)
    np.testing.assert_allclose(readings.geometry([passage])[0], expected, atol=1e-5)
    np.testing.assert_allclose(readings.mean_state([passage], HookPoint(1))[0], after.mean(0), atol=1e-5)


def test_lower_blocks_run_once_and_the_head_only_where_it_is_read(runtime, tiny):
    source = runtime.sources.model(tiny / "model")
    model, edits = runtime.engine.model(source), [(Edit(HookPoint(1), vectors=vector(32, 4, n)),) for n in range(6)]
    passages = [Passage(source, (1, 5, 6, 7, answer), 4, 4, own) for own in [(), *edits] for answer in (8, 9)]
    reading, ran, positions = runtime.engine.read(source, passages, Probe("log_probability")), [], []
    for index, block in enumerate(model.blocks):
        block.forward = lambda *given, index=index, run=block.forward, **more: ran.append(index) or run(*given, **more)
    model.logits = lambda states, run=model.logits: positions.append(states.shape[1]) or run(states)
    assert len(list(reading)) == 14
    assert (ran, positions) == ([0, 1] + [2] * 7, [1] * 7)


def test_values_are_cached_and_do_not_depend_on_the_batch(runtime, tiny, monkeypatch):
    source, readings = runtime.sources.model(tiny / "model"), runtime.backend.readings
    passages, probe = passages_of(source, edit_sets(tiny_models.WIDTH, 1, 4)), Probe("log_probability")
    together = read(runtime.engine, passages, probe)
    monkeypatch.setattr(passes, "MOST_TEXTS", 2)
    assert len(readings.missing(passages, probe)) == len(passages)
    found = readings.log_probabilities(passages)
    np.testing.assert_allclose(np.concatenate(found), np.concatenate(together), atol=1e-5)
    monkeypatch.setattr(runtime.engine, "read", None)
    assert readings.missing(passages, probe) == []
    assert np.array_equal(np.concatenate(readings.log_probabilities(passages)), np.concatenate(found))


@pytest.mark.parametrize(
    ("dtype", "length", "message"), [("bfloat16", 1e-6, "rounds it away"), ("float16", 1e6, "non-finite")]
)
def test_steering_that_the_dtype_cannot_hold_is_an_error(dtype, length, message, runtime, tiny):
    source = runtime.sources.model(tiny / "model", dtype=dtype)
    with pytest.raises(ClaimError, match=message):
        runtime.backend.readings.log_probabilities(passages_of(source, edit_sets(tiny_models.WIDTH, 1, length)[1:2]))


def test_every_kind_of_probe_has_a_method():
    assert set(probes.KINDS) == set(get_args(ProbeKind))


def test_surprisals_entropies_and_norms_equal_the_plain_models(runtime, tiny):
    source = runtime.sources.model(tiny / "model")
    network, passages = reference.load(source.folder), [Passage.of_completion(source, each) for each in EXCHANGES]
    surprisals = read(runtime.engine, passages, Probe("surprisal"))
    norms = read(runtime.engine, passages, Probe("norm", HookPoint(1)))
    for index, passage in enumerate(passages):
        predicted = predictions(network, passage, {})
        own = predicted[range(len(predicted)), passage.tokens[passage.start :]]
        expected = -torch.stack([own, (predicted.exp() * predicted).sum(-1)], 1)
        np.testing.assert_allclose(surprisals[index], expected, atol=2e-4)
        states = reference.residual(network, passage.tokens, 1)[passage.start :]
        np.testing.assert_allclose(norms[index], states.norm(dim=-1), rtol=1e-4)
