"""Texts laid end to end in one row, with no padding, and with each beginning that they share computed once."""

import itertools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

from octopus_check.core.data.models import Tokens, shared_length

ATTENTION = "octopus_prefixes"
QUERIES = 64  # attended at a time, which skips most keys that a causal mask would hide


def node_count(texts: Sequence[Tokens]) -> int:
    return sum(map(len, texts)) - sum(itertools.starmap(shared_length, itertools.pairwise(texts)))


class PrefixTree:
    """Each text shares what it can with the one before it, so in sorted order no prefix has two nodes.

    Texts whose `boundaries` differ share nothing from the first of them on, as they are steered differently there.
    """

    def __init__(self, texts: Sequence[Tokens], boundaries: Sequence[int] | None = None) -> None:
        tokens: list[int] = []
        positions: list[int] = []
        parents: list[int] = []
        self.paths: list[Tensor] = []  # each text's nodes
        path: list[int] = []
        for index, text in enumerate(texts):
            shared = shared_length(texts[index - 1], text) if index else 0
            if boundaries and boundaries[index - 1] != boundaries[index]:
                shared = min(shared, boundaries[index - 1], boundaries[index])
            path = [*path[:shared], *range(len(tokens), len(tokens) + len(text) - shared)]
            tokens += text[shared:]
            positions += range(shared, len(text))
            parents += [-1, *path][shared:-1]
            self.paths.append(torch.tensor(path))
        self.tokens, self.positions = torch.tensor([tokens]), torch.tensor([positions])
        ends = _subtree_ends(parents)
        self.parts = [_Part(start, min(start + QUERIES, len(tokens)), ends) for start in range(0, len(tokens), QUERIES)]

    def attend(self, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        """Each [rows, heads, nodes, width] -> [rows, nodes, query heads, width]"""
        mixed = []
        for part, queries in zip(self.parts, query.split(QUERIES, dim=2), strict=True):
            keys, values = (each.transpose(1, 2).index_select(1, part.keys).transpose(1, 2) for each in (key, value))
            attended = scaled_dot_product_attention(queries, keys, values, part.mask(), scale=scale, enable_gqa=True)
            mixed.append(attended.transpose(1, 2))
        return torch.cat(mixed, dim=1)


def _subtree_ends(parents: Sequence[int]) -> Tensor:
    """Nodes are in depth-first order, so a node's descendants are those after it and before its end."""
    ends = list(range(1, len(parents) + 1))
    for node in reversed(range(len(parents))):
        if (parent := parents[node]) >= 0:
            ends[parent] = max(ends[parent], ends[node])
    return torch.tensor(ends)


class _Part:
    """Consecutive nodes, which may be of many short texts. They see at most each other and the first's ancestors."""

    def __init__(self, start: int, stop: int, ends: Tensor) -> None:
        self.nodes = torch.arange(start, stop)[:, None]
        self.keys = (ends[:stop] > start).nonzero()[:, 0]
        self.ends = ends[self.keys]

    def mask(self) -> Tensor:
        """Made for each use, since all parts' masks of a long text would take the square of its length."""
        return (self.keys <= self.nodes) & (self.nodes < self.ends)


def _tree_attention(
    _module: nn.Module, query: Tensor, key: Tensor, value: Tensor, _mask: None, *, tree: PrefixTree, **options: Any
) -> tuple[Tensor, None]:
    return tree.attend(query, key, value, options["scaling"]), None


AttentionInterface.register(ATTENTION, _tree_attention)
