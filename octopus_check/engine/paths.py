"""Which path decodes. On a GPU, a path must first agree with the plain one on the model at hand."""

import warnings
from collections.abc import Sequence
from typing import Literal, NoReturn

import torch
from torch import Tensor

from octopus_check.engine.batch import Batch
from octopus_check.engine.model import Model
from octopus_check.engine.runners import FastRunner, PlainRunner, Runner
from octopus_check.engine.steering import Steering
from octopus_check.errors import ClaimError
from octopus_check.jobs import Cell, Request, Sampling, Tokens
from octopus_check.options import EnginePath

Path = Literal["plain", "fast", "graphs"]

# Fastest first. The plain path is the last resort, and the default wherever no other has been tested.
DEFAULTS: dict[str, tuple[Path, ...]] = {"cpu": ("fast",), "cuda": ("graphs", "fast")}
KERNEL_DEVICES = ("cuda",)
UNTRIED_DEVICES = ("cpu",)  # the test suite runs their paths
GRAPH_STEPS = 16  # replays of one captured step, between two visits to the host
TRIAL_PROMPT_TOKENS, TRIAL_NEW_TOKENS = 96, 6
# The logits' error as a share of their spread, by the bytes of a number. Rounding stays well under these.
TOLERANCES = {4: 1e-3, 2: 0.1}


def runner_for(path: Path, model: Model, steering: Steering, max_new_tokens: int) -> Runner:
    if path == "plain":
        return PlainRunner(model, steering)
    if path == "graphs" and model.device.type in KERNEL_DEVICES:
        from octopus_check.engine.kernel_runner import KernelRunner  # Triton comes only with torch's GPU builds

        return KernelRunner(model, steering, max_new_tokens, GRAPH_STEPS)
    return FastRunner(model, steering, max_new_tokens, GRAPH_STEPS if path == "graphs" else 1)


def choose_path(model: Model, asked: EnginePath, prompts: Sequence[Tokens], max_new_tokens: int) -> Path:
    longest = max(map(len, prompts)) + max_new_tokens
    if asked == "plain" or not model.attends_plainly(longest):
        return "plain"
    for path in DEFAULTS.get(model.device.type, ()) if asked == "auto" else (asked,):
        if model.device.type in UNTRIED_DEVICES:
            return path
        if path == "graphs" and model.syncs_with_host:
            path = "fast"
        if path not in model.path_faults:
            kept = max(1, min(TRIAL_PROMPT_TOKENS, longest - TRIAL_NEW_TOKENS))
            ends = min(prompts, key=len), max(prompts, key=len)
            model.path_faults[path] = _fault(model, path, [prompt[:kept] for prompt in ends])
        fault = model.path_faults[path]
        if fault is None:
            return path
        problem = f"the `{path}` engine cannot run {model.source.name} on {model.device}: {fault}"
        if asked != "auto":
            raise ClaimError(f"{problem}. Leave out --claims-engine, and one that works is chosen")
        warnings.warn(f"{problem}. A slower one takes its place", stacklevel=1)
    return "plain"


def _fault(model: Model, path: Path, prompts: Sequence[Tokens]) -> str | None:
    try:
        error = disagreement(model, path, prompts)
    except Exception as failure:  # a missing compiler, an old card or a failed capture: each has a type of its own
        first_line = str(failure).strip().partition("\n")[0]
        return f"{type(failure).__name__}: {first_line}"
    if error <= TOLERANCES[model.dtype.itemsize]:
        return None
    return f"its logits differ from the plain path's by {error:.2%}"


@torch.inference_mode()
def disagreement(model: Model, path: Path, prompts: Sequence[Tokens]) -> float:
    """Decode a few tokens on `path`, and compare its last logits with the plain path's for the same texts."""
    sampling, steering = Sampling(TRIAL_NEW_TOKENS, top_k=50), Steering(model, [()], _no_sae)
    batch = Batch(model, runner_for(path, model, steering, TRIAL_NEW_TOKENS), steering, sampling)
    batch.admit(
        [Request(Cell(model.source, prompt, (), sampling, 0), (0, 1)) for prompt in prompts], [0] * len(prompts)
    )
    found = batch.advance()
    while batch.runner.steps_left:
        found = batch.advance()
    drawn = batch.rows.tokens[:, : TRIAL_NEW_TOKENS - 1].tolist()
    texts = [cell.prompt + tuple(tokens) for (cell, _), tokens in zip(batch.samples, drawn, strict=True)]
    expected, _ = PlainRunner(model, steering).prefill(texts, batch.rows.condition, [1] * len(texts))
    return float(relative_error(found, expected).max())


def relative_error(found: Tensor, expected: Tensor) -> Tensor:
    """For each row of logits. A shift of a whole row changes no probability, so it does not count."""
    return (found.float() - expected.float()).std(-1) / expected.float().std(-1)


def _no_sae(_source: object) -> NoReturn:
    raise AssertionError("an unsteered trial needs no SAE")
