"""All conditions' edits at one hook point, as tables that a pass looks its tokens up in."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from octopus_check.core.data.hook_points import HookPoint
from octopus_check.core.data.requests import Edit
from octopus_check.engine.model.donors import DonorStates
from octopus_check.engine.model.layouts import width_at
from octopus_check.engine.model.passes import within_budget
from octopus_check.engine.saes.sae import Sae
from octopus_check.modes.base import BatchedChange, EditsByCondition, EditSite, Mode, mode_named

DONOR_TOKENS = 8192  # changed at a time
Batching = Callable[[EditsByCondition], BatchedChange]


class ModeChange(NamedTuple):
    """What one mode adds, with one SAE. A table is [conditions, tokens], and its last column is for any later token."""

    change: BatchedChange
    source: HookPoint | None  # a transcoder's input
    acting: Tensor | None = None  # the condition that `change` takes each token for, if that is not its row's
    donated: tuple[Tensor, Tensor] | None = None  # each token's row of some values, and those values [rows, width]

    def of(self, inputs: Tensor, states: Tensor, condition: Tensor, indices: Tensor | None) -> Tensor:
        """`indices` are the tokens' in their prompts. New tokens have none."""
        if self.acting is None:
            return self.change(inputs, states, condition)
        later = self.acting.shape[1] - 1
        columns = torch.full_like(condition[:, None], later) if indices is None else indices.clamp(0, later)
        cells = condition[:, None], columns
        acting = self.acting[cells].expand(states.shape[:2]).flatten()
        inputs = inputs.expand(len(states), -1, -1)
        change = self.change(inputs.flatten(0, 1)[:, None], states.flatten(0, 1)[:, None], acting).view(states.shape)
        return change if self.donated is None else change + self.donated[1][self.donated[0][cells]]


def _in_parts(change: BatchedChange, tokens: int) -> BatchedChange:
    """An SAE takes so many tokens at a time."""

    def bounded(inputs: Tensor, states: Tensor, condition: Tensor) -> Tensor:
        columns = inputs.flatten(0, 1), states.flatten(0, 1), condition[:, None].expand(states.shape[:2]).flatten()
        parts = zip(*(each.split(tokens) for each in columns), strict=True)
        return torch.cat([change(*part) for part in parts]).view(states.shape)

    return bounded


class Site:
    """For either prompt or completion positions."""

    def __init__(self, hook: HookPoint, edits: EditsByCondition, donors: DonorStates, encoded: int) -> None:
        model = donors.model
        self._donors, self._encoded, self._tensor = donors, encoded, partial(torch.tensor, device=model.device)
        self._width = width_at(model.config, hook)
        self.edited = self._tensor([bool(own) for own in edits], dtype=torch.float32)
        self.adding: list[ModeChange] = []
        self.following: list[ModeChange] = []  # those that depend on the activations
        kinds = dict.fromkeys((edit.mode, edit.sae) for own in edits for edit in own)
        for kind in sorted(kinds, key=lambda kind: kind[1] is not None):
            alike = [[edit for edit in own if (edit.mode, edit.sae) == kind] for own in edits]
            mode, sae = mode_named(kind[0]), donors.saes(kind[1]) if kind[1] else None
            (self.adding if mode.adds else self.following).append(self._change(mode, sae, alike))

    def _change(self, mode: Mode, sae: Sae | None, edits: EditsByCondition) -> ModeChange:
        def batched(own: EditsByCondition) -> BatchedChange:
            change = mode.batched(own, EditSite(self._width, self._tensor, sae))
            return _in_parts(change, max(1, self._encoded // sae.feature_count)) if sae else change

        source = sae.hook if sae and sae.hook != sae.output_hook else None
        if not any(edit.tokens or edit.donors for own in edits for edit in own):
            return ModeChange(batched(edits), source)
        table, places = _by_token(edits)
        acting, distinct = _numbered([tuple(map(_without_place, own)) for _, own in places])
        change = batched([places[first][1] for first in distinct])
        rows = self._tensor(table)
        donated = self._donated(places, batched)
        return ModeChange(change, source, self._tensor(acting)[rows], None if donated is None else (rows, donated))

    def _donated(self, places: list[tuple[int, list[Edit]]], batched: Batching) -> Tensor | None:
        """[places, width]: what the edits at each would take out of their donors, which is what they put in."""
        taking = [(row, at, edit) for row, (at, own) in enumerate(places) for edit in own if edit.donors]
        if not taking:
            return None
        kinds, distinct = _numbered([_without_place(edit) for _, _, edit in taking])
        change = batched([[taking[first][2]] for first in distinct])
        keys = [(kind, edit.donors, _donor_token(edit, at)) for kind, (_, at, edit) in zip(kinds, taking, strict=True)]
        numbers, distinct = _numbered(keys)
        # All are changed in one call, and then averaged.
        inputs, states = zip(
            *([each[:, keys[first][2]] for each in self._donors.of(taking[first][2])] for first in distinct),
            strict=True,
        )
        values = torch.zeros(len(distinct), self._width, device=states[0].device)
        for part in within_budget(list(map(len, states)), DONOR_TOKENS):
            counts = self._tensor([len(states[at]) for at in part])
            owners = self._tensor(part).repeat_interleave(counts)
            condition = self._tensor([kinds[distinct[at]] for at in part]).repeat_interleave(counts)
            read, own = (torch.cat([each[at] for at in part])[:, None] for each in (inputs, states))
            values.index_add_(
                0, owners, change(read, own, condition)[:, 0] / -counts.repeat_interleave(counts)[:, None]
            )
        rows = self._tensor([row for row, _, _ in taking])
        return values.new_zeros(len(places), self._width).index_add_(0, rows, values[self._tensor(numbers)])


def _by_token(edits: EditsByCondition) -> tuple[NDArray[np.int64], list[tuple[int, list[Edit]]]]:
    """A table of each token's place, and for each place a token and its edits. Unnamed tokens share one place."""
    last = max((edit.tokens[-1] for own in edits for edit in own if edit.tokens), default=-1)
    table, places = np.zeros((len(edits), last + 2), np.int64), [(0, list[Edit]())]
    for row, own in zip(table, edits, strict=True):
        if everywhere := [edit for edit in own if not edit.tokens]:
            row[:] = len(places)
            places.append((0, everywhere))
        named: dict[int, list[Edit]] = {}
        for edit in own:
            for at in edit.tokens or ():
                named.setdefault(at, list(everywhere)).append(edit)
        for at, acting in named.items():
            row[at] = len(places)
            places.append((at, acting))
    return table, places


def _without_place(edit: Edit) -> Hashable:
    """Equal for an edit on any prompt, since its copies share their vectors."""
    return edit.levels, edit.features, edit.part, id(edit.vectors) if len(edit.vectors) else None


def _donor_token(edit: Edit, token: int) -> int:
    return 0 if edit.donors and edit.donors.pooled else token + edit.shift


def _numbered(keys: Sequence[Hashable]) -> tuple[list[int], list[int]]:
    """A number for each key, which equal ones share, and where each number first occurs."""
    first: dict[Hashable, tuple[int, int]] = {}
    numbers = [first.setdefault(key, (len(first), index))[0] for index, key in enumerate(keys)]
    return numbers, [index for _, index in first.values()]
