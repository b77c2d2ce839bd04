"""Which SAEs may encode: `python -m benchmarks.reconstruction [RECORDING.json]`.

Each SAE is tried at its own block, and as if its files named each other block. With a recording, small TopK SAEs are
also trained on its completions, for other models and blocks.
"""

import json
import math
import sys
import tempfile
from pathlib import Path

import torch
from sae_lens import TopKSAE, TopKSAEConfig
from sae_lens.saes.sae import SAEMetadata

from benchmarks.common import SAE, SMOLLM, evenly, row
from octopus_check import Options
from octopus_check.backend.passages import RECONSTRUCTION_TEXTS
from octopus_check.backend.reconstruction import fault, nearby_layers
from octopus_check.backend.runtime import Runtime
from octopus_check.datatypes.hook_points import HookPoint
from octopus_check.datatypes.models import PromptFormat
from octopus_check.datatypes.reconstruction import Reconstruction
from octopus_check.engine import reading

BASE, GPT2, PYTHIA = "HuggingFaceTB/SmolLM2-135M", "openai-community/gpt2", "EleutherAI/pythia-70m-deduped"
TRAINED = [(BASE, 3, SMOLLM), (BASE, 12, SMOLLM), (BASE, 24, SMOLLM), (GPT2, 6, GPT2), (PYTHIA, 2, PYTHIA)]
TEXTS, TOKENS, STEPS, BATCH = 300, 64, 500, 384


def sequences(runtime, model, texts):
    return [runtime.backend.prompt_tokens(model, (("user", text),), PromptFormat(chat=False)) for text in texts]


def states_of(runtime, name, layer, texts):
    model = runtime.sources.model(name)
    cut = [tokens[:TOKENS] for tokens in sequences(runtime, model, texts)]
    states = torch.cat([own[1:] for _, own in reading.residuals(runtime.engine.model(model), cut, HookPoint(layer))])
    return states[states.norm(dim=-1) <= reading.OUTSIZED * runtime.backend.residual_norm(model, HookPoint(layer))]


def untrained(layer, states, features, active, gain):
    """Random unit directions, with the encoder tied to them and the data's mean: the best start that is in use."""
    metadata = SAEMetadata(hook_name=f"blocks.{layer}.hook_resid_post")
    sae = TopKSAE(TopKSAEConfig(d_in=states.shape[1], d_sae=features, k=active, metadata=metadata))
    sae.W_dec.data = torch.nn.functional.normalize(torch.randn(features, states.shape[1]))
    sae.W_enc.data, sae.b_dec.data = (gain * sae.W_dec.data.T).contiguous(), states.mean(0)
    return sae


def trained(layer, states):
    spread = states.var(0).mean().sqrt()
    sae = untrained(layer, states / spread, 1024, 32, 0.3)
    optimiser = torch.optim.Adam(sae.parameters(), 2e-3)
    for _ in range(STEPS):
        batch = states[torch.randint(len(states), (BATCH,))] / spread
        optimiser.zero_grad()
        (sae(batch) - batch).square().mean().backward()
        optimiser.step()
    sae.b_enc.data *= spread
    sae.b_dec.data *= spread
    return sae


def report(runtime, label, folder, name):
    model, sae = runtime.sources.model(name), runtime.sources.sae(Path(folder))
    count, own = runtime.backend.facts(model).layers, runtime.backend.reconstruction(model, sae)
    profile = runtime.engine.reconstruction(
        model, sae, sequences(runtime, model, RECONSTRUCTION_TEXTS), range(-1, count)
    )
    shares = dict(profile.elsewhere) | {own.layer: own.explained}

    def accepted(layer):  # without the test by shuffling, which could only refuse more
        near = [(other, shares[other]) for other in nearby_layers(layer, count) if other != layer]
        return not fault(Reconstruction(layer, shares[layer], -math.inf, near))

    best = max(share for _, share in profile.elsewhere)
    wrong = [layer for layer in range(count) if layer != own.layer and accepted(layer)] if not fault(own) else []
    figures = (f"{share:.0%}" for share in (own.explained, own.shuffled, best))
    row(label, Path(name).name, *figures, "no" if fault(own) else "yes", f"{wrong} of {count - 1}")


def main(scratch):
    torch.manual_seed(0)
    runtime = Runtime(Options(device="cpu", cache=scratch))
    row("SAE", "model", "explained", "shuffled", "best other block", "accepted", "other blocks accepted")
    report(runtime, "bundled", SAE, BASE)
    report(runtime, "bundled", SAE, SMOLLM)
    states = states_of(runtime, SMOLLM, 18, RECONSTRUCTION_TEXTS)
    for features, active, gain in ((2048, 24, 1.0), (16384, 128, 0.3)):
        untrained(18, states, features, active, gain).save_model(folder := scratch / f"random{features}")
        report(runtime, f"random, {active} of {features}", folder, SMOLLM)
    for recording in sys.argv[1:2]:
        texts = [each["completion"] for each in evenly(json.loads(Path(recording).read_text("utf-8")), TEXTS)]
        for number, (source, layer, target) in enumerate(TRAINED):
            trained(layer, states_of(runtime, source, layer, texts)).save_model(folder := scratch / f"trained{number}")
            report(runtime, f"{Path(source).name}, block {layer}", folder, target)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
