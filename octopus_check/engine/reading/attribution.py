"""Attribution patching: the effect of replacing each part alone, to first order, from one backward pass."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial

import numpy as np
import torch
from torch import Tensor

from octopus_check.core.data.hook_points import HookPoint
from octopus_check.core.data.models import SaeSource
from octopus_check.core.data.passages import Attributions, Passage
from octopus_check.core.data.requests import Edit
from octopus_check.engine.loading.cores import inference, on_free_cores
from octopus_check.engine.model.donors import DonorStates
from octopus_check.engine.model.hooks import attached
from octopus_check.engine.model.network import Model
from octopus_check.engine.model.passes import Padded, finite, in_parts, within_budget
from octopus_check.engine.model.taps import States
from octopus_check.engine.saes.sae import Sae

TOKENS = 512  # in a batch. The backward pass holds every block's activations


class _Sums:
    def __init__(self, hooks: Sequence[HookPoint], longest: int) -> None:
        self.by_unit: dict[HookPoint, Tensor] = {}
        self.by_position = {hook: torch.zeros(longest) for hook in hooks}

    def add(self, hook: HookPoint, from_the_end: list[int], effects: Tensor) -> None:
        """`effects` is [tokens, units]."""
        self.by_unit[hook] = self.by_unit.get(hook, 0) + effects.sum(0).cpu()
        self.by_position[hook][from_the_end] += effects.sum(1).cpu()


def attributions(
    model: Model, passages: Sequence[Passage], weights: Sequence[float], saes: Callable[[SaeSource], Sae]
) -> Attributions:
    """For the weighted sum of the passages' log-probabilities. Each edit stands for all the units of its place."""
    hooks = sorted({edit.hook for passage in passages for edit in passage.edits})
    sums = _Sums(hooks, max(passage.prompt_length for passage in passages))
    for run in within_budget([len(passage.tokens) for passage in passages], TOKENS):
        own = [passages[index] for index in run]
        edits = [edit for passage in own for edit in passage.edits]
        donors = DonorStates(model, edits, saes)
        read = sorted({*hooks, *(saes(edit.sae).hook for edit in edits if edit.sae)})
        states, gradients = _backward(model, own, [weights[index] for index in run], read, hooks)
        with inference():
            for row, passage in enumerate(own):
                for edit in passage.edits:
                    tokens = list(edit.tokens or range(model.opening_length(passage.tokens), passage.prompt_length))
                    sae = saes(edit.sae) if edit.sae else None
                    inputs = states[sae.hook if sae else edit.hook][row, tokens]
                    effects = _effects(edit, tokens, inputs, gradients[edit.hook][row, tokens], donors, sae)
                    sums.add(edit.hook, [at - passage.prompt_length for at in tokens], finite(effects, model))
    by_unit, by_position = (
        np.stack([each[hook].numpy() for hook in hooks]) for each in (sums.by_unit, sums.by_position)
    )
    return Attributions(by_unit, by_position)


@on_free_cores()
def _backward(
    model: Model, passages: Sequence[Passage], weights: Sequence[float], read: list[HookPoint], edited: list[HookPoint]
) -> tuple[States, States]:
    """The activations [rows, positions, width] at each of `read`, and the gradient at each of `edited`."""
    layout, states, nudges = Padded(model, [passage.tokens[:-1] for passage in passages]), States(), States()

    def keep(hook: HookPoint, values: Tensor) -> Tensor:
        states[hook] = values.detach().float()
        if hook not in edited:
            return values
        nudges[hook] = torch.zeros_like(values, requires_grad=True)
        return values + nudges[hook]

    with torch.enable_grad(), ExitStack() as hooks:
        for hook in read:
            hooks.enter_context(attached(model, hook, partial(keep, hook)))
        final = layout.nodes(model.head_input)
        hooks.close()
        nodes = torch.cat([path[passage.start - 1 :] for passage, path in zip(passages, layout.paths, strict=True)])
        tokens = [
            (token, weight)
            for each, weight in zip(passages, weights, strict=True)
            for token in each.tokens[each.start :]
        ]
        predicted = model.logits(final[nodes][None])[0].float().log_softmax(-1)
        chosen = predicted[range(len(tokens)), [token for token, _ in tokens]]
        gradients = torch.autograd.grad(
            chosen @ chosen.new_tensor([weight for _, weight in tokens]), [*nudges.values()]
        )
    return states, {hook: gradient.float() for hook, gradient in zip(nudges, gradients, strict=True)}


def _effects(
    edit: Edit, tokens: list[int], inputs: Tensor, gradient: Tensor, donors: DonorStates, sae: Sae | None
) -> Tensor:
    """[tokens, units]: each unit's change times the gradient along it."""
    units: Callable[[Tensor], Tensor] = sae.encode if sae else torch.clone
    change = -units(inputs)
    if edit.donors:
        places = [0] if edit.donors.pooled else [at + edit.shift for at in tokens]
        taken = donors.of(edit)[0][:, places]
        change += torch.stack([units(part).sum(0) for (part,) in in_parts(change.numel(), taken)]).sum(0) / len(taken)
    if sae:
        decoder: Tensor = sae.network.W_dec
        return change * (gradient @ decoder.T)
    assert edit.part is not None
    return torch.unflatten(change * gradient, -1, (-1, edit.part.unit_width)).sum(-1)
