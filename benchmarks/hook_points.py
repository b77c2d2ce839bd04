"""Hook points inside blocks: `python -m benchmarks.hook_points speed` or `fit`.

speed: what steering at each place costs, as a ratio to steering a block's output.
fit: how much small SAEs and transcoders, trained here, explain at their own block and at others.
"""

import sys
import tempfile
import time
from pathlib import Path

import torch
from sae_lens import TopKSAE, TopKSAEConfig
from sae_lens.saes import transcoder
from sae_lens.saes.sae import SAEMetadata

from benchmarks.common import PROMPTS, SAE, SMOLLM, evenly, row, write
from benchmarks.reconstruction import PYTHIA, sequences
from octopus_check import Options, Session
from octopus_check.backend.reconstruction import fault
from octopus_check.backend.reference_text import reference_text
from octopus_check.backend.runtime import Runtime
from octopus_check.datatypes.hook_points import HookPoint
from octopus_check.engine import reading

PASSAGES, FEATURES, ACTIVE, STEPS, BATCH = 160, 512, 32, 300, 256
KINDS = {
    "SAE": (TopKSAE, TopKSAEConfig),
    "transcoder": (transcoder.TopKTranscoder, transcoder.TopKTranscoderConfig),
    "skip transcoder": (transcoder.TopKSkipTranscoder, transcoder.TopKSkipTranscoderConfig),
}
CODERS = [("SAE", "z", "z"), ("SAE", "mlp_out", "mlp_out"), *((kind, "mlp_in", "mlp_out") for kind in list(KINDS)[1:])]


def states_of(runtime, model, layer):
    """By place, without first positions and attention sinks."""
    texts = sequences(runtime, model, evenly(reference_text(), PASSAGES))
    hooks = [HookPoint(layer, place) for place in ("z", "mlp_in", "mlp_out")]
    with torch.no_grad():
        found = [states for _, states in reading.states_at(runtime.engine.model(model), texts, hooks)]
    states = {hook.place: torch.cat([own[hook][1:] for own in found]) for hook in hooks}
    norms = states["mlp_out"].norm(dim=-1)
    return {place: own[norms <= reading.OUTSIZED * norms.median()] for place, own in states.items()}


def trained(kind, layer, reads, writes, states, steps):
    """It is trained on standardised values, whose mean and scale are then folded into its weights."""
    inputs, outputs = states[reads], states[writes]
    names = {"hook_name": HookPoint(layer, reads).name, "hook_name_out": HookPoint(layer, writes).name}
    widths = {"d_in": inputs.shape[1]} | ({} if kind == "SAE" else {"d_out": outputs.shape[1]})
    network, config = KINDS[kind]
    coder = network(
        config(**widths, d_sae=FEATURES, k=ACTIVE, apply_b_dec_to_input=False, metadata=SAEMetadata(**names))
    )
    coder.W_dec.data = torch.nn.functional.normalize(torch.randn_like(coder.W_dec))
    coder.W_enc.data = 0.3 * coder.W_dec.data.T.contiguous()
    (in_mean, in_spread), (out_mean, out_spread) = ((x.mean(0), x.var(0).mean().sqrt()) for x in (inputs, outputs))
    optimiser = torch.optim.Adam(coder.parameters(), 2e-3)
    for rows in torch.randint(len(inputs), (steps, BATCH)):
        optimiser.zero_grad()
        error = coder((inputs[rows] - in_mean) / in_spread) - (outputs[rows] - out_mean) / out_spread
        error.square().mean().backward()
        optimiser.step()
    coder.requires_grad_(False)
    coder.W_enc /= in_spread
    coder.b_enc -= in_mean @ coder.W_enc
    coder.W_dec *= out_spread
    coder.b_dec.mul_(out_spread).add_(out_mean)
    if hasattr(coder, "W_skip"):
        coder.W_skip *= out_spread / in_spread
        coder.b_dec -= coder.W_skip @ in_mean
    return coder


def fit(scratch):
    torch.manual_seed(0)
    runtime = Runtime(Options(device="cpu", cache=scratch))
    row("model", "kind", "of", "explained", "shuffled", "best other block", "accepted")
    for name, layer in ((PYTHIA, 2), (SMOLLM, 4)):
        model = runtime.sources.model(name)
        states = states_of(runtime, model, layer)
        for kind, reads, writes, steps in [*((*each, STEPS) for each in CODERS), (*CODERS[2], 0)]:
            folder = Path(tempfile.mkdtemp(dir=scratch))
            trained(kind, layer, reads, writes, states, steps).save_model(folder)
            found = runtime.backend.reconstruction(model, runtime.sources.sae(folder))
            shares = found.explained, found.shuffled, max(share for _, share in found.elsewhere)
            label = f"{Path(name).name}, block {layer}", "untrained " * (not steps) + kind, f"`{writes}`"
            row(*label, *(f"{share:.0%}" for share in shares), "no" if fault(found) else "yes")


def speed(scratch):
    sampling = {"max_new_tokens": 16, "temperature": 1}
    write(scratch / "octopus.yaml", {"model": SMOLLM, "sae": SAE, "prompts": {"all": PROMPTS}, "sampling": sampling})
    added = {"random": 4, "layers": [18]}
    sweeps = {place: added | {"hook": place} for place in ("resid_post", "z", "resid_mid", "mlp_out")}
    sweeps |= {"mlp_out in every block": added | {"hook": "mlp_out", "layers": list(range(30))}}
    sweeps |= {"embed": {"random": 4, "hook": "embed"}}
    sweeps |= {"reconstruct": {"mode": "reconstruct", "coefficients": [0.25, 0.5, 0.75, 1]}}
    with Session(Options(device="cpu", cache=scratch / "cache")) as session:

        def seconds_a_token(seed, keys):
            started = time.process_time()
            found = session.sweep(scratch, **{"coefficients": [0.01]} | keys, prompts="all", samples=1, seed=seed)
            tokens = sum(len(sample.exchange.completion) for own in found.values() for sample in own)
            return (time.process_time() - started) / tokens

        # The least of two runs leaves out loading, and each hook point's one trial.
        costs = {name: min(seconds_a_token(seed, keys) for seed in (0, 1)) for name, keys in sweeps.items()}
    row("steering", "CPU time, against `resid_post`")
    for name, cost in costs.items():
        row(name, f"{cost / costs['resid_post']:.2f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        {"speed": speed, "fit": fit}[sys.argv[1]](Path(temporary))
