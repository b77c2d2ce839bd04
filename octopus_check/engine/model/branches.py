"""Passes over only what an edit can change: the blocks above it, on the tokens from it onwards."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

from octopus_check.core.data.hook_points import HookPoint
from octopus_check.core.data.models import Tokens
from octopus_check.engine.model.hooks import attached
from octopus_check.engine.model.network import Model
from octopus_check.engine.model.passes import Tap, tapped, within_budget

ATTENTION = "octopus_branches"
TRUNK_SHARE = 4  # of a batch's tokens, since every block's keys, values and output are held for each
QUERIES = 128  # of one text's branches are attended at a time. More would score ever more keys that a mask hides


class Branches:
    """The ends of some texts, laid end to end in one row. Each sees itself, and its text's beginning in the trunk."""

    def __init__(
        self, model: Model, texts: Sequence[Tokens], ends: Sequence[tuple[int, int]], trunk: "Trunk | None" = None
    ) -> None:
        """Each of `ends` is a text's index and the first token to compute. Those of one text come together."""
        self.model, self.trunk = model, trunk
        tensor = partial(torch.tensor, device=model.device)
        owners, starts = np.array(ends).T
        offsets = np.cumsum([0, *map(len, texts)])
        sizes = np.diff(offsets)[owners] - starts
        firsts = np.cumsum(sizes) - sizes
        branch = np.arange(len(ends)).repeat(sizes)
        indices = np.arange(sizes.sum()) - (firsts - starts)[branch]
        self.in_trunk = tensor(offsets[owners[branch]] + indices)  # each node's unsteered counterpart
        self.tokens = tensor(np.concatenate(texts))[self.in_trunk][None]
        self.indices = tensor(indices)
        self.paths = list(torch.arange(len(indices), device=model.device).split(sizes.tolist()))
        # A group's nodes attend together, padded with its first.
        groups = [
            firsts[own[0]] + np.arange(sizes[own].sum())
            for alike in np.split(np.arange(len(ends)), np.flatnonzero(np.diff(owners)) + 1)
            for own in (alike[run] for run in within_budget(sizes[alike].tolist(), QUERIES))
        ]
        is_node = np.arange(max(map(len, groups))) < np.array(list(map(len, groups)))[:, None]
        heads = np.array([group[0] for group in groups])[:, None]
        slots = heads + np.arange(is_node.shape[1]) * is_node
        before = np.arange(starts.max())
        own, at = branch[slots], indices[slots]
        sees_own = (own[..., None] == own[:, None]) & (at[..., None] >= at[:, None]) & is_node[:, None]
        self._mask = tensor(np.concatenate([before < starts[own][..., None], sees_own], -1))[:, None]
        self._slots, self._nodes = tensor(slots), tensor(np.flatnonzero(is_node))
        self._beginnings = tensor(np.minimum(offsets[owners[branch[heads]]] + before, offsets[-1] - 1))

    def nodes(self, tap: Tap) -> Tensor:
        with self.model.attention(ATTENTION):
            return tapped(self.model, tap, self.tokens, position_ids=self.indices[None], branches=self)

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        """Each [nodes, heads, width] -> [1, nodes, query heads, width]"""
        seen = [each[self._slots] for each in (key, value)]
        if self.trunk:
            kept = (each[self._beginnings] for each in self.trunk.keys_and_values[layer])
            seen = [torch.cat(both, 1) for both in zip(kept, seen, strict=True)]
        queries, keys, values = (each.transpose(1, 2) for each in (query[self._slots], *seen))
        mixed = scaled_dot_product_attention(queries, keys, values, self._mask, scale=scale, enable_gqa=True)
        return mixed.transpose(1, 2).flatten(0, 1)[self._nodes][None]


class Trunk(Branches):
    """Whole texts, unsteered. It keeps all that their branches need."""

    def __init__(self, model: Model, texts: Sequence[Tokens], boundaries: Sequence[int] | None = None) -> None:
        super().__init__(model, texts, [(index, 0) for index in range(len(texts))])
        self.keys_and_values: dict[int, tuple[Tensor, Tensor]] = {}
        self.outputs: dict[int, Tensor] = {}

    @staticmethod
    def rank(text: Tokens) -> Tokens:
        return (-len(text),)

    @staticmethod
    def fitting(texts: Sequence[Tokens], budget: int) -> int:
        return max(1, min(len(texts), budget // TRUNK_SHARE // len(texts[0])))

    def grow(self, blocks: Iterable[int]) -> Tensor:
        """Runs it, and keeps the outputs of these blocks. Returns what the output layer is given."""
        with ExitStack() as hooks:
            for block in blocks:
                hooks.enter_context(attached(self.model, HookPoint(block), partial(self._keep, block)))
            return self.nodes(self.model.head_input)

    def _keep(self, block: int, states: Tensor) -> Tensor:
        self.outputs[block] = states.clone()  # the next block may change its input in place
        return states

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        self.keys_and_values[layer] = key.contiguous(), value.contiguous()
        return super().attend(layer, query, key, value, scale)


def _attention(
    module: Any, query: Tensor, key: Tensor, value: Tensor, _mask: None, *, branches: Branches, **options: Any
) -> tuple[Tensor, None]:
    query, key, value = (each[0].transpose(0, 1) for each in (query, key, value))
    return branches.attend(module.layer_idx, query, key, value, options["scaling"]), None


AttentionInterface.register(ATTENTION, _attention)
