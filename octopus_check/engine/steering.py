"""Applies each row's edits at their hook points during a forward pass, and measures what they did."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from octopus_check.datatypes.hook_points import HookPoint
from octopus_check.datatypes.models import SaeSource
from octopus_check.datatypes.requests import Edit, only_add, why_rounded_away
from octopus_check.engine import changes
from octopus_check.engine.hooks import Change, attached
from octopus_check.engine.layouts import width_at
from octopus_check.engine.model import Model
from octopus_check.engine.saes import Sae

# Columns of what the hooks measure for each row, summed over positions and hook points.
VISITS, EDITED, RATIO, COSINE, INTENDED, LOST = range(6)
MEASURES = 6


def why_no_effect(edits: Sequence[Edit], ran_everywhere: bool, intended: float, lost: float, dtype: str) -> str | None:
    if not ran_everywhere:
        return "steering did not take effect: the model did not run the hook at every position"
    # Other edits follow the activations, so they may be tiny in one text. Their rounding is judged over a sweep.
    if only_add(edits) and (cause := why_rounded_away(intended, lost, dtype)):
        return f"steering did not take effect: {cause}"
    return None


class PromptPlaces(NamedTuple):
    """Where the prompts lie in a batch. A row may hold several."""

    ordinary: Tensor | None  # [rows, positions]: past BOS, or past the token that stands first in its place
    row: Tensor  # [prompts]
    last: Tensor  # [prompts], the position of each one's last token


class Site:
    """All conditions' edits at one hook point, for either prompt or completion positions."""

    def __init__(
        self, hook: HookPoint, edits: changes.Edits, model: Model, saes: Callable[[SaeSource], Sae], encoded_values: int
    ) -> None:
        self.edited = torch.tensor([bool(own) for own in edits], device=model.device, dtype=torch.float32)
        self.added: changes.Change | None = None
        self.ablated: changes.Change | None = None
        self.encoded: list[tuple[HookPoint | None, changes.EncodedChange]] = []  # with a transcoder's input
        for mode, source in dict.fromkeys((edit.mode, edit.sae) for own in edits for edit in own):
            alike = [[edit for edit in own if (edit.mode, edit.sae) == (mode, source)] for own in edits]
            if mode == "add":
                self.added = changes.adding(alike, width_at(model.config, hook), model.device)
            elif source is None:
                self.ablated = changes.ablating(alike, width_at(model.config, hook), model.device)
            else:
                sae, encoding = saes(source), changes.clamping if mode == "clamp" else changes.reconstructing
                transcodes = sae.hook != sae.output_hook
                change = changes.in_parts(encoding(alike, sae, model.device), sae, encoded_values)
                self.encoded.append((sae.hook if transcodes else None, change))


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
        if not (site.added or site.ablated or site.encoded):
            return states
        exact = states.float().expand(len(self.condition), -1, -1)
        change = site.ablated(exact, self.condition) if site.ablated else torch.zeros_like(exact)
        for source, table in site.encoded:
            change += self._encoded(table, exact if source is None else self.inputs[source], exact)
        if self.places.ordinary is not None:  # the opening token is an attention sink, which is only added to
            change = torch.where(self.places.ordinary[..., None], change, 0)
        if site.added:
            change += site.added(exact, self.condition)
        steered = (exact + change).to(states.dtype)
        last = self.places.row, self.places.last
        measures = _measures(exact[last], steered[last].float(), change[last])
        self.measured[:, EDITED:] += measures * site.edited[self.condition[self.places.row], None]
        return steered

    def _encoded(self, table: changes.EncodedChange, inputs: Tensor, outputs: Tensor) -> Tensor:
        rows, positions, _ = outputs.shape
        by_token = self.condition[:, None].expand(rows, positions).flatten()
        return table(inputs.flatten(0, 1), outputs.flatten(0, 1), by_token).view(outputs.shape)


def _measures(before: Tensor, after: Tensor, intended: Tensor) -> Tensor:
    """The columns from EDITED on. Zeros, as an embedding or an ablated head may be, have no geometry."""
    length = before.norm(dim=-1)
    geometry = torch.ones_like(length), after.norm(dim=-1) / length, torch.cosine_similarity(after, before, dim=-1)
    rounding = intended.square().sum(-1), (after - before - intended).square().sum(-1)
    return torch.cat([torch.where(length[:, None] == 0, 0, torch.stack(geometry, 1)), torch.stack(rounding, 1)], 1)


def _by_token(change: Change, states: Tensor) -> Tensor:
    return change(states.flatten(0, 1)[:, None]).view(states.shape)


class Steering:
    def __init__(
        self,
        model: Model,
        conditions: Sequence[tuple[Edit, ...]],
        saes: Callable[[SaeSource], Sae],
        encoded_values: int = changes.ENCODED_VALUES,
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
        self.inputs = sorted({source for site in self.sites.values() for source, _ in site.encoded if source})

    @property
    def fans_out(self) -> bool:
        """Whether one row may enter for all conditions. The model makes its masks for the embedding's rows."""
        return all(hook.place != "embed" for hook in self.hooks)

    def applied(self, condition: Tensor, prompts: PromptPlaces | None = None) -> AbstractContextManager[Tensor]:
        """Steer one forward pass: over prompts if their places are given, else over one new token a row.

        Yields [prompts or rows, MEASURES], which the pass fills at each one's last position.
        """
        return self._steered(condition, prompts, by_token=False)

    def over_tokens(self, condition: Tensor) -> AbstractContextManager[Tensor]:
        """Steer one pass over whole texts, in which each token counts as a row with one new token."""
        return self._steered(condition, None, by_token=True)

    @contextmanager
    def _steered(self, condition: Tensor, prompts: PromptPlaces | None, by_token: bool) -> Iterator[Tensor]:
        rows = torch.arange(len(condition), device=condition.device)
        places = prompts or PromptPlaces(None, rows, torch.zeros_like(rows))
        run = Pass(condition, places, torch.zeros(len(places.row), MEASURES, device=condition.device))
        phase = "completion" if prompts is None else "prompt"
        steps: list[tuple[HookPoint, Change]] = [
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
