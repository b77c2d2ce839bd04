"""What is read from the unsteered model: residuals and SAE activations."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from octopus_check.common.errors import ClaimError
from octopus_check.datatypes.hook_points import HookPoint
from octopus_check.datatypes.models import Tokens
from octopus_check.datatypes.readings import OUTSIZED
from octopus_check.datatypes.requests import Exchange
from octopus_check.engine import passes
from octopus_check.engine.hooks import attached
from octopus_check.engine.layouts import width_at
from octopus_check.engine.model import Model
from octopus_check.engine.parts import finite, in_parts
from octopus_check.engine.saes import Sae

_VERIFIED: WeakKeyDictionary[Model, set[HookPoint]] = WeakKeyDictionary()


def _residual_batches(
    model: Model, texts: Sequence[Tokens], starts: Sequence[int], hook: HookPoint
) -> Iterator[list[tuple[int, Tensor]]]:
    for batch in passes.read(model, texts, starts, partial(attached, model, hook)):
        yield [(index, finite(states.float(), model)) for index, states in batch]


@torch.inference_mode()
def residuals(model: Model, texts: Sequence[Tokens], hook: HookPoint) -> Iterator[tuple[int, Tensor]]:
    """(index, the activations [length, width] at `hook`), in any order."""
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
        for states, owners in in_parts(features, torch.cat(own), torch.repeat_interleave(lengths)):
            totals.index_add_(0, owners, sae.encode(states))
        means = (totals / lengths.clamp(min=1)[:, None]).cpu().numpy()
        yield from zip((index for index, _ in batch), means, strict=True)


@contextmanager
def _side_by_side(model: Model, hooks: Sequence[HookPoint], catch: Callable[[Tensor], Tensor]) -> Iterator[None]:
    """A tap of several hook points, in rising order, joined along their width."""
    seen: list[Tensor] = []

    def keep(states: Tensor) -> Tensor:
        seen.append(states.clone())
        return catch(torch.cat(seen, -1)) if len(seen) == len(hooks) else states

    with ExitStack() as attachments:
        for hook in hooks:
            attachments.enter_context(attached(model, hook, keep))
        yield


def states_at(
    model: Model, texts: Sequence[Tokens], hooks: Collection[HookPoint]
) -> Iterator[tuple[int, dict[HookPoint, Tensor]]]:
    """(index, the activations [length, width] at each hook point), in any order."""
    ordered = sorted(set(hooks))
    widths = [width_at(model.config, hook) for hook in ordered]
    for batch in passes.read(model, texts, [0] * len(texts), partial(_side_by_side, model, ordered)):
        for index, joined in batch:
            yield index, dict(zip(ordered, finite(joined.float(), model).split(widths, -1), strict=True))


@torch.inference_mode()
def paired_states(model: Model, sae: Sae, texts: Sequence[Tokens]) -> Iterator[tuple[int, Tensor, Tensor]]:
    """(index, what the SAE reads, what it reconstructs), in any order. They differ only for a transcoder."""
    for index, states in states_at(model, texts, [sae.hook, sae.output_hook]):
        yield index, states[sae.hook], states[sae.output_hook]


@torch.inference_mode()
def verify_hook_point(model: Model, hook: HookPoint) -> None:
    """Refuse a model that ignores a change made at `hook`."""
    if hook in _VERIFIED.setdefault(model, set()):
        return
    probe = partial(passes.Padded(model, [(1, 2, 3)]).nodes, model.head_input)
    plain = probe()
    with attached(model, hook, lambda states: states.flip(-1)):
        changed = probe()
    if torch.equal(plain, changed):
        raise ClaimError(f"steering does not take effect: a change {hook} never reaches the output")
    _VERIFIED[model].add(hook)
