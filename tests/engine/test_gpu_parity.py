"""Every engine path against `generate`, at a real model's size on a GPU, and at a tiny one elsewhere."""

import copy
import gc
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pytest
import torch
from sae_lens import StandardSAE, StandardSAEConfig
from sae_lens.saes.sae import SAEMetadata

from benchmarks.engine import random_models
from benchmarks.engine.random_models import DEVICE, FULL_SIZE, SHAPES
from octopus_check.core.data.hook_points import HookPoint
from octopus_check.core.data.models import SaeSource
from octopus_check.core.data.passages import Passage, Probe
from octopus_check.core.data.requests import Cell, Donors, Edit, EditedPart, Exchange, Generated, Request, Sampling
from octopus_check.engine.decoding import paths
from octopus_check.engine.decoding.batch import Batch
from octopus_check.engine.decoding.decoder import Decoder
from octopus_check.engine.decoding.paths import relative_error, runner_for
from octopus_check.engine.model.layouts import head_width
from octopus_check.engine.reading.probes import ProbeReader
from octopus_check.engine.saes.sae import Sae
from tests.support import reference
from tests.support.reading import mean_nll, read_completions
from tests.support.tiny_coders import plain_hook

pytestmark = pytest.mark.slow

PATHS = ("plain", "fast", "graphs")
NEW_TOKENS = 20  # more than one stretch of replays
PROMPTS = [tuple(range(10, 15)), tuple(range(100, 190))]
CLAMPED = [3, 9]
RIGS = [(shape, dtype) for shape in SHAPES for dtype in ("float32", "bfloat16")]


@dataclass
class Rig:
    exact: Any  # transformers' model in float32
    stock: Any  # the same in the dtype under test
    model: Any
    sae: Sae
    layer: int
    edits: dict  # for each mode: the engine's edits, and the same as a plain hook


def save_sae(folder, width, layer):
    torch.manual_seed(0)
    metadata = SAEMetadata(hook_name=f"blocks.{layer}.hook_resid_post")
    sae = StandardSAE(StandardSAEConfig(d_in=width, d_sae=256, metadata=metadata))
    torch.nn.init.normal_(sae.W_enc, std=width**-0.5)
    torch.nn.init.normal_(sae.W_dec, std=width**-0.5)
    sae.save_model(folder)
    return SaeSource(str(folder), None, "")


def interventions(exact, layer, source, sae):
    """Each is about as large as the residual, so that leaving it out would show."""
    size, width = float(reference.residual(exact, PROMPTS[1], layer).norm(dim=-1).median()), exact.config.hidden_size
    basis = np.linalg.qr(np.random.default_rng(0).standard_normal((width, width // 2)))[0].T.astype(np.float32)
    added, span = torch.tensor(size * basis[:1], device=DEVICE), torch.tensor(basis, device=DEVICE)
    network = sae.network.to(DEVICE)

    @reference.but_first
    def clamp(states):
        active = network.encode(states)
        error = states - network.decode(active)
        active[..., CLAMPED] = size
        return network.decode(active) + error

    @reference.but_first
    def ablate(states):
        return states - states @ span.T @ span

    donor = reference.residual(exact, PROMPTS[1], layer).reshape(-1, width)[1:].mean(0)

    @reference.but_first
    def mean(states):
        return states + (donor - states) @ span.T @ span

    taking = {"part": EditedPart(), "donors": Donors((PROMPTS[1],)).as_pooled}
    return {
        "none": ((), lambda states: states),
        "mean": ((Edit(HookPoint(layer), "mean", vectors=basis, levels=(1.0,), **taking),), mean),
        "add": ((Edit(HookPoint(layer), vectors=size * basis[:1]),), added.add),
        "ablate": ((Edit(HookPoint(layer), "ablate", vectors=basis, levels=(1.0,)),), ablate),
        "clamp": (
            (Edit(HookPoint(layer), "clamp", levels=(size, size), features=tuple(CLAMPED), sae=source),),
            reference.but_first(clamp),
        ),
    }


@pytest.fixture(scope="module", params=RIGS, ids="-".join)
def rig(request, tmp_path_factory):
    shape, dtype = request.param
    if not random_models.fits(shape, 4 if dtype == "float32" else 6):
        pytest.skip(f"{shape} is too large for this GPU")
    folder, exact = tmp_path_factory.mktemp("rig"), random_models.random_network(shape, "float32")
    stock = exact if dtype == "float32" else random_models.random_network(shape, dtype)
    layer = exact.config.num_hidden_layers // 2
    source = save_sae(folder / "sae", exact.config.hidden_size, layer)
    sae, model = Sae(source), random_models.engine_model(stock if FULL_SIZE else copy.deepcopy(stock), folder)
    made = Rig(exact, stock, model, sae, layer, interventions(exact, layer, source, sae))
    del exact, stock, model
    yield made
    vars(made).clear()
    gc.collect()


def hook_of(rig, mode):
    return {rig.layer: lambda states: rig.edits[mode][1](states.float()).to(states.dtype)}


def error_of(rig, logits, text, mode):
    """Against the float32 model's logits after the same tokens."""
    with reference.hooked(rig.exact, hook_of(rig, mode)):
        expected = rig.exact(torch.tensor([text], device=DEVICE), logits_to_keep=1).logits[0, 0]
    return float(relative_error(logits, expected))


@pytest.fixture(scope="module")
def by_generate(rig):
    """For each mode and prompt: `generate`'s tokens, and the error of its last logits."""
    found = {}
    for mode in rig.edits:
        for prompt in PROMPTS:
            tokens, logits = reference.greedy(rig.stock, prompt, NEW_TOKENS, hook_of(rig, mode))
            found[mode, prompt] = tokens, error_of(rig, logits[-1], prompt + tokens[:-1], mode)
    return found


def decode(rig, requests, path):
    decoder = Decoder(rig.model, requests, lambda _: rig.sae, path)
    assert decoder.path == path
    return decoder


def samples_of(decoder):
    finished = [each for tick in decoder.run() for each in tick.finished]
    assert all(isinstance(each, Generated) for each in finished), finished
    return {(each.cell, each.index): each.tokens for each in finished}


@pytest.mark.parametrize("path", PATHS)
def test_each_mode_equals_generate(path, rig, by_generate, monkeypatch):
    last_logits, advance = {}, Batch.advance

    def watched(batch):
        logits = advance(batch)
        last_logits.update({cell.key: own.clone() for (cell, _), own in zip(batch.samples, logits, strict=True)})
        return logits

    greedy = Sampling(NEW_TOKENS, temperature=0)
    cells = {
        (mode, prompt): Cell(rig.model.source, prompt, rig.edits[mode][0], greedy, 0) for mode, prompt in by_generate
    }
    decoder = decode(rig, [Request(cell, (0,)) for cell in cells.values()], path)
    monkeypatch.setattr(Batch, "advance", watched)
    samples = samples_of(decoder)
    rounding = max(error for _, error in by_generate.values())
    errors = []
    for (mode, prompt), cell in cells.items():
        text = prompt + samples[cell.key, 0][:-1]
        errors.append(error_of(rig, last_logits[cell.key], text, mode))
        if mode != "none":
            assert error_of(rig, last_logits[cell.key], text, "none") > 5 * errors[-1], "the steering must matter"
        if rig.model.dtype == torch.float32:  # in 16 bits, near ties go either way
            assert samples[cell.key, 0] == by_generate[mode, prompt][0]
    print(f"logit error {max(errors):.2g}, and generate's {rounding:.2g}")
    assert max(errors) < max(1.5 * rounding, 1e-4)


@pytest.mark.parametrize("path", PATHS[1:])
def test_a_sound_path_passes_its_trial_with_room_to_spare(path, rig):
    errors = paths.errors(rig.model, partial(runner_for, path), PROMPTS)
    print("trial errors", errors)
    assert paths.fault(rig.model, {place: 2 * error for place, error in errors.items()}) is None


def test_a_scan_of_heads_equals_plain_hooks(rig):
    prompt, source, width = PROMPTS[1], (*PROMPTS[1][:3], *range(300, 387)), head_width(rig.exact.config)
    hook, errors = HookPoint(rig.layer, "z"), {"engine": [], "stock": []}
    cases = [
        (heads, tokens) for heads in ((0,), (1, 2)) for tokens in ((len(prompt) - 1,), tuple(range(1, len(prompt))))
    ]
    edits = [
        Edit(
            hook,
            "patch",
            "prompt",
            levels=(1.0,),
            tokens=tokens,
            part=EditedPart(heads, width),
            donors=Donors((source,)),
        )
        for heads, tokens in cases
    ]
    passages = [Passage(rig.model.source, (*prompt, 7), len(prompt), len(prompt), (edit,)) for edit in edits]
    found = dict(ProbeReader(rig.model, passages, Probe("log_probability"), None).read())

    @torch.no_grad()
    def plainly(network, heads, tokens):
        seen, columns = [], slice(heads[0] * width, (heads[-1] + 1) * width)

        def patch(states):
            seen.append(states.clone())
            states[0, tokens, columns] = seen[0][0, tokens, columns]
            return states

        with plain_hook(network, hook, patch):
            logits = [
                network(torch.tensor([text], device=DEVICE), logits_to_keep=1).logits for text in (source, prompt)
            ]
        return float(logits[1][0, 0].float().log_softmax(-1)[7])

    for index, (heads, tokens) in enumerate(cases):
        expected = plainly(rig.exact, heads, list(tokens))
        errors["engine"].append(abs(found[index][0] - expected))
        errors["stock"].append(abs(plainly(rig.stock, heads, list(tokens)) - expected))
    assert len({float(values[0]) for values in found.values()}) > 1
    assert max(errors["engine"]) < max(3 * max(errors["stock"]), 1e-3)


def test_read_sweeps_equal_a_plain_hook(rig):
    texts = [prompt + answer for prompt in PROMPTS for answer in ((7,), (8, 9, 10))]
    cases = [(mode, text) for mode in rig.edits for text in texts]
    passages = [Passage(rig.model.source, text, len(text), 1, rig.edits[mode][0]) for mode, text in cases]
    found = dict(ProbeReader(rig.model, passages, Probe("log_probability"), lambda _: rig.sae).read())

    def plain(network, mode, text):
        with reference.hooked(network, hook_of(rig, mode)), torch.no_grad():
            logits = network(torch.tensor([text], device=DEVICE)).logits[0, :-1].float()
        return logits.log_softmax(-1)[range(len(text) - 1), text[1:]].cpu().numpy()

    exact = np.concatenate([plain(rig.exact, *case) for case in cases])
    rounding = np.abs(np.concatenate([plain(rig.stock, *case) for case in cases]) - exact).mean()
    error = np.abs(np.concatenate([found[index] for index in range(len(cases))]) - exact).mean()
    print(f"log-probability error {error:.2g}, and transformers' {rounding:.2g}")
    assert error < max(1.5 * rounding, 1e-4)


def test_reading_equals_one_text_at_a_time(rig):
    exchanges = [Exchange(prompt, tuple(range(7, 7 + length))) for prompt in PROMPTS for length in (9, 10, 40)]
    losses = mean_nll(rig.model, exchanges)
    sums = read_completions(
        rig.model, exchanges, Probe("activation_sum", rig.sae.hook, SaeSource("rig", None, "")), rig.sae
    )
    tolerance = 1e-4 if rig.model.dtype == torch.float32 else 0.05
    for index, each in enumerate(exchanges):
        labels = torch.tensor([(-100,) * len(each.prompt) + each.completion], device=DEVICE)
        text = each.prompt + each.completion
        loss = rig.exact(torch.tensor([text], device=DEVICE), labels=labels).loss.item()
        assert losses[index] == pytest.approx(loss, abs=tolerance)
        states = reference.residual(rig.exact, text, rig.layer)[len(each.prompt) :]
        expected = rig.sae.network.encode(states).mean(0)
        assert relative_error(torch.tensor(sums[index][:-1] / sums[index][-1], device=DEVICE), expected) < tolerance


# In 16 bits, the size of a batch changes too many draws to compare them.
@pytest.mark.parametrize("rig", RIGS[:1], ids="-".join, indirect=True)
@pytest.mark.parametrize("path", PATHS)
def test_exhausted_memory_shrinks_the_batch_and_loses_no_sample(path, rig):
    sampling = Sampling(NEW_TOKENS, top_k=2, stop=tuple(range(rig.model.config.vocab_size // 20)))
    cells = [Cell(rig.model.source, prompt, rig.edits["add"][0], sampling, 0) for prompt in PROMPTS]
    requests = [Request(cell, tuple(range(96))) for cell in cells]
    expected, decoder = samples_of(decode(rig, requests, path)), decode(rig, requests, path)
    assert len(set(map(len, expected.values()))) > 3, "rows must leave at different times"

    def refuse_wide_batches(_module, inputs):
        if len(inputs[0]) > 8:
            torch.empty(2**50)

    if FULL_SIZE:  # another program takes the memory, after the batch was sized
        torch.cuda.empty_cache()
        ballast = torch.empty(torch.cuda.mem_get_info(DEVICE)[0] - 2**29, dtype=torch.uint8, device=DEVICE)
        found = samples_of(decoder)
        del ballast
    else:
        with rig.model.network.get_input_embeddings().register_forward_pre_hook(refuse_wide_batches):
            found = samples_of(decoder)
    assert decoder.most_rows <= 96
    assert found.keys() == expected.keys()
    # Products of another size round in another order, which can tip a draw that lies on the edge.
    assert sum(found[key] != expected[key] for key in expected) <= 1
