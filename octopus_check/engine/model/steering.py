"""Applies each row's edits at their hook points during a forward pass, and measures what they did."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from octopus_check.core.data.hook_points import HookPoint
from octopus_check.core.data.models import SaeSource
from octopus_check.core.data.requests import Edit, why_rounded_away
from octopus_check.engine.model.donors import DonorStates
from octopus_check.engine.model.hooks import HookFunction, attached
from octopus_check.engine.model.network import Model
from octopus_check.engine.model.sites import ModeChange, Site
from octopus_check.engine.saes.sae import Sae
from octopus_check.modes.base import are_uniform

# Columns of what the hooks measure for each row, summed over positions and hook points.
VISITS, EDITED, RATIO, COSINE, INTENDED, LOST = range(6)
MEASURES = 6
PHASES = ("prompt", "completion")
ENCODED_VALUES = 2**24  # SAE activations at a time, if memory allows; a clamp holds a few copies of them


def why_no_effect(edits: Sequence[Edit], ran_everywhere: bool, intended: float, lost: float, dtype: str) -> str | None:
    if not ran_everywhere:
        return "steering did not take effect: the model did not run the hook at every position"
    # Other edits follow the activations, so they may be tiny in one text. Their rounding is judged over a sweep.
    if are_uniform(edits) and (cause := why_rounded_away(intended, lost, dtype)):
        return f"steering did not take effect: {cause}"
    return None


class PromptPlaces(NamedTuple):
    """Where the prompts lie in a batch. A row may hold several."""

    ordinary: Tensor | None  # [rows, positions]: past BOS, or past the token that stands first in its place
    row: Tensor  # [prompts]
    last: Tensor  # [prompts], the position of each one's last token
    indices: Tensor | None = None  # [rows or 1, positions], of each token in its prompt


@dataclass
class Pass:
    """The steering of one forward pass."""

    condition: Tensor  # [rows], into the tables
    places: PromptPlaces
    measured: Tensor  # [prompts, MEASURES]
    inputs: dict[HookPoint, Tensor] = field(default_factory=dict)  # of transcoders

    def fan_out(self, states: Tensor) -> Tensor:
        """One prompt under several conditions enters as one row."""
        return states.expand(len(self.condition), -1, -1).contiguous()

    def keep_input(self, hook: HookPoint, states: Tensor) -> Tensor:
        self.inputs[hook] = states
        return states

    def steer(self, site: Site, states: Tensor) -> Tensor:
        self.measured[:, VISITS] += 1
        if not (site.adding or site.following):
            return states
        exact = states.float().expand(len(self.condition), -1, -1)
        change = torch.zeros_like(exact)
        for each in site.following:
            change += self._change(each, exact)
        if self.places.ordinary is not None:  # the opening token is an attention sink, which is only added to
            change = torch.where(self.places.ordinary[..., None], change, 0)
        for each in site.adding:
            change += self._change(each, exact)
        steered = (exact + change).to(states.dtype)
        last = self.places.row, self.places.last
        measures = _measures(exact[last], steered[last].float(), change[last])
        self.measured[:, EDITED:] += measures * site.edited[self.condition[self.places.row], None]
        return steered

    def _change(self, own: ModeChange, states: Tensor) -> Tensor:
        inputs = states if own.source is None else self.inputs[own.source]
        return own.of(inputs, states, self.condition, self.places.indices)


def _measures(before: Tensor, after: Tensor, intended: Tensor) -> Tensor:
    """The columns from EDITED on. Zeros, as an embedding or an ablated head may be, have no geometry."""
    length = before.norm(dim=-1)
    geometry = torch.ones_like(length), after.norm(dim=-1) / length, torch.cosine_similarity(after, before, dim=-1)
    rounding = intended.square().sum(-1), (after - before - intended).square().sum(-1)
    return torch.cat([torch.where(length[:, None] == 0, 0, torch.stack(geometry, 1)), torch.stack(rounding, 1)], 1)


def _by_token(change: HookFunction, states: Tensor) -> Tensor:
    return change(states.flatten(0, 1)[:, None]).view(states.shape)


class Steering:
    def __init__(
        self,
        model: Model,
        conditions: Sequence[tuple[Edit, ...]],
        saes: Callable[[SaeSource], Sae],
        encoded_values: int = ENCODED_VALUES,
        donors: DonorStates | None = None,
    ) -> None:
        """It reads the edits' donors unless it is given them, so no other pass's hooks may be attached."""
        self.model = model
        self.hooks = sorted({edit.hook for edits in conditions for edit in edits})
        donors = donors or DonorStates(model, itertools.chain(*conditions), saes)
        placed: dict[tuple[HookPoint, str], list[list[Edit]]] = {
            (hook, phase): [[] for _ in conditions] for hook in self.hooks for phase in PHASES
        }
        for row, edits in enumerate(conditions):
            for edit in edits:
                for phase in PHASES if edit.positions == "all" else (edit.positions,):
                    placed[edit.hook, phase][row].append(edit)
        self.sites = {key: Site(key[0], edits, donors, encoded_values) for key, edits in placed.items()}
        self.inputs = sorted({each.source for site in self.sites.values() for each in site.following if each.source})

    @property
    def fans_out(self) -> bool:
        """Whether one row may enter for all conditions. The model makes its masks for the embedding's rows."""
        return all(hook.place != "embed" for hook in self.hooks)

    def applied(self, condition: Tensor, prompts: PromptPlaces | None = None) -> AbstractContextManager[Tensor]:
        """Steer one forward pass: over prompts if their places are given, else over one new token a row.

        Yields [prompts or rows, MEASURES], which the pass fills at each one's last position.
        """
        rows = torch.arange(len(condition), device=condition.device)
        places = prompts or PromptPlaces(None, rows, torch.zeros_like(rows))
        return self._steered(condition, places, "prompt" if prompts else "completion", by_token=False)

    def over_tokens(
        self, condition: Tensor, indices: Tensor | None = None, ordinary: Tensor | None = None
    ) -> AbstractContextManager[Tensor]:
        """Steer one pass over whole texts, in which each token counts as a prompt of its own. Each is [tokens]."""
        rows = torch.arange(len(condition), device=condition.device)
        indices, ordinary = (None if each is None else each[:, None] for each in (indices, ordinary))
        places = PromptPlaces(ordinary, rows, torch.zeros_like(rows), indices)
        return self._steered(condition, places, "prompt", by_token=True)

    @contextmanager
    def _steered(self, condition: Tensor, places: PromptPlaces, phase: str, *, by_token: bool) -> Iterator[Tensor]:
        run = Pass(condition, places, torch.zeros(len(places.row), MEASURES, device=condition.device))
        steps: list[tuple[HookPoint, HookFunction]] = [
            (hook, partial(run.steer, self.sites[hook, phase])) for hook in self.hooks
        ]
        steps += [(hook, partial(run.keep_input, hook)) for hook in self.inputs]
        if phase == "prompt" and not by_token:
            # A block cannot gain rows halfway, so they come before it.
            opened = sorted({hook.block for hook in self.hooks if hook.inside_block})
            steps += [(HookPoint(block - 1), run.fan_out) for block in opened]
        with ExitStack() as hooks:
            for hook, step in sorted(steps, key=lambda each: each[0]):
                hooks.enter_context(attached(self.model, hook, partial(_by_token, step) if by_token else step))
            yield run.measured
