"""Passes of the unsteered model over whole texts: NLL, residuals and SAE activations."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from octopus_check.engine import memory
from octopus_check.engine.model import Model
from octopus_check.engine.saes import Sae
from octopus_check.errors import ClaimError
from octopus_check.jobs import Exchange, Tokens

BATCH_TOKENS = {"cpu": 1536}  # beyond this, a CPU's activations leave its cache
DEVICE_BATCH_TOKENS = 16384
MOST_PADDING = 1.15
WIDE_VALUES = 2**25  # logits or SAE activations held at a time

Tap = Callable[[Callable[[Tensor], Tensor]], AbstractContextManager[None]]


class _Reached(Exception):
    """Ends a forward pass at the tapped point."""


def _states(model: Model, sequences: Sequence[Tokens], tap: Tap) -> Tensor:
    """[rows, longest, width] at `tap`. Nothing after it is computed."""
    caught = []

    def catch(states: Tensor) -> Tensor:
        caught.append(states)
        raise _Reached

    tokens, _ = model.padded(sequences)  # padding on the right needs no mask
    with tap(catch), suppress(_Reached):
        model.network(tokens, attention_mask=torch.ones_like(tokens), use_cache=False)
    return caught[0]


def _read(model: Model, sequences: Sequence[Tokens], tap: Tap) -> Iterator[list[tuple[int, Tensor]]]:
    """Batches of (index, states [length, width]), with sequences of like length together."""
    order = sorted(range(len(sequences)), key=lambda index: -len(sequences[index]))
    budget, start = BATCH_TOKENS.get(model.device.type, DEVICE_BATCH_TOKENS), 0
    while start < len(order):
        longest = len(sequences[order[start]])
        fitting = order[start : start + max(1, budget // longest)]
        batch = [index for index in fitting if len(sequences[index]) * MOST_PADDING >= longest]
        try:
            states = _states(model, [sequences[index] for index in batch], tap)
        except (RuntimeError, MemoryError) as error:
            if len(batch) == 1 or not memory.is_out_of_memory(error):
                raise
            budget = longest * (len(batch) // 2)
            continue
        yield [(index, states[row, : len(sequences[index])]) for row, index in enumerate(batch)]
        start += len(batch)


def _logits(model: Model, states: Tensor) -> Tensor:
    """The model's own output layer, with any cap or scale that follows it, on states [positions, width]."""
    with model.head_input(lambda _: states[None]):
        one = torch.ones(1, 1, dtype=torch.long, device=model.device)
        logits: Tensor = model.network(one, attention_mask=one, use_cache=False).logits[0]
    return logits.float()


def _finite(values: Tensor, model: Model) -> Tensor:
    if not values.isfinite().all():
        raise ClaimError(f"model {model.source.name} gives non-finite activations in {model.source.dtype}")
    return values


@torch.inference_mode()
def mean_nll(model: Model, exchanges: Sequence[Exchange]) -> Iterator[tuple[int, float]]:
    """(index, mean negative log-likelihood of the completion's tokens), in any order."""
    positions = max(1, WIDE_VALUES // model.config.vocab_size)
    for batch in _read(model, [(each.prompt + each.completion)[:-1] for each in exchanges], model.head_input):
        completions = [exchanges[index].completion for index, _ in batch]
        predictors = torch.cat([states[len(exchanges[index].prompt) - 1 :] for index, states in batch])
        targets = torch.tensor([token for tokens in completions for token in tokens], device=model.device)
        parts = -(-len(targets) // positions)
        losses = [
            torch.nn.functional.cross_entropy(_logits(model, states), wanted, reduction="none")
            for states, wanted in zip(predictors.tensor_split(parts), targets.tensor_split(parts), strict=True)
        ]
        each_sample = _finite(torch.cat(losses), model).cpu().split([len(tokens) for tokens in completions])
        yield from ((index, float(loss.mean())) for (index, _), loss in zip(batch, each_sample, strict=True))


@torch.inference_mode()
def residuals(model: Model, sequences: Sequence[Tokens], layer: int) -> Iterator[tuple[int, Tensor]]:
    """(index, the residual stream [length, width] after block `layer`), in any order."""
    for batch in _read(model, sequences, partial(model.residual_hook, layer)):
        yield from ((index, _finite(states.float(), model)) for index, states in batch)


def typical_norm(model: Model, sequences: Sequence[Tokens], layer: int) -> float:
    # The first position's norm is many times any other's, so it is left out, and the median is taken.
    return float(torch.cat([states[1:].norm(dim=-1) for _, states in residuals(model, sequences, layer)]).median())


@torch.inference_mode()
def mean_activations(
    model: Model, sae: Sae, exchanges: Sequence[Exchange]
) -> Iterator[tuple[int, NDArray[np.float32]]]:
    """(index, each feature's mean activation over the completion's positions), in any order."""
    positions = max(1, WIDE_VALUES // sae.network.cfg.d_sae)
    for index, states in residuals(model, [each.prompt + each.completion for each in exchanges], sae.layer):
        own = states[len(exchanges[index].prompt) :]
        total = torch.stack([sae.encode(part).sum(0) for part in own.split(positions)]).sum(0)
        yield index, (total / max(len(own), 1)).cpu().numpy()


@torch.inference_mode()
def verify_hook_point(model: Model, layer: int) -> None:
    """Refuse a model that ignores a change made at `layer`."""
    probe = [(1, 2, 3)]
    plain = _states(model, probe, model.head_input)
    with model.residual_hook(layer, lambda residual: residual.flip(-1)):
        changed = _states(model, probe, model.head_input)
    if torch.equal(plain, changed):
        raise ClaimError(f"steering does not take effect: a change after block {layer} never reaches the output")
