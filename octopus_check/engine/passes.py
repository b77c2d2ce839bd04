"""Passes of the unsteered model over whole texts, in batches, as far as a tapped point."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from typing import Any

import torch
from torch import Tensor

from octopus_check.datatypes.models import Tokens
from octopus_check.engine import memory, prefixes
from octopus_check.engine.model import Model

BATCH_TOKENS = {"cpu": 2048}  # beyond this, a CPU's activations leave its cache
DEVICE_BATCH_TOKENS = 16384
MOST_TEXTS = 128  # in a batch, however much they share
MOST_PADDING = 1.15

Tap = Callable[[Callable[[Tensor], Tensor]], AbstractContextManager[None]]


class _Reached(Exception):
    """Ends a forward pass at the tapped point."""


def _tapped(model: Model, tap: Tap, tokens: Tensor, **inputs: Any) -> Tensor:
    caught = []

    def catch(states: Tensor) -> Tensor:
        caught.append(states)
        raise _Reached

    with model.running(), tap(catch), suppress(_Reached):
        model.network(tokens, use_cache=False, **inputs)
    return caught[0]


class Padded:
    """A row for each text, through the model's own attention."""

    @staticmethod
    def rank(text: Tokens) -> Tokens:
        return (-len(text),)

    @staticmethod
    def fitting(texts: Sequence[Tokens], budget: int) -> int:
        longest = len(texts[0])
        return sum(len(text) * MOST_PADDING >= longest for text in texts[: max(1, budget // longest)])

    @staticmethod
    def states(model: Model, texts: Sequence[Tokens], starts: Sequence[int], tap: Tap) -> list[Tensor]:
        tokens, _ = model.padded(texts)  # padding on the right needs no mask
        rows = _tapped(model, tap, tokens, attention_mask=torch.ones_like(tokens))
        return [row[start : len(text)] for row, text, start in zip(rows, texts, starts, strict=True)]


class Shared:
    """One row for all, as a tree of their prefixes."""

    @staticmethod
    def rank(text: Tokens) -> Tokens:
        return text

    @staticmethod
    def fitting(texts: Sequence[Tokens], budget: int) -> int:
        # The first text is free, so that a prompt longer than the budget is still shared.
        for count in range(1, len(texts)):
            budget -= len(texts[count]) - prefixes.shared_length(texts[count - 1], texts[count])
            if budget < 0:
                return count
        return len(texts)

    @staticmethod
    def states(model: Model, texts: Sequence[Tokens], starts: Sequence[int], tap: Tap) -> list[Tensor]:
        tree = prefixes.PrefixTree(texts, model.dtype)
        with model.attention(prefixes.ATTENTION):
            nodes = _tapped(model, tap, tree.tokens, position_ids=tree.positions, tree=tree)[0]
        return [nodes.index_select(0, path[start:]) for path, start in zip(tree.paths, starts, strict=True)]


def read(model: Model, texts: Sequence[Tokens], starts: Sequence[int], tap: Tap) -> Iterator[list[tuple[int, Tensor]]]:
    """Batches of (index, states [positions from the text's start on, width] at `tap`). Nothing later is computed."""
    capped = getattr(model.config, "attn_logit_softcapping", None) is not None
    shares = model.device.type == "cpu" and not capped and model.attends_plainly(max(map(len, texts), default=0))
    layout = Shared if shares else Padded
    order = sorted(range(len(texts)), key=lambda index: layout.rank(texts[index]))
    budget, most, done = BATCH_TOKENS.get(model.device.type, DEVICE_BATCH_TOKENS), MOST_TEXTS, 0
    while done < len(order):
        count = layout.fitting([texts[index] for index in order[done : done + most]], budget)
        batch = order[done : done + count]
        try:
            states = layout.states(model, [texts[index] for index in batch], [starts[index] for index in batch], tap)
        except (RuntimeError, MemoryError) as error:
            if count == 1 or not memory.is_out_of_memory(error):
                raise
            most = count // 2
            continue
        yield list(zip(batch, states, strict=True))
        done += count
