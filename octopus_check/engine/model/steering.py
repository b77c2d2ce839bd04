"""Applies each row's edits at their hook points during a forward pass, and measures what they did."""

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
from octopus_check.engine.model.hooks import HookFunction, attached
from octopus_check.engine.model.layouts import width_at
from octopus_check.engine.model.network import Model
from octopus_check.engine.saes.sae import Sae
from octopus_check.modes.base import BatchedChange, EditsByCondition, EditSite, are_uniform, mode_named

# Columns of what the hooks measure for each row, summed over positions and hook points.
VISITS, EDITED, RATIO, COSINE, INTENDED, LOST = range(6)
MEASURES = 6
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


class ModeChange(NamedTuple):
    """What one mode adds, with one SAE and at the same tokens."""

    change: BatchedChange
    source: HookPoint | None  # a transcoder's input
    tokens: Tensor | None


def _in_parts(change: BatchedChange, tokens: int) -> BatchedChange:
    """An SAE takes so many tokens at a time."""

    def bounded(inputs: Tensor, states: Tensor, condition: Tensor) -> Tensor:
        columns = inputs.flatten(0, 1), states.flatten(0, 1), condition[:, None].expand(states.shape[:2]).flatten()
        parts = zip(*(each.split(tokens) for each in columns), strict=True)
        return torch.cat([change(*part) for part in parts]).view(states.shape)

    return bounded


class Site:
    """All conditions' edits at one hook point, for either prompt or completion positions."""

    def __init__(
        self, hook: HookPoint, edits: EditsByCondition, model: Model, saes: Callable[[SaeSource], Sae], encoded: int
    ) -> None:
        tensor = partial(torch.tensor, device=model.device)
        self.edited = tensor([bool(own) for own in edits], dtype=torch.float32)
        self.adding: list[ModeChange] = []
        self.following: list[ModeChange] = []  # those that depend on the activations
        kinds = dict.fromkeys((edit.mode, edit.sae, edit.tokens) for own in edits for edit in own)
        for kind in sorted(kinds, key=lambda kind: kind[1] is not None):
            alike = [[edit for edit in own if (edit.mode, edit.sae, edit.tokens) == kind] for own in edits]
            mode, sae, tokens = mode_named(kind[0]), saes(kind[1]) if kind[1] else None, kind[2]
            change, source = mode.batched(alike, EditSite(width_at(model.config, hook), tensor, sae)), None
            if sae:
                change = _in_parts(change, max(1, encoded // sae.feature_count))
                source = sae.hook if sae.hook != sae.output_hook else None
            own = ModeChange(change, source, None if tokens is None else tensor(tokens))
            (self.adding if mode.adds else self.following).append(own)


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
        change = own.change(states if own.source is None else self.inputs[own.source], states, self.condition)
        if own.tokens is None:
            return change
        assert self.places.indices is not None
        return torch.where(torch.isin(self.places.indices, own.tokens)[..., None], change, 0)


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
    ) -> None:
        self.model = model
        self.hooks = sorted({edit.hook for edits in conditions for edit in edits})
        self.sites = {
            (hook, phase): Site(
                hook,
                [[e for e in edits if e.hook == hook and e.positions in ("all", phase)] for edits in conditions],
                model,
                saes,
                encoded_values,
            )
            for hook in self.hooks
            for phase in ("prompt", "completion")
        }
        self.inputs = sorted({each.source for site in self.sites.values() for each in site.following if each.source})

    @property
    def fans_out(self) -> bool:
        """Whether one row may enter for all conditions. The model makes its masks for the embedding's rows."""
        return all(hook.place != "embed" for hook in self.hooks)

    def applied(self, condition: Tensor, prompts: PromptPlaces | None = None) -> AbstractContextManager[Tensor]:
        """Steer one forward pass: over prompts if their places are given, else over one new token a row.

        Yields [prompts or rows, MEASURES], which the pass fills at each one's last position.
        """
        return self._steered(condition, prompts, None)

    def over_tokens(self, condition: Tensor, indices: Tensor) -> AbstractContextManager[Tensor]:
        """Steer one pass over whole texts, in which each token counts as a row with one new token."""
        return self._steered(condition, None, indices[:, None])

    @contextmanager
    def _steered(self, condition: Tensor, prompts: PromptPlaces | None, indices: Tensor | None) -> Iterator[Tensor]:
        rows, by_token = torch.arange(len(condition), device=condition.device), indices is not None
        places = prompts or PromptPlaces(None, rows, torch.zeros_like(rows), indices)
        run = Pass(condition, places, torch.zeros(len(places.row), MEASURES, device=condition.device))
        phase = "completion" if prompts is None else "prompt"
        steps: list[tuple[HookPoint, HookFunction]] = [
            (hook, partial(run.steer, self.sites[hook, phase])) for hook in self.hooks
        ]
        steps += [(hook, partial(run.keep_input, hook)) for hook in self.inputs]
        if prompts is not None:
            # A block cannot gain rows halfway, so they come before it.
            opened = sorted({hook.block for hook in self.hooks if hook.inside_block})
            steps += [(HookPoint(block - 1), run.fan_out) for block in opened]
        with ExitStack() as hooks:
            for hook, step in sorted(steps, key=lambda each: each[0]):
                hooks.enter_context(attached(self.model, hook, partial(_by_token, step) if by_token else step))
            yield run.measured
