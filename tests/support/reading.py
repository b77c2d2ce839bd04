"""Reading by the engine, and its parity with the reference."""

import numpy as np
import pytest
import torch

from octopus_check.core.data.hook_points import HookPoint
from octopus_check.core.data.passages import Passage, Probe
from octopus_check.core.data.requests import Edit, Exchange
from octopus_check.engine.model import taps
from octopus_check.engine.reading.probes import ProbeReader
from tests.support import reference
from tests.support.decoding import TINY_PROMPTS, vector
from tests.support.reference import own_loss

LONG_COMPLETION = tuple(5 + (7 * at) % 80 for at in range(150))
# A repeat, texts that begin others, forks inside a prompt and inside a completion, and more than one part of queries.
EXCHANGES = [
    *(
        Exchange(prompt, completion)
        for prompt in TINY_PROMPTS
        for completion in ((9,), (9, 8, 7), (9, 8, 6, 5), LONG_COMPLETION)
    ),
    Exchange(TINY_PROMPTS[0], (9, 8, 7)),
    Exchange((*TINY_PROMPTS[0], 9), (8, 7)),
    Exchange((7,), (7,)),
]
# Each is (prompt, answer). They share beginnings, and one prompt goes on as another's answer does.
TEXTS = [((1, 5, 6), (7,)), ((1, 5, 6), (8, 9, 10)), ((1, 5, 6, 8), (9, 11)), ((1, 12), (13, 5)), ((9, 4, 4, 7), (6,))]


def read_completions(model, exchanges, probe, sae=None):
    passages = [Passage.of_completion(model.source, each) for each in exchanges]
    return dict(ProbeReader(model, passages, probe, lambda _: sae).read())


def mean_nll(model, exchanges):
    found = read_completions(model, exchanges, Probe("log_probability"))
    return {index: -float(values.mean()) for index, values in found.items()}


def assert_read_alike(model, network):
    losses = mean_nll(model, EXCHANGES)
    assert losses == pytest.approx({at: own_loss(network, each) for at, each in enumerate(EXCHANGES)}, abs=1e-4)
    texts = [each.prompt + each.completion for each in EXCHANGES]
    residuals = dict(taps.residuals(model, texts, HookPoint(1)))
    for at, text in enumerate(texts):
        torch.testing.assert_close(residuals[at], reference.residual(network, text, 1), atol=5e-4, rtol=1e-4)


def edit_sets(width, layer, length):
    added = Edit(HookPoint(layer), vectors=vector(width, length, 0))
    return [
        (),
        (added,),
        (Edit(HookPoint(layer), positions="completion", vectors=vector(width, length, 1)),),
        (Edit(HookPoint(layer + 1), positions="prompt", vectors=vector(width, length, 2)),),
        (Edit(HookPoint(layer - 1), "ablate", vectors=vector(width, 1, 3), levels=(1.0,)), added),
    ]


def plain_changes(passage, sae=None):
    def change(edit, states):
        later = torch.arange(states.shape[1], device=states.device) >= passage.prompt_length
        where = {"all": later | ~later, "prompt": ~later, "completion": later}[edit.positions]
        direction = torch.tensor(edit.vectors, device=states.device)
        if edit.mode == "clamp":
            held = sae.encode(states)
            held[..., list(edit.features)] = held.new_tensor(edit.levels)
            moved = sae.decode(held) - sae.decode(sae.encode(states))
        else:
            moved = direction if edit.mode == "add" else -edit.levels[0] * states @ direction.T @ direction
        where[0] &= edit.mode == "add"
        return (states + where[:, None] * moved).to(states.dtype)

    return {edit.hook.layer: lambda states, edit=edit: change(edit, states) for edit in passage.edits}


@torch.no_grad()
def predictions(network, passage, changes):
    with reference.hooked(network, changes):
        logits = network(torch.tensor([passage.tokens], device=network.device)).logits
    return logits[0, passage.start - 1 : -1].float().log_softmax(-1).cpu()


def passages_of(source, edits):
    return [
        Passage(source, prompt + answer, len(prompt), len(prompt), own) for own in edits for prompt, answer in TEXTS
    ]


def read(engine, passages, probe):
    found = dict(engine.read(passages[0].model, passages, probe))
    return [found[index] for index in range(len(passages))]


def assert_reading_parity(engine, source, edits, tolerance, sae=None):
    network, passages = reference.load(source.folder), passages_of(source, edits)
    together = read(engine, passages, Probe("log_probability"))
    divergences = read(engine, passages, Probe("divergence"))
    for index, passage in enumerate(passages):
        steered = predictions(network, passage, plain_changes(passage, sae))
        expected = steered[range(len(steered)), passage.tokens[passage.start :]]
        np.testing.assert_allclose(together[index], expected, atol=tolerance)
        if index % len(TEXTS) == 1:
            np.testing.assert_allclose(read(engine, [passage], Probe("log_probability"))[0], expected, atol=tolerance)
            unsteered = predictions(network, passage, {})
            expected = (unsteered.exp() * (unsteered - steered)).sum(-1)
            np.testing.assert_allclose(divergences[index], expected, atol=tolerance)
    assert len({round(float(values.sum()), 3) for values in together[1 :: len(TEXTS)]}) == len(edits)
    return network


def clamp_edit(runtime, folder, layer, feature, level):
    from sae_lens import SAE

    source = runtime.sources.sae(folder)
    edit = Edit(HookPoint(layer), "clamp", levels=(level,), features=(feature,), sae=source, sae_weights="weights")
    return edit, SAE.load_from_disk(folder)
