"""Samples of a cell that have drawn the same tokens so far. The model steps once for them all."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

LEAST_SAVING = 1 / 32  # of the rows; below it, copying to the duplicates costs more than it saves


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
