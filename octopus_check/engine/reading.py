"""What is read from the unsteered model: NLL, residuals and SAE activations."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from octopus_check.common.errors import ClaimError
from octopus_check.datatypes.hook_points import HookPoint
from octopus_check.datatypes.models import Reconstruction, Tokens
from octopus_check.datatypes.requests import Exchange
from octopus_check.engine import passes
from octopus_check.engine.hooks import attached
from octopus_check.engine.model import Model
from octopus_check.engine.saes import Sae

WIDE_VALUES = 2**25  # logits or SAE activations held at a time
WIDE_POSITIONS = 160  # fill a matrix product; more would only ask the system for fresh pages
OUTSIZED = 5  # times the typical norm. Such a token is an attention sink, on which an SAE's features fire wildly


def _finite(values: Tensor, model: Model) -> Tensor:
    if not values.isfinite().all():
        raise ClaimError(f"model {model.source.name} gives non-finite activations in {model.source.dtype}")
    return values


def _in_parts(width: int, *columns: Tensor) -> Iterator[tuple[Tensor, ...]]:
    """Even parts of the columns' positions, few enough that `width` values for each can be held."""
    most = max(1, min(WIDE_POSITIONS, WIDE_VALUES // width))
    parts = max(1, -(-len(columns[0]) // most))
    return zip(*(column.tensor_split(parts) for column in columns), strict=True)


def _losses(head: Callable[[Tensor], Tensor], states: Tensor, targets: Tensor) -> Tensor:
    logits = head(states[None])[0].float()
    return -torch.log_softmax(logits, -1, out=logits).gather(1, targets[:, None])[:, 0]


@torch.inference_mode()
def mean_nll(model: Model, exchanges: Sequence[Exchange]) -> Iterator[tuple[int, float]]:
    """(index, mean negative log-likelihood of the completion's tokens), in any order."""
    texts = [(each.prompt + each.completion)[:-1] for each in exchanges]
    for batch in passes.read(model, texts, [len(each.prompt) - 1 for each in exchanges], model.head_input):
        completions = [exchanges[index].completion for index, _ in batch]
        predictors = torch.cat([states for _, states in batch])
        targets = torch.tensor([token for tokens in completions for token in tokens], device=model.device)
        losses = [_losses(model.logits, *part) for part in _in_parts(model.config.vocab_size, predictors, targets)]
        each_sample = _finite(torch.cat(losses), model).cpu().split([len(tokens) for tokens in completions])
        yield from ((index, float(loss.mean())) for (index, _), loss in zip(batch, each_sample, strict=True))


def _residual_batches(
    model: Model, texts: Sequence[Tokens], starts: Sequence[int], hook: HookPoint
) -> Iterator[list[tuple[int, Tensor]]]:
    for batch in passes.read(model, texts, starts, partial(attached, model, hook)):
        yield [(index, _finite(states.float(), model)) for index, states in batch]


@torch.inference_mode()
def residuals(model: Model, texts: Sequence[Tokens], hook: HookPoint) -> Iterator[tuple[int, Tensor]]:
    """(index, the residual stream [length, width] at `hook`), in any order."""
    for batch in _residual_batches(model, texts, [0] * len(texts), hook):
        yield from batch


def typical_norm(model: Model, texts: Sequence[Tokens], hook: HookPoint) -> float:
    # The first position's norm is many times any other's, so it is left out, and the median is taken.
    return float(torch.cat([states[1:].norm(dim=-1) for _, states in residuals(model, texts, hook)]).median())


def _ordinary(states: Tensor, typical: float) -> Tensor:
    """Those of the residuals [tokens, width] whose norm is not outsized."""
    return states[states.norm(dim=-1) <= OUTSIZED * typical]


@torch.inference_mode()
def mean_activations(
    model: Model, sae: Sae, exchanges: Sequence[Exchange], typical: float
) -> Iterator[tuple[int, NDArray[np.float32]]]:
    """(index, each feature's mean activation over the completion's ordinary tokens), in any order."""
    features = sae.network.cfg.d_sae
    texts = [each.prompt + each.completion for each in exchanges]
    for batch in _residual_batches(model, texts, [len(each.prompt) for each in exchanges], sae.hook):
        own = [_ordinary(states, typical) for _, states in batch]
        lengths = torch.tensor([len(states) for states in own], device=model.device)
        totals = torch.zeros(len(own), features, device=model.device)
        for states, owners in _in_parts(features, torch.cat(own), torch.repeat_interleave(lengths)):
            totals.index_add_(0, owners, sae.encode(states))
        means = (totals / lengths.clamp(min=1)[:, None]).cpu().numpy()
        yield from zip((index for index, _ in batch), means, strict=True)


@contextmanager
def _side_by_side(model: Model, layers: Sequence[int], catch: Callable[[Tensor], Tensor]) -> Iterator[None]:
    """A tap of the residuals at several layers, in rising order, joined along their width."""
    seen: list[Tensor] = []

    def keep(states: Tensor) -> Tensor:
        seen.append(states.clone())
        return catch(torch.cat(seen, -1)) if len(seen) == len(layers) else states

    with ExitStack() as hooks:
        for layer in layers:
            hooks.enter_context(attached(model, HookPoint(layer), keep))
        yield


@torch.inference_mode()
def reconstruction(model: Model, sae: Sae, texts: Sequence[Tokens], layers: Sequence[int]) -> Reconstruction:
    """How well the SAE reconstructs the texts at `layers`, which hold its own. First positions are left out."""

    def explained(states: Tensor) -> float:
        return sae.variance_explained([part for (part,) in _in_parts(sae.network.cfg.d_sae, states)])

    batches = passes.read(model, texts, [1] * len(texts), partial(_side_by_side, model, layers))
    joined = _finite(torch.cat([states.float() for batch in batches for _, states in batch]), model)
    by_layer = {
        layer: _ordinary(states, float(states.norm(dim=-1).median()))
        for layer, states in zip(layers, joined.chunk(len(layers), -1), strict=True)
    }
    own = by_layer.pop(sae.hook.layer)
    shuffled = own.mean(0) + (own - own.mean(0)).roll(1, -1)
    elsewhere = [(layer, explained(states)) for layer, states in by_layer.items()]
    return Reconstruction(sae.hook.layer, explained(own), explained(shuffled), elsewhere)


@torch.inference_mode()
def verify_hook_point(model: Model, hook: HookPoint) -> None:
    """Refuse a model that ignores a change made at `hook`."""
    probe = partial(passes.Padded(model, [(1, 2, 3)]).nodes, model.head_input)
    plain = probe()
    with attached(model, hook, lambda states: states.flip(-1)):
        changed = probe()
    if torch.equal(plain, changed):
        raise ClaimError(f"steering does not take effect: a change {hook} never reaches the output")
