"""Generated tokens a second through `pytest`, against two uses of `generate`.

`python -m benchmarks.engine.generation [CASE...] [--claims-OPTION=VALUE...]`. The baselines are slow, so they run on
an even part of the sweep: `wide` on one left-padded batch of up to 144 rows, and the paper's loop on up to three cells.
"""

import sys
import tempfile
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM

from benchmarks.common import PROMPTS, SAE, SAMPLING, SMOLLM, evenly, row, run_pytest, timed, write
from octopus_check import Options, Session

WIDE_ROWS, LOOP_CELLS, LOOP_BATCH = 144, 3, 10
FILLER = "I have been reading about many subjects lately, and I would like a careful answer. "
SHORT = ["Name one fruit.", "Is ice cold? Say yes or no.", "What is 2 + 2?", "Say hello.", "Name a colour.", PROMPTS[3]]
FEATURE = {"sae": SAE, "features": [32], "coefficients": [-0.2, 0.2], "samples": 12}
DIRECTION = {"random": 1, "coefficients": [-0.2, 0.2]}
# The sweep, its prompts and its sampling.
CASES = {
    "paper": (FEATURE | {"coefficients": [-0.4, -0.2, 0, 0.2, 0.4]}, PROMPTS, {"max_new_tokens": 256}),
    "12-samples": (FEATURE | {"coefficients": [0.2]}, PROMPTS[3:4], {"max_new_tokens": 96}),
    "50-directions": (
        {"layer": 18, "random": 50, "coefficients": [0.4], "samples": 8},
        PROMPTS,
        {"max_new_tokens": 16},
    ),
    "long-prompts": (FEATURE, [FILLER * count + PROMPTS[3] for count in (0, 5, 18)], {"max_new_tokens": 32}),
    "early-eos": (FEATURE, SHORT, {"max_new_tokens": 48}),
    "top-k-off": (FEATURE, PROMPTS, {"max_new_tokens": 24, "top_k": 0}),
    "360M": (
        DIRECTION | {"model": SMOLLM.replace("135", "360"), "layer": 18, "samples": 6},
        PROMPTS,
        {"max_new_tokens": 24},
    ),
    "gpt2": (
        DIRECTION | {"model": "openai-community/gpt2", "layer": 6, "samples": 12},
        PROMPTS,
        {"max_new_tokens": 40},
    ),
}


def generate(network, layer, cells):
    """One row for each of `cells`. Returns the tokens made, up to each row's stop token."""
    sampling, longest, width = cells[0].sampling, max(len(cell.prompt) for cell in cells), network.config.hidden_size
    tokens = torch.tensor([(0,) * (longest - len(cell.prompt)) + cell.prompt for cell in cells], device=network.device)
    mask = torch.tensor([[0] * (longest - len(cell.prompt)) + [1] * len(cell.prompt) for cell in cells])
    vectors = torch.stack([torch.tensor(c.edits[0].vectors) if c.edits else torch.zeros(1, width) for c in cells])
    vectors, body = vectors.to(network.device, network.dtype), network.base_model
    settings = {name: getattr(sampling, name) for name in ("temperature", "top_k", "top_p", "max_new_tokens")}
    with (body.layers if hasattr(body, "layers") else body.h)[layer].register_forward_hook(
        lambda _m, _i, h: h + vectors
    ):
        made = network.generate(
            tokens, attention_mask=mask.to(network.device), do_sample=True, pad_token_id=0, **settings
        )
    stopped = torch.isin(made[:, longest:].cpu(), torch.tensor(sampling.stop)).long()
    return int((stopped.cumsum(1) - stopped == 0).sum())


def opened(study, cache):
    """The study's model as transformers loads it, and the layer and cells of its sweep."""
    with Session(Options(cache=cache)) as session:
        [claim], _ = session.claims(study)
        source = session.store.source(claim.sweeps["s"])
        points = source.sweep.points(source.sweep.coefficients, sorted(source.prompts))
        cells, [layer] = list(map(source.cell, points)), source.origin.layers
        network = AutoModelForCausalLM.from_pretrained(source.model.folder, dtype=getattr(torch, source.model.dtype))
        network.to(session.runtime.engine.device)
    torch.manual_seed(0)
    return network, layer, cells


def wide_rate(network, layer, cells, samples):
    rows = evenly([cell for cell in cells for _ in range(samples)], WIDE_ROWS)
    seconds, tokens = timed(lambda: generate(network, layer, rows))
    return tokens / seconds


def loop_rate(network, layer, cells, samples):
    sizes = [min(LOOP_BATCH, samples - start) for start in range(0, samples, LOOP_BATCH)]
    calls = [[cell] * size for cell in evenly(cells, LOOP_CELLS) for size in sizes]
    seconds, tokens = timed(lambda: sum(generate(network, layer, rows) for rows in calls))
    return tokens / seconds


def main(*arguments):
    options = [argument for argument in arguments if argument.startswith("-")]
    row("case", "samples", "tokens", "tokens/s", "wide", "loop", "against wide", "against the loop", "whole run, s")
    for name in [argument for argument in arguments if argument not in options] or CASES:
        sweep, prompts, sampling = CASES[name]
        with tempfile.TemporaryDirectory() as folder:
            study, cache = Path(folder) / "study", Path(folder) / "cache"
            sampling = SAMPLING | sampling
            write(study / "octopus.yaml", {"model": SMOLLM, "sampling": sampling, "prompts": {"all": prompts}})
            checks = [{"rate": {"metric": "loops", "below": 0.5}}]
            write(
                study / "claim.yaml",
                {"claim": name, "sweeps": {"s": {"scale": "residual", "prompts": "all", **sweep}}, "checks": checks},
            )
            report = run_pytest(study, cache, *options)
            ours, theirs = report["generated_tokens"] / report["generation_seconds"], opened(study, cache)
            others = [rate(*theirs, sweep["samples"]) for rate in (wide_rate, loop_rate)]
        sizes = report["generated_samples"], report["generated_tokens"]
        row(
            name,
            *sizes,
            *map(round, (ours, *others)),
            *(f"{ours / other:.1f}x" for other in others),
            round(report["seconds"]),
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
