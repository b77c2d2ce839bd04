"""Edits to the residual stream, looked up for each row in tables on the device."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from octopus_check.datatypes.models import SaeSource
from octopus_check.datatypes.requests import Edit
from octopus_check.engine.model import Model
from octopus_check.engine.saes import Sae

# Columns of what the hooks measure for each row, summed over positions and layers.
VISITS, EDITED, RATIO, COSINE, INTENDED, LOST = range(6)
MEASURES = 6

Change = Callable[[Tensor, Tensor], Tensor]  # residual [rows, positions, width], condition [rows] -> what to add


class PromptSpan(NamedTuple):
    """Where each row's prompt lies in a padded batch; both are [rows]."""

    after_opening: Tensor  # the first position past BOS, or past the token that stands first in its place
    last: Tensor


def _add_table(edits: list[list[Edit]], width: int, device: torch.device) -> Change:
    sums = [sum((edit.vectors[0] for edit in own), np.zeros(width, np.float32)) for own in edits]
    table = torch.tensor(np.stack(sums), device=device)
    return lambda _residual, condition: table[condition, None]


def _ablate_table(edits: list[list[Edit]], width: int, device: torch.device) -> Change:
    rank = max(sum(len(edit.vectors) for edit in own) for own in edits)
    bases, shares = np.zeros((len(edits), rank, width), np.float32), np.zeros((len(edits), 1, rank), np.float32)
    for row, own in enumerate(edits):
        for column, (vector, share) in enumerate((v, edit.levels[0]) for edit in own for v in edit.vectors):
            bases[row, column], shares[row, 0, column] = vector, share
    basis_table, share_table = torch.tensor(bases, device=device), torch.tensor(shares, device=device)

    def change(residual: Tensor, condition: Tensor) -> Tensor:
        basis = basis_table[condition]
        return -((residual @ basis.mT) * share_table[condition]) @ basis

    return change


def _clamp_table(edits: list[list[Edit]], sae: Sae, device: torch.device) -> Change:
    levels = torch.full((len(edits), sae.network.cfg.d_sae), torch.nan)
    for row, own in enumerate(edits):
        for edit in own:
            levels[row, list(edit.features)] = torch.tensor(edit.levels)
    levels = levels.to(device)

    def change(residual: Tensor, condition: Tensor) -> Tensor:
        wanted = levels[condition, None]
        return sae.clamping_change(residual, ~wanted.isnan(), wanted)

    return change


class Site:
    """All conditions' edits at one hook point, for either prompt or completion positions."""

    def __init__(self, edits: list[list[Edit]], model: Model, saes: Callable[[SaeSource], Sae]) -> None:
        self.edited = torch.tensor([bool(own) for own in edits], device=model.device, dtype=torch.float32)
        self.changes: list[Change] = []
        self.clamps: list[Change] = []
        for mode, source in dict.fromkeys((edit.mode, edit.sae) for own in edits for edit in own):
            alike = [[edit for edit in own if (edit.mode, edit.sae) == (mode, source)] for own in edits]
            if source is not None:
                self.clamps.append(_clamp_table(alike, saes(source), model.device))
            else:
                table = _add_table if mode == "add" else _ablate_table
                self.changes.append(table(alike, model.config.hidden_size, model.device))


class Steering:
    def __init__(self, model: Model, conditions: Sequence[tuple[Edit, ...]], saes: Callable[[SaeSource], Sae]) -> None:
        self.model = model
        self.hooks = sorted({edit.hook for edits in conditions for edit in edits})
        self.sites = {
            (hook, phase): Site(
                [[e for e in edits if e.hook == hook and e.positions in ("all", phase)] for edits in conditions],
                model,
                saes,
            )
            for hook in self.hooks
            for phase in ("prompt", "completion")
        }

    @contextmanager
    def applied(self, condition: Tensor, prompts: PromptSpan | None = None) -> Iterator[Tensor]:
        """Steer one forward pass: over prompts if their span is given, else over one new token a row.

        Yields [rows, MEASURES], which the pass fills at each row's last position.
        """
        measured = torch.zeros(len(condition), MEASURES, device=condition.device)
        phase = "completion" if prompts is None else "prompt"
        span = prompts or PromptSpan(*torch.zeros_like(condition).expand(2, -1))
        with ExitStack() as attached:
            for hook in self.hooks:
                steer = partial(_steer, self.sites[hook, phase], condition, span, measured)
                attached.enter_context(self.model.residual_hook(hook, steer))
            yield measured


def _steer(site: Site, condition: Tensor, span: PromptSpan, measured: Tensor, residual: Tensor) -> Tensor:
    measured[:, VISITS] += 1
    if not site.changes and not site.clamps:
        return residual
    exact = residual.float().expand(len(condition), -1, -1)
    change = sum((table(exact, condition) for table in site.changes), torch.zeros_like(exact))
    for clamp in site.clamps:
        # SAEs are not trained on the opening token. Its huge norm makes features fire there by the thousand.
        clampable = torch.arange(exact.shape[1], device=exact.device) >= span.after_opening[:, None]
        change += torch.where(clampable[..., None], clamp(exact, condition), 0)
    steered = (exact + change).to(residual.dtype)
    rows, last = torch.arange(len(condition), device=condition.device), span.last
    before, after, intended = exact[rows, last], steered[rows, last].float(), change[rows, last]
    measures = (
        torch.ones_like(before[:, 0]),
        after.norm(dim=-1) / before.norm(dim=-1),
        torch.cosine_similarity(after, before, dim=-1),
        intended.square().sum(-1),
        (after - before - intended).square().sum(-1),
    )
    measured[:, EDITED:] += torch.stack(measures, dim=1) * site.edited[condition, None]
    return steered
