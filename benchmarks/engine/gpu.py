"""Tokens a second on each engine path, with a vector for each cell, against two uses of `generate`.

`python -m benchmarks.engine.gpu [CASE...]`. Without a GPU it runs at a tiny size, only to show that it works.
"""

import copy
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch

from benchmarks.common import evenly, row, run_pytest, timed, write
from benchmarks.engine import random_models
from benchmarks.engine.generation import LOOP_BATCH, generate
from benchmarks.engine.random_models import DEVICE, FULL_SIZE
from octopus_check.core.data.hook_points import HookPoint
from octopus_check.core.data.requests import Cell, Edit, Generated, Request, Sampling
from octopus_check.engine.decoding.decoder import Decoder

ENGINE_PATHS = ("graphs", "fast", "plain")
COLUMNS = (*ENGINE_PATHS, "wide", "loop")
NEW_TOKENS = 256 if FULL_SIZE else 8
WIDE_ROWS = 1024  # twice as many do not fit an H100
PROMPT_TOKENS = (16, 24, 32, 40)
SAMPLING = {"temperature": 0.9, "top_p": 0.95, "top_k": 50}


@dataclass
class Case:
    shape: str = "Qwen3-1.7B"
    dtype: str = "bfloat16"
    vectors: int = 256
    samples: int = 1
    sampling: dict = field(default_factory=dict)
    stopping: float = 0.0  # the share of the vocabulary that ends a sample
    columns: tuple = ("graphs", "wide")  # the others are slow


CASES = {
    "256-rows": Case(columns=COLUMNS),
    "2048-rows": Case(samples=8),
    "12-rows": Case(vectors=1, samples=12),
    "early-stops": Case(samples=4, stopping=0.01),
    "top-k-off": Case(sampling={"top_k": 0}),
    "float32": Case(dtype="float32", columns=(*ENGINE_PATHS, "wide")),
    "8B": Case(shape="Llama-3.1-8B"),
}


def requests_of(case, model, new_tokens):
    config, stream = model.config, np.random.default_rng(0)
    stop = tuple(range(1, 1 + int(case.stopping * config.vocab_size)))
    sampling = Sampling(new_tokens, **SAMPLING | case.sampling, stop=stop)
    prompts = [tuple(stream.integers(config.vocab_size, size=length).tolist()) for length in PROMPT_TOKENS]
    requests = []
    for index in range(case.vectors if FULL_SIZE else min(case.vectors, 8)):
        edit = Edit(
            HookPoint(config.num_hidden_layers // 2),
            vectors=stream.standard_normal((1, config.hidden_size), np.float32),
        )
        cell = Cell(model.source, prompts[index % len(prompts)], (edit,), sampling, 0)
        requests.append(Request(cell, tuple(range(case.samples))))
    return requests


def tokens_made(column, model, stock, requests):
    if column in ENGINE_PATHS:
        finished = [each for tick in Decoder(model, requests, None, column).run() for each in tick.finished]
        assert all(isinstance(each, Generated) for each in finished), finished
        return sum(len(each.tokens) for each in finished)
    cells = [request.cell for request in requests for _ in request.indices]
    batch = evenly(cells, WIDE_ROWS) if column == "wide" else cells[:1] * LOOP_BATCH
    stock.generation_config.eos_token_id = list(batch[0].sampling.stop) or None
    with model.running():  # `generate` too is faster without cuDNN's attention
        return generate(stock, batch[0].edits[0].hook.layer, batch)


def rates(case, folder):
    stock = random_models.random_network(case.shape, case.dtype)
    model = random_models.engine_model(stock if FULL_SIZE else copy.deepcopy(stock), folder)  # a CPU's is packed
    found = {}
    for column in case.columns:
        tokens_made(column, model, stock, requests_of(case, model, 4))  # compiles and warms up
        requests = requests_of(case, model, NEW_TOKENS)
        seconds, tokens = timed(lambda: tokens_made(column, model, stock, requests))  # noqa: B023
        found[column] = tokens / seconds
        torch.cuda.empty_cache()
    return found


def through_pytest(folder):
    """A real run with the default engine: the trial of the path, the cache and the verdict are all included."""
    network = random_models.random_network("Qwen3-1.7B", "bfloat16")
    network.save_pretrained(folder / "model")
    random_models.save_tokenizer(folder / "model", network.config.vocab_size)
    prompts = [" ".join(f"w{number + at}" for at in range(16 + 3 * number)) for number in range(8)]
    model = {"id": str(folder / "model"), "dtype": "bfloat16"}
    setup = {"model": model, "layer": network.config.num_hidden_layers // 2, "prompts": {"all": prompts}}
    del network
    torch.cuda.empty_cache()
    write(folder / "study" / "octopus.yaml", setup | {"sampling": SAMPLING | {"max_new_tokens": NEW_TOKENS}})
    sweep = {"random": 256 if FULL_SIZE else 4, "coefficients": [0.4], "scale": "residual", "prompts": "all"}
    checks = [{"rate": {"metric": "loops", "below": 0.5}}]
    write(folder / "study" / "claim.yaml", {"claim": "-", "sweeps": {"s": sweep | {"samples": 1}}, "checks": checks})
    report = run_pytest(folder / "study", folder / "cache")
    rate = report["generated_tokens"] / report["generation_seconds"]
    print(f"pytest: {report['generated_samples']} samples at {rate:,.0f} tokens/s; {report['seconds']:.0f} s in all")


def main(*names):
    machine = torch.cuda.get_device_name(DEVICE) if FULL_SIZE else f"{DEVICE}, at a tiny size"
    print(f"{machine}; torch {torch.__version__}")
    row("case", *COLUMNS, "graphs against wide")
    for name in names or [*CASES, "pytest"]:
        with tempfile.TemporaryDirectory() as folder:
            if name == "pytest":
                through_pytest(Path(folder))
            elif random_models.fits(CASES[name].shape, getattr(torch, CASES[name].dtype).itemsize):
                found = rates(CASES[name], Path(folder))
                shown = (f"{found[column]:,.0f}" if column in found else "" for column in COLUMNS)
                row(name, *shown, f"{found['graphs'] / found['wide']:.1f}x")
            else:
                row(name, "too large for this GPU")


if __name__ == "__main__":
    main(*sys.argv[1:])
