"""Two ways to run a model step by step: with our attention over kv_caches, or with its own attention and cache."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from transformers import AttentionInterface

from octopus_check.core.data.models import Tokens
from octopus_check.engine.decoding.kv_cache import KVCache
from octopus_check.engine.decoding.paged_cache import PagedKVCache, is_paged
from octopus_check.engine.decoding.prefill import AnyKVCache, PromptPasses, most_prefill_tokens
from octopus_check.engine.model.network import Model
from octopus_check.engine.model.steering import PromptPlaces, Steering

LEAST_SAVING = 1 / 32  # of the rows; below it, copying to the duplicates costs more than it saves
ATTENTION = "octopus_kv_caches"


@dataclass(frozen=True)
class DuplicateRows:
    """With no indices, every row stands for itself."""

    first: Tensor | None = None  # [distinct rows], the first row with each text
    group: Tensor | None = None  # [rows], which distinct row stands for each

    @classmethod
    def among(cls, texts: Sequence[Hashable]) -> "DuplicateRows":
        earliest: dict[Hashable, int] = {}
        leaders = [earliest.setdefault(text, row) for row, text in enumerate(texts)]
        if len(earliest) > len(texts) * (1 - LEAST_SAVING):
            return cls()
        return cls(*torch.tensor(leaders).unique(return_inverse=True))

    def distinct(self, by_row: Tensor) -> Tensor:
        return by_row if self.first is None else by_row.index_select(0, self.first)

    def spread(self, by_distinct_row: Tensor) -> Tensor:
        return by_distinct_row if self.group is None else by_distinct_row.index_select(0, self.group)


class Runner(Protocol):
    refills: bool  # whether new rows can join rows that are under way
    merges_duplicates: bool  # whether it can step once for rows with the same text
    stride: int  # steps between two visits to the host

    @property
    def bytes(self) -> int: ...

    @property
    def steps_left(self) -> int:
        """Before some rows have used their whole token budget, and must leave."""

    def prefill(self, prompts: Sequence[Tokens], condition: Tensor, counts: Sequence[int]) -> tuple[Tensor, Tensor]:
        """Start `counts` rows from each prompt. Returns each prompt's logits and steering measures."""

    def reserve(self) -> int:
        """Make ready for up to `stride` steps, and return how many there is room for."""

    def step(self, tokens: Tensor, positions: Tensor, duplicates: DuplicateRows) -> Tensor:
        """[distinct rows, 1], [distinct rows, 1] -> logits [distinct rows, vocabulary]"""

    def keep(self, alive: NDArray[np.bool_]) -> NDArray[np.int64]:
        """Drop finished rows, and return where each kept row was."""


def kv_cache_attention(
    module: Any, query: Tensor, key: Tensor, value: Tensor, _mask: None, *, kv_caches: list[AnyKVCache], **options: Any
) -> tuple[Tensor, None]:
    duplicates: DuplicateRows = options["duplicates"]
    sizes = [kv_cache.rows for kv_cache in kv_caches]
    by_kv_cache = (duplicates.spread(each).split_with_sizes(sizes) for each in (query, key, value))
    parts = [
        kv_cache.attend(module.layer_idx, *own, options["scaling"], options.get("softcap"))
        for kv_cache, *own in zip(kv_caches, *by_kv_cache, strict=True)
    ]
    return duplicates.distinct(torch.cat(parts) if len(parts) > 1 else parts[0]).transpose(1, 2), None


AttentionInterface.register(ATTENTION, kv_cache_attention)


class FastRunner:
    refills = True

    def __init__(self, model: Model, steering: Steering, max_new_tokens: int, stride: int) -> None:
        self.model, self.steering, self.room, self.stride = model, steering, max_new_tokens - 1, stride
        self.kv_caches: list[AnyKVCache] = []
        self.prefill_tokens = most_prefill_tokens(model.device)
        self.merges_duplicates = model.device.type == "cpu" and stride == 1  # finding them needs the tokens on the host

    @property
    def kv_cache_type(self) -> type[AnyKVCache]:
        return PagedKVCache if is_paged(self.model.device) else KVCache

    @property
    def bytes(self) -> int:
        return sum(kv_cache.bytes for kv_cache in self.kv_caches)

    @property
    def steps_left(self) -> int:
        return min(self.room - kv_cache.filled for kv_cache in self.kv_caches)

    def prefill(self, prompts: Sequence[Tokens], condition: Tensor, counts: Sequence[int]) -> tuple[Tensor, Tensor]:
        new_cache = partial(self.kv_cache_type, lengths=list(map(len, prompts)), counts=counts, room=self.room)
        passes = PromptPasses(self.model, self.steering, prompts, condition, self.prefill_tokens)
        logits, measures, kv_cache = passes.run(new_cache)
        self.kv_caches.append(kv_cache)
        return logits, measures

    def reserve(self) -> int:
        steps = min(self.stride, self.steps_left)
        for kv_cache in self.kv_caches:
            kv_cache.filled += steps
        return steps

    def step(self, tokens: Tensor, positions: Tensor, duplicates: DuplicateRows) -> Tensor:
        for kv_cache in self.kv_caches:
            kv_cache.begin_step(self.model.config.num_attention_heads)
        with self.model.attention(ATTENTION):
            output = self.model.network(
                tokens, position_ids=positions, use_cache=False, kv_caches=self.kv_caches, duplicates=duplicates
            )
        for kv_cache in self.kv_caches:
            kv_cache.end_step()
        logits: Tensor = output.logits[:, 0]
        return logits

    def keep(self, alive: NDArray[np.bool_]) -> NDArray[np.int64]:
        orders, kept, start = [np.zeros(0, np.int64)], [], 0
        for kv_cache in self.kv_caches:
            own = alive[start : start + kv_cache.rows]
            if own.any():
                orders.append(start + (np.arange(len(own)) if own.all() else kv_cache.keep(own)))
                kept.append(kv_cache)
            start += len(own)
        self.kv_caches = kept
        return np.concatenate(orders)


class PlainRunner:
    refills = merges_duplicates = False
    bytes = 0
    stride = steps_left = 1  # its cache grows as needed

    def __init__(self, model: Model, steering: Steering) -> None:
        self.model, self.steering = model, steering
        self.cache: Any = None
        self.mask = torch.empty(0)

    def prefill(self, prompts: Sequence[Tokens], condition: Tensor, counts: Sequence[int]) -> tuple[Tensor, Tensor]:
        tokens, mask = self.model.padded(prompts, left=True)
        self.cache, self.mask = None, mask.long()
        openings = torch.tensor([[self.model.opening_length(prompt)] for prompt in prompts], device=tokens.device)
        rows = torch.arange(len(prompts), device=tokens.device)
        indices = self.mask.cumsum(1) - 1
        places = PromptPlaces(indices >= openings, rows, torch.full_like(rows, tokens.shape[1] - 1), indices)
        with self.steering.applied(condition, places) as measured, self.model.head_input(lambda h: h[:, -1:]):
            logits = self._forward(tokens, indices.clamp(min=0))
        self._select(np.repeat(np.arange(len(counts)), counts))
        return logits, measured

    def reserve(self) -> int:
        return 1

    def step(self, tokens: Tensor, positions: Tensor, duplicates: DuplicateRows) -> Tensor:
        self.mask = torch.cat([self.mask, torch.ones_like(tokens)], dim=1)
        return self._forward(tokens, positions)

    def keep(self, alive: NDArray[np.bool_]) -> NDArray[np.int64]:
        order = np.flatnonzero(alive)
        self._select(order)
        return order

    def _forward(self, tokens: Tensor, positions: Tensor) -> Tensor:
        numbered = {"position_ids": positions} if "position_ids" in self.model.parameters else {}
        output = self.model.network(
            tokens, attention_mask=self.mask, past_key_values=self.cache, use_cache=True, **numbered
        )
        self.cache = output.past_key_values
        logits: Tensor = output.logits[:, -1]
        return logits

    def _select(self, rows: NDArray[np.int64]) -> None:
        index = torch.tensor(rows, device=self.model.device)
        self.cache.reorder_cache(index)
        self.mask = self.mask[index]
