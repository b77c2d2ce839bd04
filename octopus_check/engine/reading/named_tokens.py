"""Texts whose edits name single tokens, and so differ from text to text. Many conditions share each pass."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache, partial
from typing import NamedTuple

import torch
from torch import Tensor

from octopus_check.core.data.models import SaeSource, Tokens
from octopus_check.engine.model.branches import Branches, Trunk
from octopus_check.engine.model.donors import DonorStates
from octopus_check.engine.model.network import Model
from octopus_check.engine.model.passes import (
    BatchLayout,
    Padded,
    Tap,
    batch_tokens,
    in_batches,
    takes_our_attention,
    within_budget,
)
from octopus_check.engine.model.steering import PHASES, Steering
from octopus_check.engine.reading.conditioned_batch import (
    Edits,
    SteeredPass,
    acting,
    last_edited_block,
    last_untouched_block,
    require_steered,
    resuming,
)
from octopus_check.engine.saes.sae import Sae


class EditedText(NamedTuple):
    tokens: Tokens
    boundary: int  # where its completion starts
    edits: Edits
    first_read: int

    @property
    def first_changed(self) -> int:
        """Before this token, the model computes what it would with no edits."""
        firsts = (
            min(edit.changed_tokens(self.tokens), default=len(self.tokens))
            if edit.tokens
            else self.boundary * (edit.positions == "completion")
            for edit in self.edits
        )
        return min(firsts)


# Takes a pass, the indices of its texts, and the nodes of each text's last tokens, back to `first_read` or further.
Work = Callable[[SteeredPass, list[int], list[Tensor]], dict[int, Tensor]]


class NamedTokenReader:
    def __init__(
        self, model: Model, texts: Sequence[EditedText], saes: Callable[[SaeSource], Sae], work: Work, compares: bool
    ) -> None:
        """`compares` says whether `work` needs the unsteered pass too."""
        self.model, self.texts, self.saes, self.work, self.compares = model, texts, saes, work, compares

    def read(self) -> Iterator[dict[int, Tensor]]:
        """What `work` gives, batch by batch."""
        tokens = [text.tokens for text in self.texts]
        if not takes_our_attention(self.model, tokens):
            return in_batches(self.model, tokens, self._whole, layout=Padded)
        owners: dict[Tokens, list[int]] = {}
        for index, own in enumerate(tokens):
            owners.setdefault(own, []).append(index)
        return in_batches(self.model, list(owners), partial(self._branched, list(owners.values())), layout=Trunk)

    def _donors(self, chosen: Iterable[int]) -> DonorStates:
        return DonorStates(self.model, (edit for index in chosen for edit in self.texts[index].edits), self.saes)

    def _whole(self, chosen: list[int], layout: BatchLayout) -> dict[int, Tensor]:
        """Through the model's own attention, which cannot start halfway."""
        unsteered = layout.nodes(self.model.head_input) if self.compares else None
        return self._steered(chosen, layout, self._donors(chosen), unsteered, nullcontext)

    def _branched(self, owned: list[list[int]], chosen: list[int], trunk: BatchLayout) -> dict[int, Tensor]:
        assert isinstance(trunk, Trunk)
        by_block: dict[int, list[tuple[int, int, int]]] = {}  # a text's index, its place in the trunk, and its start
        for place, owner in enumerate(chosen):
            for index in owned[owner]:
                text = self.texts[index]
                block = max(-1, last_untouched_block(text.edits, len(self.model.blocks)))
                by_block.setdefault(block, []).append((index, place, min(text.first_changed, text.first_read)))
        tokens = [self.texts[owned[owner][0]].tokens for owner in chosen]
        donors = self._donors(index for owner in chosen for index in owned[owner])
        unsteered, found = trunk.grow(by_block.keys() - {-1}), dict[int, Tensor]()
        for block, ends in by_block.items():
            for run in within_budget(
                [len(tokens[place]) - start for _, place, start in ends], batch_tokens(self.model)
            ):
                branches = Branches(self.model, tokens, [ends[at][1:] for at in run], trunk)
                output = cache(partial(_output, trunk, block, branches))
                own = unsteered[branches.in_trunk] if self.compares else None
                resumed = partial(resuming, self.model, block, output)
                found |= self._steered([ends[at][0] for at in run], branches, donors, own, resumed)
        return found

    def _steered(
        self,
        chosen: list[int],
        layout: BatchLayout | Branches,
        donors: DonorStates,
        unsteered: Tensor | None,
        resumed: Callable[[], AbstractContextManager[None]],
    ) -> dict[int, Tensor]:
        texts = [self.texts[index] for index in chosen]
        edits = tuple(edit for text in texts for edit in text.edits)
        conditions = [(), *(acting(text.edits, phase) for text in texts for phase in PHASES)]  # the first is padding's
        steering = Steering(self.model, conditions, self.saes, donors=donors)

        def run(tap: Tap) -> tuple[Tensor, Tensor | None]:
            with resumed(), steering.over_tokens(*self._places(texts, layout)) as measured:
                states = layout.nodes(tap)
            require_steered(self.model, edits, measured, len(steering.hooks))
            return states, measured

        return self.work(SteeredPass(run, last_edited_block(edits), unsteered), chosen, layout.paths)

    def _places(self, texts: Sequence[EditedText], layout: BatchLayout | Branches) -> tuple[Tensor, Tensor, Tensor]:
        """Each node's condition, its index in its text, and whether it is past the opening."""
        rows = [
            (1 + 2 * number + (at >= text.boundary), at, at >= opening)
            for number, (text, path) in enumerate(zip(texts, layout.paths, strict=True))
            for opening in [min(text.boundary, self.model.opening_length(text.tokens))]
            for at in range(len(text.tokens) - len(path), len(text.tokens))
        ]
        table = torch.zeros(layout.tokens.numel(), 3, dtype=torch.long, device=self.model.device)
        table[torch.cat(layout.paths)] = table.new_tensor(rows)
        return table[:, 0], table[:, 1], table[:, 2] > 0


def _output(trunk: Trunk, block: int, branches: Branches) -> Tensor:
    return trunk.outputs[block][:, branches.in_trunk]
