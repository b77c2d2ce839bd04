"""Llama's block in a third of the operations. On a CPU, each one is a pass over memory and a call from Python."""

import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from transformers.modeling_utils import ALL_ATTENTION_FUNCTIONS
from transformers.models.llama.modeling_llama import eager_attention_forward

from octopus_check.engine.model.packing import PackedLinear

# Their blocks differ only in biases and in Qwen3's norm of each head. Each has a parity test.
FUSED_ARCHITECTURES = frozenset({"llama", "mistral", "qwen2", "qwen3"})
PACKING_THREADS = 4


def fuse_blocks(decoder: Any, dtype: torch.dtype) -> None:
    def fuse(index: int) -> None:
        decoder.layers[index] = FusedBlock(decoder.layers[index], dtype)

    with ThreadPoolExecutor(min(torch.get_num_threads(), PACKING_THREADS)) as pool:  # one packing uses one core
        list(pool.map(fuse, range(len(decoder.layers))))
    decoder.rotary_emb.register_forward_hook(lambda _module, _inputs, waves: _turns(*waves))


def _turns(cosines: Tensor, sines: Tensor) -> Tensor:
    """Rotary embeddings as unit complex numbers, [rows, positions, 1, head width / 2]."""
    return torch.complex(cosines.float(), sines.float()).chunk(2, dim=-1)[0][:, :, None].contiguous()


def _paired(by_head: Tensor, width: int) -> Tensor:
    """Put each pair of dimensions that rotate together side by side. Queries and keys move alike, so scores stay."""
    return torch.unflatten(by_head, 0, (-1, 2, width // 2)).transpose(1, 2).flatten(0, 2)


class Norm(nn.Module):
    """An RMS norm up to its `gain`, which the layer after it applies."""

    def __init__(self, norm: Any) -> None:
        super().__init__()
        width = len(norm.weight)
        self.gain: Tensor = norm.weight.float() * math.sqrt(width)
        self.floor = torch.tensor(math.sqrt(norm.variance_epsilon * width))

    def length(self, states: Tensor) -> Tensor:
        length: Tensor = torch.linalg.vector_norm(states, dim=-1, keepdim=True).hypot_(self.floor)
        return length

    def forward(self, states: Tensor) -> Tensor:
        return states / self.length(states)


class FusedBlock(nn.Module):
    def __init__(self, block: Any, dtype: torch.dtype) -> None:
        super().__init__()
        packed = partial(PackedLinear, dtype=dtype)
        attention, mlp = block.self_attn, block.mlp
        # transformers' attention functions read these from the module that calls them.
        self.config, self.layer_idx, self.is_causal = attention.config, attention.layer_idx, True
        self.num_key_value_groups, self.scaling = attention.num_key_value_groups, attention.scaling
        self.width = width = attention.head_dim
        query, key, value = attention.q_proj, attention.k_proj, attention.v_proj
        self.heads = [layer.out_features // width for layer in (query, key, value)]
        self.attention_norm, self.mlp_norm = Norm(block.input_layernorm), Norm(block.post_attention_layernorm)

        def joined(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
            return torch.cat([_paired(query, width), _paired(key, width), value])

        bias = None if value.bias is None else joined(query.bias, key.bias, value.bias)
        weight = joined(query.weight, key.weight, value.weight)
        self.query_key_value = packed(weight, bias, self.attention_norm.gain)
        norms = [Norm(getattr(attention, name)) for name in ("q_norm", "k_norm") if hasattr(attention, name)]
        self.head_norm = norms[0] if norms else None
        if norms:
            gains = zip(norms, self.heads, strict=False)
            self.head_gains = torch.cat([_paired(norm.gain, width).expand(heads, -1) for norm, heads in gains])
        self.output = packed(attention.o_proj.weight, attention.o_proj.bias)
        self.gate = packed(mlp.gate_proj.weight, mlp.gate_proj.bias, self.mlp_norm.gain)
        self.up = packed(mlp.up_proj.weight, mlp.up_proj.bias, self.mlp_norm.gain)
        self.down = packed(mlp.down_proj.weight, mlp.down_proj.bias)
        self.activation = None if self.config.hidden_act == "silu" else mlp.act_fn
        self.changes: list[tuple[str, Callable[[Tensor], Tensor]]] = []  # each with its place

    @contextmanager
    def hooked(self, place: str, change: Callable[[Tensor], Tensor]) -> Iterator[None]:
        """Pass the activations at a place inside the block through `change`, as the block that it replaces has them."""
        self.changes.append((place, change))
        try:
            yield
        finally:
            self.changes.remove((place, change))

    def forward(
        self, residual: Tensor, attention_mask: Any, position_embeddings: Tensor, past_key_values: Any, **options: Any
    ) -> Tensor:
        query, key, value = self._heads(residual, position_embeddings)
        if past_key_values is not None:
            key, value = past_key_values.update(key, value, self.layer_idx)
        attend = ALL_ATTENTION_FUNCTIONS.get_interface(self.config._attn_implementation, eager_attention_forward)
        mixed, _ = attend(self, query, key, value, attention_mask, scaling=self.scaling, **options)
        # A fused sum is rounded once, and a hooked one twice. In 16 bits, that would pass for an effect of the hook.
        if self.changes or residual.dtype != torch.float32:
            return self._finish_in_steps(residual, mixed.flatten(2))
        residual = self.output.combined(mixed.flatten(2), "add", residual)
        return self.down.combined(self._gated(self.mlp_norm.forward(residual)), "add", residual)

    def _gated(self, unit: Tensor) -> Tensor:
        gate = self.gate.forward(unit, "swish") if self.activation is None else self.activation(self.gate.forward(unit))
        return self.up.combined(unit, "mul", gate)

    def _finish_in_steps(self, residual: Tensor, heads: Tensor) -> Tensor:
        """Only queries and keys are permuted, so the heads' outputs are in their usual order."""
        attention = self._through(self.output.forward(self._through(heads, "z")), "attn_raw", "attn_out")
        residual = self._through(residual + attention, "resid_mid")
        # The norm's gain is folded into the product that follows, so the MLP's input is made only to be read.
        unit = self.mlp_norm.forward(residual)
        if self.changes:
            self._through(unit * math.sqrt(unit.shape[-1]), "mlp_normalized")
            self._through((unit * self.mlp_norm.gain).to(unit.dtype), "mlp_in")
        neurons = self._through(self._gated(unit), "mlp_post")
        return residual + self._through(self.down.forward(neurons), "mlp_raw", "mlp_out")

    def _through(self, states: Tensor, *places: str) -> Tensor:
        for place, change in self.changes:
            if place in places:
                states = change(states)
        return states

    def _heads(self, residual: Tensor, turns: Tensor) -> tuple[Tensor, ...]:
        """Queries, keys and values, each [rows, heads, positions, head width]."""
        heads = self.query_key_value.forward(self.attention_norm.forward(residual)).float()  # for complex numbers
        heads = heads.view(*heads.shape[:2], -1, self.width)
        rotating = heads[:, :, : -self.heads[-1]]
        if self.head_norm is not None:
            rotating.div_(self.head_norm.length(rotating)).mul_(self.head_gains)
        rotating.view(torch.complex64).mul_(turns)
        return heads.to(residual.dtype).transpose(1, 2).split_with_sizes(self.heads, dim=1)
