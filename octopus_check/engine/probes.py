"""Exact values of whole texts under interventions: log-probabilities, divergences, geometry and activations."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from octopus_check.datatypes.hook_points import HookPoint
from octopus_check.datatypes.models import SaeSource, Tokens
from octopus_check.datatypes.readings import Passage, Probe
from octopus_check.engine import passes
from octopus_check.engine.conditions import ConditionedBatch, Edits, last_untouched_block
from octopus_check.engine.hooks import attached
from octopus_check.engine.model import Model
from octopus_check.engine.parts import finite, in_parts
from octopus_check.engine.reading import Taps
from octopus_check.engine.saes import Sae
from octopus_check.engine.steering import COSINE, EDITED, INTENDED, LOST, MEASURES, RATIO

NO_BOUNDARY = 2**62
Condition = tuple[str, ...]
Text = tuple[Tokens, int]  # what the model is given, and where its completion starts
Found = list[tuple[int, NDArray[np.float32]]]


class Reader:
    """Reads one probe of some passages."""

    def __init__(
        self, model: Model, passages: Sequence[Passage], probe: Probe, saes: Callable[[SaeSource], Sae]
    ) -> None:
        self.model, self.passages, self.probe, self.saes = model, passages, probe, saes
        self.lag = int(probe.kind in ("log_probability", "divergence"))  # a token is predicted at the one before it
        self.edits: dict[Condition, Edits] = {passage.condition: passage.edits for passage in passages}
        self.wanted: dict[Text, dict[Condition, list[int]]] = {}  # the passages' indices
        for index, passage in enumerate(passages):
            self.wanted.setdefault(self._text(passage), {}).setdefault(passage.condition, []).append(index)

    def _text(self, passage: Passage) -> Text:
        tokens = passage.tokens[: len(passage.tokens) - self.lag]
        return tokens, passage.boundary if passage.boundary < len(tokens) else NO_BOUNDARY

    @torch.inference_mode()
    def read(self) -> Iterator[tuple[int, NDArray[np.float32]]]:
        """(index, the passage's values), in any order. Texts share a batch if they have the same conditions."""
        alike: dict[frozenset[Condition], list[Text]] = {}
        for text, conditions in self.wanted.items():
            alike.setdefault(frozenset(conditions), []).append(text)
        for texts in alike.values():
            tokens, boundaries = zip(*texts, strict=True)
            for found in passes.in_batches(self.model, tokens, partial(self._batch, texts), boundaries):
                yield from found

    def _batch(self, texts: list[Text], chosen: list[int], layout: passes.Layout) -> Found:
        own, blocks = [texts[index] for index in chosen], len(self.model.blocks)
        # The condition that leaves the most blocks untouched goes first, and computes them for the others.
        conditions = sorted(
            self.wanted[own[0]], key=lambda each: (-last_untouched_block(self.edits[each], blocks), each)
        )
        compares = self.probe.kind == "divergence"
        edits = [self.edits[each] for each in conditions]
        batch = ConditionedBatch(self.model, layout, own, [*edits, *[()] * compares], self.saes)
        unsteered = batch.run((), self.model.head_input)[0] if compares else None
        found: Found = []
        for condition in conditions:
            nodes = {
                index: path[self.passages[index].start - self.lag :]
                for text, path in zip(own, layout.paths, strict=True)
                for index in self.wanted[text][condition]
            }
            values = self._values(batch, self.edits[condition], nodes, unsteered)
            each = finite(values, self.model).cpu().split([len(path) for path in nodes.values()])
            found += zip(nodes, map(self._summary, each), strict=True)
        return found

    def _values(
        self, batch: ConditionedBatch, edits: Edits, paths: dict[int, Tensor], unsteered: Tensor | None
    ) -> Tensor:
        """A row for each node of each path. What several paths share is computed once."""
        nodes, places = torch.cat(list(paths.values())).unique(return_inverse=True)
        if self.probe.kind in ("geometry", "rounding"):
            measured = _measures(self.model, batch, edits)[nodes]
            return (_geometry(measured) if self.probe.kind == "geometry" else measured[:, [INTENDED, LOST]])[places]
        if self.probe.hook is not None:
            return self._at_hook(self.probe.hook, batch, edits, nodes)[places]
        states = batch.run(edits, self.model.head_input)[0]
        nodes, places = nodes.to(states.device), places.to(states.device)
        if unsteered is not None:
            return _divergences(self.model, unsteered[nodes], states[nodes])[places]
        targets = [token for index in paths for token in self.passages[index].tokens[self.passages[index].start :]]
        return _log_probabilities(self.model, states[nodes], places, places.new_tensor(targets))

    def _at_hook(self, hook: HookPoint, batch: ConditionedBatch, edits: Edits, nodes: Tensor) -> Tensor:
        """The activations, or the SAE's features of them, and then whether the token is an attention sink."""
        taps = Taps(self.model, [hook], self.probe.sinks or ())
        states, ordinary = taps.apart(batch.run(edits, taps)[0][nodes])
        values = states[hook]
        if self.probe.sae is not None:
            values = _activations(self.saes(self.probe.sae), values, self.probe.features)
        return torch.cat([values, ~ordinary[:, None]], dim=1)

    def _summary(self, values: Tensor) -> NDArray[np.float32]:
        if self.probe.kind == "mean_state":
            ordinary = values[values[:, -1] == 0, :-1]
            values = ordinary.mean(0) if len(ordinary) else ordinary
        return values.numpy()


def _log_probabilities(model: Model, states: Tensor, places: Tensor, targets: Tensor) -> Tensor:
    """Of each target, as the state at its place predicts it."""
    found, first = torch.empty(len(places), device=places.device), 0
    for (part,) in in_parts(model.config.vocab_size, states):
        inside = (first <= places) & (places < first + len(part))
        found[inside] = model.log_probabilities(part).to(found.device)[places[inside] - first, targets[inside]]
        first += len(part)
    return found


def _divergences(model: Model, unsteered: Tensor, steered: Tensor) -> Tensor:
    found = []
    for pair in in_parts(2 * model.config.vocab_size, unsteered, steered):
        before, after = map(model.log_probabilities, pair)
        found.append(torch.linalg.vecdot(before.exp(), before - after))
    return torch.cat(found).clamp(min=0)  # rounding can take it just below


def _activations(sae: Sae, states: Tensor, features: Sequence[int]) -> Tensor:
    return torch.cat([sae.encode(part)[:, list(features)] for (part,) in in_parts(sae.network.cfg.d_sae, states)])


def _measures(model: Model, batch: ConditionedBatch, edits: Edits) -> Tensor:
    """[nodes, MEASURES], of what the edits did."""
    if not edits:
        return torch.zeros(batch.layout.tokens.numel(), MEASURES, device=model.device)
    after_edits = HookPoint(max(edit.hook.block for edit in edits))
    measured = batch.run(edits, partial(attached, model, after_edits))[1]
    assert measured is not None
    return measured


def _geometry(measured: Tensor) -> Tensor:
    edited = measured[:, EDITED, None]
    return torch.where(edited > 0, measured[:, [RATIO, COSINE]] / edited, 1)
