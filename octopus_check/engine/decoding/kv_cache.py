"""Keys and values of rows that started together. Samples of one cell share their prompt's."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

KEYS, VALUES = 0, 1


class KVCache:
    def __init__(self, layers: int, like: Tensor, lengths: Sequence[int], counts: Sequence[int], room: int) -> None:
        """`counts` rows start from each cell's prompt. `like` is any keys of the model: [_, heads, _, head width]."""
        (_, heads, _, width), longest, self.device = like.shape, max(lengths), like.device
        self.prompts = like.new_empty((layers, 2, len(lengths), heads, longest, width))
        self.own = like.new_empty((layers, 2, sum(counts), heads, room, width))
        self.padding = torch.arange(longest, device=self.device) >= torch.tensor(lengths, device=self.device)[:, None]
        self.cursor = torch.zeros(1, dtype=torch.long, device=self.device)  # on the device, so that graphs can move it
        # As in sdpa, since Pythia's scores pass float16's largest number. A GPU is spared a copy of bfloat16 keys.
        self.score_dtype = torch.bfloat16 if like.is_cuda and like.dtype == torch.bfloat16 else torch.float32
        self.filled = 0  # own positions, once the steps that are reserved have run
        self.span = 0  # own positions that the present step reads
        self._seat(np.repeat(np.arange(len(counts)), counts))

    @property
    def rows(self) -> int:
        return len(self.cell)

    @property
    def bytes(self) -> int:
        return self.own.nbytes + self.prompts.nbytes

    def store(self, layer: int, cells: Tensor, keys: Tensor, values: Tensor) -> None:
        """Of some cells' prompts, each [cells, heads, longest prompt, head width], with any finite padding."""
        self.prompts[layer, KEYS, cells], self.prompts[layer, VALUES, cells] = keys, values

    def _seat(self, cell: NDArray[np.int64]) -> None:
        """Give each row a seat in a [cells, seats] grid, from which one product reads a prompt for all its rows."""
        self.cell = cell
        order = np.argsort(cell, kind="stable")
        seat = np.empty_like(cell)
        seat[order] = np.arange(len(cell)) - np.searchsorted(cell[order], cell[order])
        self.seats = int(seat.max()) + 1
        cells, heads = self.prompts.shape[2:4]
        place = ((cell[:, None] * heads + np.arange(heads)) * self.seats + seat[:, None]).ravel()
        occupant = np.zeros(cells * heads * self.seats, np.int64)  # an empty seat repeats row 0, and is never read
        occupant[place] = np.arange(len(place))
        self.place = torch.tensor(place, device=self.device)
        self.occupant = torch.tensor(occupant, device=self.device)
        hidden = self.padding[torch.tensor(cell, device=self.device)].repeat_interleave(heads, dim=0)[:, None]
        self.prompt_bias = torch.zeros_like(hidden, dtype=self.prompts.dtype).masked_fill(hidden, -torch.inf)

    def begin_step(self, query_heads: int) -> None:
        self.span += 1

    def end_step(self) -> None:
        self.cursor += 1

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float, cap: float | None) -> Tensor:
        """query [rows, query heads, 1, width], key and value [rows, heads, 1, width] -> like query."""
        own, prompts = self.own[layer, :, : self.rows], self.prompts[layer].flatten(1, 2)
        own[KEYS].index_copy_(2, self.cursor, key)
        own[VALUES].index_copy_(2, self.cursor, value)
        own = own[:, :, :, : self.span].flatten(1, 2)
        # Query heads that share a key head become rows of one product, so no key is repeated.
        folded = (query.to(self.score_dtype) * scale).reshape(own.shape[1], -1, query.shape[-1])
        prompt_keys, own_keys = prompts[KEYS].to(self.score_dtype), own[KEYS].to(self.score_dtype)
        scores = torch.cat([self._shared(folded, prompt_keys.mT), torch.bmm(folded, own_keys.mT)], dim=-1)
        if cap is not None:
            scores = torch.tanh(scores / cap) * cap
        longest = prompts.shape[2]
        scores[..., :longest].add_(self.prompt_bias)
        weights = scores.softmax(-1, dtype=torch.float32).to(query.dtype)
        on_prompt, on_own = weights.split_with_sizes([longest, self.span], dim=-1)
        return self._shared(on_prompt, prompts[VALUES]).add_(torch.bmm(on_own, own[VALUES])).view(query.shape)

    def _shared(self, by_row: Tensor, by_cell: Tensor) -> Tensor:
        """[rows * heads, group, m] times each row's [cells * heads, m, n] -> [rows * heads, group, n]"""
        seated = by_row.index_select(0, self.occupant).view(len(by_cell), -1, by_row.shape[-1])
        return torch.bmm(seated, by_cell).view(len(self.occupant), by_row.shape[1], -1).index_select(0, self.place)

    def keep(self, alive: NDArray[np.bool_]) -> NDArray[np.int64]:
        """Drop finished rows by moving the last ones into their places. Returns where each kept row was."""
        count = int(alive.sum())
        order = np.arange(count)
        holes, movers = np.flatnonzero(~alive[:count]), np.flatnonzero(alive[count:]) + count
        order[holes] = movers
        for hole, mover in zip(holes, movers, strict=True):
            self.own[:, :, hole, :, : self.filled] = self.own[:, :, mover, :, : self.filled]
        if count <= self.own.shape[2] // 2:
            smaller = self.own.new_empty((*self.own.shape[:2], count, *self.own.shape[3:]))
            smaller[..., : self.filled, :] = self.own[:, :, :count, :, : self.filled]
            self.own = smaller
        cells, cell = np.unique(self.cell[order], return_inverse=True)
        if len(cells) <= self.prompts.shape[2] * 3 // 4:
            kept = torch.tensor(cells, device=self.device)
            self.prompts, self.padding = self.prompts.index_select(2, kept), self.padding[kept]
            self._seat(cell)
        else:
            self._seat(self.cell[order])
        return order
