"""A few decoded tokens on one path, against the plain path's reading of the same texts."""

from collections.abc import Callable, Sequence
from typing import NoReturn

import torch
from torch import Tensor

from octopus_check.datatypes.hook_points import HookPoint
from octopus_check.datatypes.models import Tokens
from octopus_check.datatypes.requests import Cell, Request, Sampling
from octopus_check.engine.batch import Batch
from octopus_check.engine.hooks import attached
from octopus_check.engine.model import Model
from octopus_check.engine.runners import PlainRunner, Runner
from octopus_check.engine.steering import Steering

PROMPT_TOKENS, NEW_TOKENS = 96, 6
# In roundings of the dtype. These add up through the blocks, so a subtle fault shows best after the first.
ALLOWED = {"first block's output": 4, "logits": 32}
LEAST_ROUNDING = 2**-15  # in float32, the order of a long sum matters more than the last bit


def relative_error(found: Tensor, expected: Tensor) -> Tensor:
    """For each row, as a share of its spread. A shift of all logits changes no probability, so it does not count."""
    return (found.float() - expected.float()).std(-1) / expected.float().std(-1)


def fault(model: Model, errors: dict[str, float]) -> str | None:
    rounding = max(torch.finfo(model.dtype).eps, LEAST_ROUNDING)
    for place, error in errors.items():
        if not error <= ALLOWED[place] * rounding:  # true of NaN too
            return f"it is {error:.2%} off the plain path in the {place}"
    return None


@torch.inference_mode()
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
