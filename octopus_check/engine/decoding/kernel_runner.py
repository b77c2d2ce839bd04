"""The fast path's step in few kernels, none of which takes a length from the host, so that a graph can replay it."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import linear, rms_norm

from octopus_check.engine.decoding import kernels
from octopus_check.engine.decoding.kv_cache import KVCache
from octopus_check.engine.decoding.runners import DuplicateRows, FastRunner, kv_cache_attention
from octopus_check.engine.model.fused import FUSED_ARCHITECTURES
from octopus_check.engine.model.network import Model


class KernelKVCache(KVCache):
    def _seat(self, cell: NDArray[np.int64]) -> None:
        self.cell = cell
        self.cell_of_row = torch.tensor(cell, device=self.device)
        self.prompt_lengths = (~self.padding).sum(1)

    def begin_step(self, query_heads: int) -> None:
        """The kernel reads the cursor on the device, and needs nothing else."""

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float, cap: float | None) -> Tensor:
        stored = self.prompts[layer], self.own[layer]
        return kernels.attend(
            (query, key, value), *stored, self.cell_of_row, self.prompt_lengths, self.cursor, scale, cap
        )


def _joined(*layers: nn.Linear) -> tuple[Tensor, Tensor | None]:
    """The weight and bias of one product for all of `layers`, which keep working on their parts of the same memory."""
    weight = torch.cat([layer.weight for layer in layers])
    for layer, part in zip(layers, weight.split([layer.out_features for layer in layers]), strict=True):
        layer.weight = nn.Parameter(part, requires_grad=False)
    return weight, None if layers[0].bias is None else torch.cat([layer.bias for layer in layers])


def _normed(states: Tensor, norm: Any) -> Tensor:
    return rms_norm(states, norm.weight.shape, norm.weight, norm.variance_epsilon)


class BlockStep:
    """A Llama-like block's forward for one new token a row. The block itself stays whole, for all other work."""

    def __init__(self, block: Any) -> None:
        self.block, attention = block, block.self_attn
        projections = attention.q_proj, attention.k_proj, attention.v_proj
        self.heads = [layer.out_features // attention.head_dim for layer in projections]
        self.query_key_value = _joined(*projections)
        self.gate_up = _joined(block.mlp.gate_proj, block.mlp.up_proj)
        self.head_gains, self.head_epsilon = None, 0.0
        if hasattr(attention, "q_norm"):
            norms = zip((attention.q_norm, attention.k_norm), self.heads, strict=False)
            self.head_gains = torch.cat([norm.weight.expand(heads, -1) for norm, heads in norms])
            self.head_epsilon = attention.q_norm.variance_epsilon

    def __call__(self, residual: Tensor, position_embeddings: tuple[Tensor, Tensor], **options: Any) -> Tensor:
        block, attention = self.block, self.block.self_attn
        heads = linear(_normed(residual, block.input_layernorm), *self.query_key_value)
        heads = torch.unflatten(heads, -1, (-1, attention.head_dim))
        kernels.rotate(heads[:, :, : -self.heads[-1]], *position_embeddings, self.head_gains, self.head_epsilon)
        query, key, value = heads.transpose(1, 2).split_with_sizes(self.heads, dim=1)
        mixed, _ = kv_cache_attention(attention, query, key, value, None, scaling=attention.scaling, **options)
        residual = attention.o_proj(mixed.flatten(2)).add_(residual)
        gate_up = linear(_normed(residual, block.post_attention_layernorm), *self.gate_up)
        output: Tensor = block.mlp.down_proj(kernels.swiglu(gate_up)).add_(residual)
        return output


_STEPS: WeakKeyDictionary[Model, list[BlockStep]] = WeakKeyDictionary()


@contextmanager
def _fused_steps(model: Model, opened: Collection[int]) -> Iterator[None]:
    """Only each block's `forward` is replaced, so its hooks still steer. Those `opened` by hooks inside stay whole."""
    if model not in _STEPS:
        fuses = model.architecture in FUSED_ARCHITECTURES and model.config.hidden_act == "silu"
        _STEPS[model] = [BlockStep(block) for block in model.blocks] if fuses else []
    steps = [step for index, step in enumerate(_STEPS[model]) if index not in opened]
    for step in steps:
        step.block.forward = step
    try:
        yield
    finally:
        for step in steps:
            del step.block.forward


class KernelRunner(FastRunner):
    @property
    def kv_cache_type(self) -> type[KVCache]:
        return KernelKVCache

    def step(self, tokens: Tensor, positions: Tensor, duplicates: DuplicateRows) -> Tensor:
        with _fused_steps(self.model, {hook.block for hook in self.steering.hooks if hook.inside_block}):
            return super().step(tokens, positions, duplicates)
