"""Texts laid end to end in one row, with no padding, and with each beginning that they share computed once."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

from octopus_check.datatypes.models import Tokens

ATTENTION = "octopus_prefixes"
QUERIES = 64  # attended at a time, which skips most keys that a causal mask would hide


def shared_length(earlier: Tokens, later: Tokens) -> int:
    differing = (at for at, (one, other) in enumerate(zip(earlier, later, strict=False)) if one != other)
    return next(differing, min(len(earlier), len(later)))


class PrefixTree:
    """Each text shares what it can with the one before it, so in sorted order no prefix has two nodes."""

    def __init__(self, texts: Sequence[Tokens], dtype: torch.dtype) -> None:
        tokens: list[int] = []
        positions: list[int] = []
        self.paths: list[Tensor] = []  # each text's nodes
        self.fresh: list[int] = []  # how many of them, at its end, no earlier text has
        path: list[int] = []
        for earlier, text in zip([(), *texts], texts, strict=False):
            shared = shared_length(earlier, text)
            path = [*path[:shared], *range(len(tokens), len(tokens) + len(text) - shared)]
            tokens += text[shared:]
            positions += range(shared, len(text))
            self.paths.append(torch.tensor(path))
            self.fresh.append(len(text) - shared)
        self.tokens, self.positions = torch.tensor([tokens]), torch.tensor([positions])
        longest = max(map(len, texts))
        self.bias = torch.full((QUERIES, longest), -torch.inf, dtype=dtype).triu(longest - QUERIES + 1)

    def attend(self, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        """Each [1, heads, nodes, width] -> [1, nodes, query heads, width]"""
        mixed = []
        for path, fresh, queries in zip(self.paths, self.fresh, query.split(self.fresh, dim=2), strict=True):
            keys, values = (
                each[0].transpose(0, 1).index_select(0, path).transpose(0, 1)[None] for each in (key, value)
            )
            for start in range(0, fresh, QUERIES):
                part = queries[:, :, start : start + QUERIES]
                seen = len(path) - fresh + start + part.shape[2]
                bias = self.bias[-part.shape[2] :, -seen:]
                attended = scaled_dot_product_attention(
                    part, keys[:, :, :seen], values[:, :, :seen], bias, scale=scale, enable_gqa=True
                )
                mixed.append(attended.transpose(1, 2))
        return torch.cat(mixed, dim=1)


def _tree_attention(
    _module: nn.Module, query: Tensor, key: Tensor, value: Tensor, _mask: None, *, tree: PrefixTree, **options: Any
) -> tuple[Tensor, None]:
    return tree.attend(query, key, value, options["scaling"]), None


AttentionInterface.register(ATTENTION, _tree_attention)
