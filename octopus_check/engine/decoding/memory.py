"""How much memory a batch takes, and how much it may take. `benchmarks.engine.memory` measures these estimates."""

from typing import Any

import torch

from octopus_check.core.data.requests import Sampling
from octopus_check.engine.decoding.paged_cache import block_for, is_paged
from octopus_check.engine.decoding.scheduler import Footprint, Prefill
from octopus_check.engine.loading import devices
from octopus_check.engine.model.network import Model

USABLE_SHARE = 0.75  # of free memory; the rest is for the allocator's gaps and for other programs
# More rows than this no longer speed up the matrix products, and only hold memory.
MOST_ROWS = {"cpu": 384, "mps": 256, "cuda": 2048}
FLOAT32 = 4
# How many tensors of each width are alive at once, at most.
RESIDUAL_COPIES, MLP_COPIES, FEATURE_COPIES, SCORE_COPIES = 10, 4, 8, 4
BAG_COPIES = 3  # of the query, for each block of a paged cache
LOGIT_COPIES, PENALTY_COPIES, SORTING_COPIES = 4, 4, 6
# The fast path copies a cache once half of its rows have left. transformers' is copied as it grows.
FAST_CACHE_COPIES, PLAIN_CACHE_COPIES = 1.5, 2


def usable_bytes(device: torch.device) -> int:
    return int(devices.own_free_bytes(device) * USABLE_SHARE)


def encoding_bytes(values: int) -> int:
    """What a clamp works in, for so many of an SAE's activations at a time."""
    return FLOAT32 * FEATURE_COPIES * values


def _layers(model: Model) -> list[Any]:
    """Each block's config. Gemma 4's heads differ from block to block."""
    config = model.config
    return list(config.per_layer_config) if config.is_heterogeneous else [config] * config.num_hidden_layers


def _head_width(layer: Any) -> int:
    return int(getattr(layer, "head_dim", None) or layer.hidden_size // layer.num_attention_heads)


def bytes_per_position(model: Model) -> int:
    """Of the keys and values in all blocks."""
    widths = (
        _head_width(layer) * (getattr(layer, "num_key_value_heads", None) or layer.num_attention_heads)
        for layer in _layers(model)
    )
    return int(sum(widths) * (model.dtype.itemsize + (FLOAT32 if is_paged(model.device) else model.dtype.itemsize)))


class MemoryEstimate:
    def __init__(self, model: Model, sampling: Sampling) -> None:
        self.model, self.sampling, layers = model, sampling, _layers(model)
        self.cached = bytes_per_position(model)
        self.heads = max(layer.num_attention_heads for layer in layers)
        self.width = max(model.config.hidden_size, self.heads * max(map(_head_width, layers)))
        inner = max(getattr(layer, "intermediate_size", None) or 4 * layer.hidden_size for layer in layers)
        self.block = block_for(sampling.max_new_tokens - 1) if is_paged(model.device) else 0
        self.token = FLOAT32 * (RESIDUAL_COPIES * self.width + MLP_COPIES * inner)

    def prefill(self, fast: bool) -> Prefill:
        """The fast path holds a pass's keys and values twice, until they are moved to its own cache."""
        holds_scores = self.model.config._attn_implementation != "sdpa" or self.model.device.type == "mps"
        pair = FLOAT32 * SCORE_COPIES * (self.heads if holds_scores else 1)
        return Prefill(self.token + 2 * self.cached * fast, pair)

    def step(self, longest: int) -> int:
        """What one row works in during a step, beside its cache."""
        sampling = self.sampling
        sorts = sampling.temperature > 0 and not sampling.top_k
        copies = LOGIT_COPIES + PENALTY_COPIES * (sampling.repetition_penalty != 1) + SORTING_COPIES * sorts
        bags = BAG_COPIES * self.width / self.block if self.block else 0
        attention = (SCORE_COPIES * self.heads + bags) * longest
        return int(self.token + FLOAT32 * (copies * self.model.config.vocab_size + attention))

    def footprint(self, fast: bool, longest: int) -> Footprint:
        if fast:
            position = int(FAST_CACHE_COPIES * self.cached)
        else:  # attention repeats one block's keys and values for each query head
            position = PLAIN_CACHE_COPIES * self.cached + 2 * self.width * self.model.dtype.itemsize
        # The prompt's first block and the row's last are partly empty.
        row = position * (self.sampling.max_new_tokens + 2 * self.block * fast) + self.step(longest)
        return Footprint(row, position, fast, Prefill() if fast else self.prefill(fast))
