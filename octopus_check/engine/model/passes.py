"""Passes of the model over whole texts, in batches, as far as a tapped point."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from itertools import chain
from typing import Any, Protocol, TypeVar

import torch
from torch import Tensor

from octopus_check.core.data.models import Tokens, shared_length
from octopus_check.core.errors import ClaimError
from octopus_check.engine.loading import devices
from octopus_check.engine.model import prefixes
from octopus_check.engine.model.network import Model

BATCH_TOKENS = {"cpu": 2048}  # beyond this, a CPU's activations leave its cache
DEVICE_BATCH_TOKENS = 16384
MOST_TEXTS = 128  # in a batch, however much they share
MOST_PADDING = 1.15

Tap = Callable[[Callable[[Tensor], Tensor]], AbstractContextManager[None]]
BatchResult = TypeVar("BatchResult")
WIDE_VALUES = 2**25  # held at a time
WIDE_POSITIONS = 160  # fill a matrix product; more would only ask the system for fresh pages


class _Reached(Exception):
    """Ends a forward pass at the tapped point."""


def tapped(model: Model, tap: Tap, tokens: Tensor, **inputs: Any) -> Tensor:
    caught = []

    def catch(states: Tensor) -> Tensor:
        caught.append(states)
        raise _Reached

    with model.running(), tap(catch), suppress(_Reached):
        model.network(tokens, use_cache=False, **inputs)
    return caught[0].flatten(0, 1)


class Padded:
    """A row for each text, through the model's own attention."""

    def __init__(self, model: Model, texts: Sequence[Tokens], boundaries: Sequence[int] | None = None) -> None:
        self.model = model
        self.tokens, _ = model.padded(texts)  # padding on the right needs no mask
        nodes = torch.arange(self.tokens.numel(), device=model.device).view_as(self.tokens)
        self.paths = [row[: len(text)] for row, text in zip(nodes, texts, strict=True)]

    @staticmethod
    def rank(text: Tokens) -> Tokens:
        return (-len(text),)

    @staticmethod
    def fitting(texts: Sequence[Tokens], budget: int) -> int:
        longest = len(texts[0])
        return sum(len(text) * MOST_PADDING >= longest for text in texts[: max(1, budget // longest)])

    def nodes(self, tap: Tap) -> Tensor:
        return tapped(self.model, tap, self.tokens, attention_mask=torch.ones_like(self.tokens))


class Shared:
    """One row for all, as a tree of their prefixes."""

    def __init__(self, model: Model, texts: Sequence[Tokens], boundaries: Sequence[int] | None = None) -> None:
        self.model, self.tree = model, prefixes.PrefixTree(texts, boundaries)
        self.tokens, self.paths = self.tree.tokens, self.tree.paths

    @staticmethod
    def rank(text: Tokens) -> Tokens:
        return text

    @staticmethod
    def fitting(texts: Sequence[Tokens], budget: int) -> int:
        # The first text is free, so that a prompt longer than the budget is still shared.
        for count in range(1, len(texts)):
            budget -= len(texts[count]) - shared_length(texts[count - 1], texts[count])
            if budget < 0:
                return count
        return len(texts)

    def nodes(self, tap: Tap) -> Tensor:
        with self.model.attention(prefixes.ATTENTION):
            return tapped(self.model, tap, self.tokens, position_ids=self.tree.positions, tree=self.tree)


class BatchLayout(Protocol):
    """How the texts of a batch lie in the model's input. Each token that is computed is a node."""

    tokens: Tensor
    paths: list[Tensor]  # each text's nodes

    def __init__(self, model: Model, texts: Sequence[Tokens], boundaries: Sequence[int] | None = None) -> None: ...

    @staticmethod
    def rank(text: Tokens) -> Tokens:
        """The order in which texts are batched."""

    @staticmethod
    def fitting(texts: Sequence[Tokens], budget: int) -> int:
        """How many of the first texts make a batch."""

    def nodes(self, tap: Tap) -> Tensor:
        """The states [nodes, width] at a tap."""


def batch_tokens(model: Model) -> int:
    return BATCH_TOKENS.get(model.device.type, DEVICE_BATCH_TOKENS)


def takes_our_attention(model: Model, texts: Sequence[Tokens]) -> bool:
    capped = getattr(model.config, "attn_logit_softcapping", None) is not None
    return not capped and model.attends_plainly(max(map(len, texts), default=0))


def can_share(model: Model, texts: Sequence[Tokens]) -> bool:
    return model.device.type == "cpu" and takes_our_attention(model, texts)


def in_batches(
    model: Model,
    texts: Sequence[Tokens],
    work: Callable[[list[int], BatchLayout], BatchResult],
    boundaries: Sequence[int] | None = None,
    layout: type[BatchLayout] | None = None,
) -> Iterator[BatchResult]:
    """What `work` makes of each batch, given its texts' indices. A batch that exhausts the memory is halved."""
    layout = layout or (Shared if can_share(model, texts) else Padded)
    order = sorted(range(len(texts)), key=lambda index: layout.rank(texts[index]))
    budget, most, done = batch_tokens(model), MOST_TEXTS, 0
    while done < len(order):
        count = layout.fitting([texts[index] for index in order[done : done + most]], budget)
        batch = order[done : done + count]
        own_boundaries = [boundaries[index] for index in batch] if boundaries else None
        try:
            found = work(batch, layout(model, [texts[index] for index in batch], own_boundaries))
        except (RuntimeError, MemoryError) as error:
            if not devices.is_out_of_memory(error):
                raise
            if count == 1:
                raise devices.too_little_memory(model.device, "one text", model.source) from error
            most = count // 2
            continue
        yield found
        done += count


def read(model: Model, texts: Sequence[Tokens], tap: Tap) -> Iterator[tuple[int, Tensor]]:
    """(index, the unsteered states [length, width] at `tap`), in any order. Nothing later is computed."""

    def by_text(batch: list[int], layout: BatchLayout) -> list[tuple[int, Tensor]]:
        nodes = layout.nodes(tap)
        return [(index, nodes[path]) for index, path in zip(batch, layout.paths, strict=True)]

    return chain.from_iterable(in_batches(model, texts, by_text))


def within_budget(sizes: Sequence[int], budget: int) -> Iterator[list[int]]:
    """The indices of runs of consecutive items whose sizes add up to at most `budget`, or of one that is larger."""
    run: list[int] = []
    used = 0
    for index, size in enumerate(sizes):
        if run and used + size > budget:
            yield run
            run, used = [], 0
        run.append(index)
        used += size
    if run:
        yield run


def in_parts(width: int, *columns: Tensor) -> Iterator[tuple[Tensor, ...]]:
    """Even parts of the columns' positions, few enough that `width` values for each can be held."""
    most = max(1, min(WIDE_POSITIONS, WIDE_VALUES // width))
    parts = max(1, -(-len(columns[0]) // most))
    return zip(*(column.tensor_split(parts) for column in columns), strict=True)


def finite(values: Tensor, model: Model) -> Tensor:
    if not values.isfinite().all():
        raise ClaimError(f"model {model.source.name} gives non-finite activations in {model.source.dtype}")
    return values
