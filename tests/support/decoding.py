"""Decoding by the engine, and its parity with the reference."""

from functools import cache, partial

import numpy as np
import torch

from octopus_check.core.data.hook_points import HookPoint
from octopus_check.core.data.passages import Passage, Probe
from octopus_check.core.data.requests import Cell, Edit, Generated, Request, Sampling
from octopus_check.engine import Engine
from tests.support import reference

# Uneven lengths, with the pad and stop tokens inside a prompt.
TINY_PROMPTS = [(1, 9, 0, 2, 11), (1, 20), tuple(range(1, 24)), tuple(range(5, 80))]
HOOK_PROMPTS = [(1, 9, 0, 2, 11), (1, 20, 21)]
NEW_TOKENS = 3
close = partial(torch.testing.assert_close, atol=5e-4, rtol=1e-4)


def vector(width, size, seed=0):
    direction = np.random.default_rng(seed).standard_normal((1, width))
    return (size * direction / np.linalg.norm(direction)).astype(np.float32)


def generate(engine, cells, samples=1):
    requests = [Request(cell, tuple(range(samples))) for cell in cells]
    finished = [each for tick in engine.generate(cells[0].model, requests) for each in tick.finished]
    assert all(isinstance(each, Generated) for each in finished), finished
    assert len(finished) == len(cells) * samples
    return {(each.cell, each.index): each for each in finished}


def assert_parity(
    runtime, source, prompts, layer, size, seen, paths=("fast", "plain"), new_tokens=10, device="cpu", atol=5e-4
):
    facts, network = runtime.backend.facts(source), reference.load(source.folder)
    sampling = Sampling(new_tokens, temperature=0, stop=tuple(facts.stop))
    vectors = [None, vector(facts.width, size), vector(facts.width, -size, seed=1)]
    cases = [(prompt, added) for prompt in prompts for added in vectors]
    cells = [
        Cell(source, p, () if added is None else (Edit(HookPoint(layer), vectors=added),), sampling, 0)
        for p, added in cases
    ]
    expected = [
        reference.greedy(network, prompt, new_tokens, {} if added is None else {layer: torch.tensor(added).add})
        for prompt, added in cases
    ]
    assert not torch.allclose(expected[0][1][0], expected[1][1][0], atol=1e-2), "the steering must matter"
    for engine in (Engine(device, path) for path in paths):
        for chosen in (range(len(cells)), [0], [1]):  # batched, and alone
            seen.clear()
            found = generate(engine, [cells[index] for index in chosen], samples=2)
            for index in chosen:
                assert found[cells[index].key, 1].tokens == expected[index][0]
                if device == "cpu":
                    logits = torch.stack(seen[float(cells[index].uniforms(1)[0])])
                    torch.testing.assert_close(logits, expected[index][1], atol=atol, rtol=1e-4)


def tokens_of(samples):
    return {key: sample.tokens for key, sample in samples.items()}


def assert_steers_as(plainly, edits, source, seen, engines):
    """`plainly` gives a context for each of `edits`, in which the reference network is steered alike."""
    network, sampling = reference.load(source.folder), Sampling(NEW_TOKENS, temperature=0)

    @cache
    def expected(number, text):
        with plainly[number](network), torch.no_grad():
            return network(torch.tensor([text])).logits[0, -NEW_TOKENS:]

    for engine, prompts in engines:
        cases = [(number, prompt) for number in range(len(edits)) for prompt in prompts]
        cells = [Cell(source, prompt, edits[number], sampling, 0) for number, prompt in cases]
        seen.clear()
        samples = generate(engine, cells)
        texts = [cell.prompt + samples[cell.key, 0].tokens for cell in cells]
        for (number, _), cell, text in zip(cases, cells, texts, strict=True):
            close(torch.stack(seen[float(cell.uniforms(0)[0])]), expected(number, text[:-1]))
    firsts = [expected(number, text[:-1])[0] for (number, _), text in zip(cases, texts, strict=True)]
    assert len({round(float(logits.sum()), 3) for logits in firsts}) > len(firsts) / 2, "the steering must matter"
    passages = [
        Passage(source, text, len(c.prompt), len(c.prompt), c.edits) for c, text in zip(cells, texts, strict=True)
    ]
    for index, found in engine.read(source, passages, Probe("log_probability")):
        predicted = expected(cases[index][0], texts[index][:-1]).log_softmax(-1)
        close(torch.tensor(found), predicted[range(NEW_TOKENS), texts[index][-NEW_TOKENS:]])
