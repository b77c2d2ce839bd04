"""Keys and values in blocks of positions, on a CPU. Samples of one cell share their prompt's blocks.

A CPU's matrix routines are slow on products as thin as attention's. A weighted sum of rows, `embedding_bag`, runs at
the speed of memory, and serves for both products: a block of keys is stored as a row for each dimension.
Keys are float32 in any model, since scores take their dtype, and Pythia's pass float16's largest number.
"""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import pad

# Positions in a block. Longer rows are summed faster, but more of a short text's block stays empty.
SHORT_BLOCK, BLOCK = 16, 32


def block_for(room: int) -> int:
    return SHORT_BLOCK if room <= SHORT_BLOCK else BLOCK


def is_paged(device: torch.device) -> bool:
    return device.type == "cpu"


class Bags:
    """Which rows of a matrix to sum: `rows` is [..., rows in each sum]."""

    def __init__(self, rows: Tensor) -> None:
        self.rows = rows.flatten()
        self.starts = torch.arange(0, len(self.rows) + 1, rows.shape[-1], dtype=rows.dtype)

    def sums(self, matrix: Tensor, weights: Tensor) -> Tensor:
        return torch.embedding_bag(
            matrix, self.rows, self.starts, per_sample_weights=weights.flatten(), include_last_offset=True
        )[0]


class PagedKVCache:
    """It is used as `KVCache` is."""

    def __init__(self, layers: int, like: Tensor, lengths: Sequence[int], counts: Sequence[int], room: int) -> None:
        (_, self.heads, _, self.width), cells, self.longest = like.shape, len(lengths), max(lengths)
        cell = torch.tensor(np.repeat(np.arange(cells), counts))
        self.room, self.block, self.lengths = room, block_for(room), torch.tensor(lengths)[cell]
        self.filled = 0  # own positions, once the steps that are reserved have run
        self.span = 0  # own positions that the present step reads
        self.first = -self.longest % self.block  # the prompts end with a block, so that no row writes to a shared one
        self.used = cells * self.heads * self._blocks(self.longest)
        self.table = torch.arange(self.used, dtype=torch.int32).view(cells, self.heads, -1)[cell]  # each row's blocks
        self.key_bags: Bags | None = None
        self.keys = [self._empty(torch.float32, self.width, self.block) for _ in range(layers)]
        self.values = [self._empty(like.dtype, self.block, self.width) for _ in range(layers)]
        self.allocated_rows = self.rows

    @property
    def rows(self) -> int:
        return len(self.table)

    @property
    def bytes(self) -> int:
        return sum(blocks.nbytes for blocks in (*self.keys, *self.values))

    def _blocks(self, positions: int) -> int:
        return -(-positions // self.block)

    def _empty(self, dtype: torch.dtype, *shape: int) -> Tensor:
        """Room for all that the rows may yet need. Blocks are used in order, so the rest is never touched."""
        unopened = self._blocks(self.room) - self._blocks(self.span)
        return torch.empty(self.used + self.rows * self.heads * unopened, *shape, dtype=dtype)

    def store(self, layer: int, cells: Tensor, keys: Tensor, values: Tensor) -> None:
        by_cell = -1, self.heads, self._blocks(self.longest)
        key_blocks, value_blocks = (each[layer][: self.used].unflatten(0, by_cell) for each in (self.keys, self.values))
        key_blocks[cells] = pad(keys.float(), (0, 0, self.first, 0)).unflatten(2, (-1, self.block)).mT
        value_blocks.flatten(2, 3)[cells, :, self.first :] = values

    def _open_blocks(self) -> None:
        opened = torch.arange(self.used, self.used + self.rows * self.heads, dtype=torch.int32)
        self.table = torch.cat([self.table, opened.view(self.rows, self.heads, 1)], dim=2)
        self.used, self.key_bags = self.used + len(opened), None

    def begin_step(self, query_heads: int) -> None:
        self.slot = self.span % self.block
        if self.slot == 0:
            self._open_blocks()
        self.newest = self.table[:, :, -1].flatten().long()
        self.span += 1
        self.seen = slice(self.first, self.first + self.longest + self.span)  # the rest of the blocks is undefined
        by_query = self.table.repeat_interleave(query_heads // self.heads, dim=1)[..., None]
        self.key_bags = self.key_bags or Bags(by_query * self.width + torch.arange(self.width, dtype=torch.int32))
        places = by_query * self.block + torch.arange(self.block, dtype=torch.int32)
        self.value_bags = Bags(places.flatten(2)[..., self.seen])
        positions = torch.arange(self.longest + self.span)
        self.bias = torch.where((self.lengths[:, None, None] <= positions) & (positions < self.longest), -torch.inf, 0)

    def end_step(self) -> None:
        """The position is kept on the host."""

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float, cap: float | None) -> Tensor:
        """query [rows, query heads, 1, width], key and value [rows, heads, 1, width] -> like query."""
        assert self.key_bags is not None
        keys, values = self.keys[layer], self.values[layer]
        keys[:, :, self.slot].index_copy_(0, self.newest, key.float().reshape(-1, self.width))
        values[:, self.slot].index_copy_(0, self.newest, value.reshape(-1, self.width))
        scores = self.key_bags.sums(keys.view(-1, self.block), query.float().expand(-1, -1, self.table.shape[2], -1))
        scores = scores.view(*query.shape[:2], -1)[..., self.seen]
        if cap is not None:
            scores, scale = (scores * (scale / cap)).tanh_(), cap
        weights = torch.add(self.bias, scores, alpha=scale).softmax(-1).to(values.dtype)
        return self.value_bags.sums(values.view(-1, self.width), weights).view(query.shape)

    def keep(self, alive: NDArray[np.bool_]) -> NDArray[np.int64]:
        """Drop finished rows. Returns where each kept row was."""
        order = np.flatnonzero(alive)
        self.table, self.lengths, self.key_bags = self.table[order], self.lengths[order], None
        if self.rows <= self.allocated_rows // 2:
            self._compact()
        return order

    def _compact(self) -> None:
        """One layer at a time, so that the cache is never held twice."""
        kept, table = self.table.unique(return_inverse=True)
        self.table, self.used, self.allocated_rows = table.int(), len(kept), self.rows
        for by_layer in (self.keys, self.values):
            for layer in range(len(by_layer)):
                old = by_layer[layer]
                by_layer[layer] = self._empty(old.dtype, *old.shape[1:])
                torch.index_select(old, 0, kept, out=by_layer[layer][: self.used])
