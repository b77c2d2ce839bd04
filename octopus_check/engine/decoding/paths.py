"""Which path decodes. On a GPU, a path must first agree with the plain one on the model at hand."""

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal, NoReturn

import torch
from torch import Tensor

from octopus_check.core.data.hook_points import HookPoint
from octopus_check.core.data.models import Tokens
from octopus_check.core.data.requests import Cell, Request, Sampling
from octopus_check.core.errors import ClaimError
from octopus_check.core.options import EnginePath
from octopus_check.engine.decoding.batch import Batch
from octopus_check.engine.decoding.runners import FastRunner, PlainRunner, Runner
from octopus_check.engine.loading.cores import inference
from octopus_check.engine.model.hooks import attached
from octopus_check.engine.model.network import Model
from octopus_check.engine.model.steering import Steering

PROMPT_TOKENS, NEW_TOKENS = 96, 6
# In roundings of the dtype. These add up through the blocks, so a subtle fault shows best after the first.
ALLOWED = {"first block's output": 4, "logits": 32}
LEAST_ROUNDING = 2**-15  # in float32, the order of a long sum matters more than the last bit
DecodePath = Literal["plain", "fast", "graphs"]

# Fastest first. The plain path is the last resort, and the default wherever no other has been tested.
DEFAULTS: dict[str, tuple[DecodePath, ...]] = {"cpu": ("fast",), "cuda": ("graphs", "fast")}
KERNEL_DEVICES = ("cuda",)
UNTRIED_DEVICES = ("cpu",)  # the test suite runs their paths
GRAPH_STEPS = 16  # replays of one captured step, between two visits to the host


def relative_error(found: Tensor, expected: Tensor) -> Tensor:
    """For each row, as a share of its spread. A shift of all logits changes no probability, so it does not count."""
    return (found.float() - expected.float()).std(-1) / expected.float().std(-1)


def fault(model: Model, errors: dict[str, float]) -> str | None:
    rounding = max(torch.finfo(model.dtype).eps, LEAST_ROUNDING)
    for place, error in errors.items():
        if not error <= ALLOWED[place] * rounding:  # true of NaN too
            return f"it is {error:.2%} off the plain path in the {place}"
    return None


@inference()
def errors(
    model: Model, runner: Callable[[Model, Steering, int], Runner], prompts: Sequence[Tokens]
) -> dict[str, float]:
    """The worst row's error at its last step. The trial is unsteered, since every sample proves its own steering."""
    sampling, steering = Sampling(NEW_TOKENS, top_k=50), Steering(model, [()], _no_sae)
    requests = [Request(Cell(model.source, prompt, (), sampling, seed), (0, 1)) for seed, prompt in enumerate(prompts)]
    batch = Batch(model, runner(model, steering, NEW_TOKENS), steering, sampling)
    batch.runner.merges_duplicates = False  # so that the hook sees every row
    batch.admit(requests, [0] * len(requests))
    outputs: list[Tensor] = []  # a graph refills the last one at each replay

    def keep(residual: Tensor) -> Tensor:
        outputs.append(residual[:, -1].clone())
        return residual

    with attached(model, HookPoint(0), keep):
        logits = batch.advance()
        while batch.runner.steps_left:
            logits = batch.advance()
        drawn = batch.rows.tokens[:, : NEW_TOKENS - 1].tolist()
        texts = [cell.prompt + tuple(tokens) for (cell, _), tokens in zip(batch.samples, drawn, strict=True)]
        plain_logits, _ = PlainRunner(model, steering).prefill(texts, batch.rows.condition, [1] * len(texts))
    pairs = (outputs[-2], outputs[-1]), (logits, plain_logits)
    return {place: float(relative_error(*pair).max()) for place, pair in zip(ALLOWED, pairs, strict=True)}


def _no_sae(_source: object) -> NoReturn:
    raise AssertionError("an unsteered trial needs no SAE")


def runner_for(path: DecodePath, model: Model, steering: Steering, max_new_tokens: int) -> Runner:
    if path == "plain":
        return PlainRunner(model, steering)
    if path == "graphs" and model.device.type in KERNEL_DEVICES:
        from octopus_check.engine.decoding.kernel_runner import (
            KernelRunner,  # Triton comes only with torch's GPU builds
        )

        return KernelRunner(model, steering, max_new_tokens, GRAPH_STEPS)
    return FastRunner(model, steering, max_new_tokens, GRAPH_STEPS if path == "graphs" else 1)


def choose_path(model: Model, asked: EnginePath, prompts: Sequence[Tokens], max_new_tokens: int) -> DecodePath:
    longest = max(map(len, prompts)) + max_new_tokens
    if asked == "plain" or not model.attends_plainly(longest):
        return "plain"
    candidates = DEFAULTS.get(model.device.type, ()) if asked == "auto" else (asked,)
    if model.syncs_with_host:
        candidates = tuple(dict.fromkeys("fast" if path == "graphs" else path for path in candidates))
    for path in candidates:
        if model.device.type in UNTRIED_DEVICES:
            return path
        if path not in model.path_faults:
            model.path_faults[path] = _try(model, path, prompts, longest)
        if model.path_faults[path] is None:
            return path
        problem = f"the `{path}` engine cannot run {model.source.name} on {model.device}: {model.path_faults[path]}"
        if asked != "auto":
            raise ClaimError(f"{problem}. Leave out --claims-engine, and one that works is chosen")
        warnings.warn(f"{problem}. A slower one takes its place", stacklevel=1)
    return "plain"


def _try(model: Model, path: DecodePath, prompts: Sequence[Tokens], longest: int) -> str | None:
    """What is wrong with `path`, on the shortest and the longest of the run's own prompts."""
    kept = max(1, min(PROMPT_TOKENS, longest - NEW_TOKENS))
    ends = [min(prompts, key=len)[:kept], max(prompts, key=len)[:kept]]
    try:
        return fault(model, errors(model, partial(runner_for, path), ends))
    except Exception as failure:  # a missing compiler, an old card or a failed capture: each has a type of its own
        first_line = str(failure).strip().partition("\n")[0]
        return f"{type(failure).__name__}: {first_line}"
