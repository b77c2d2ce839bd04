"""Exact values of whole texts under interventions. A kind of probe is one function here, and its row in `KINDS`."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from octopus_check.core.data.hook_points import HookPoint
from octopus_check.core.data.models import SaeSource, Tokens
from octopus_check.core.data.passages import Passage, Probe, ProbeKind
from octopus_check.engine.model import passes
from octopus_check.engine.model.hooks import attached
from octopus_check.engine.model.network import Model
from octopus_check.engine.model.passes import finite, in_parts
from octopus_check.engine.model.steering import COSINE, EDITED, INTENDED, LOST, MEASURES, RATIO
from octopus_check.engine.model.taps import Taps
from octopus_check.engine.reading.conditioned_batch import ConditionedBatch, Edits, last_untouched_block
from octopus_check.engine.saes.sae import Sae

NO_BOUNDARY = 2**62
CACHED_POSITIONS = 8  # so many positions' log-probabilities stay in a CPU's cache
Condition = tuple[str, ...]
ModelInput = tuple[Tokens, int]  # what the model is given, and where its completion starts


class ProbedTokens:
    """The tokens to read from one batch under one condition. Tokens that share a node are computed once."""

    def __init__(
        self,
        probe: Probe,
        batch: ConditionedBatch,
        edits: Edits,
        passages: list[Passage],
        paths: list[Tensor],
        unsteered: Tensor | None,
    ) -> None:
        """`paths` are the nodes to read of each passage. `unsteered` is the output layer's input with no edits."""
        self.probe, self.batch, self.edits, self.unsteered = probe, batch, edits, unsteered
        self.model, self.passages, self.lengths = batch.model, passages, list(map(len, paths))
        self.nodes, self.places = torch.cat(paths).unique(return_inverse=True)  # each token's place among the nodes

    @property
    def sae(self) -> Sae:
        assert self.probe.sae is not None
        return self.batch.saes(self.probe.sae)

    def at_output(self) -> Tensor:
        """[nodes, width], what the output layer is given."""
        return self.batch.run(self.edits, self.model.head_input)[0][self.nodes]

    def at_hook(self) -> tuple[Tensor, Tensor]:
        """The activations [nodes, width] at the probe's hook point, and which nodes are no attention sinks."""
        assert self.probe.hook is not None
        taps = Taps(self.model, [self.probe.hook], self.probe.sinks or ())
        states, ordinary = taps.apart(self.batch.run(self.edits, taps)[0][self.nodes])
        return states[self.probe.hook], ordinary

    def steering_measures(self) -> Tensor:
        """[nodes, MEASURES], of what the edits did."""
        if not self.edits:
            return torch.zeros(len(self.nodes), MEASURES, device=self.model.device)
        after_edits = HookPoint(max(edit.hook.block for edit in self.edits))
        measured = self.batch.run(self.edits, partial(attached, self.model, after_edits))[1]
        assert measured is not None
        return measured[self.nodes]

    def by_passage(self, by_token: Tensor) -> Sequence[Tensor]:
        return torch.split(finite(by_token, self.model).cpu(), self.lengths)

    def spread(self, by_node: Tensor) -> Sequence[Tensor]:
        """For each passage, the row of each of its tokens."""
        return self.by_passage(by_node[self.places.to(by_node.device)])


def _scored(probed: ProbedTokens, score: Callable[[Tensor, Tensor, Tensor], Tensor]) -> Sequence[Tensor]:
    """`score` gets the log-probabilities [positions, vocabulary] of a few nodes, and each token's row and column."""
    model = probed.model
    places, order = probed.places.sort()
    tokens = places.new_tensor([token for each in probed.passages for token in each.tokens[each.start :]])[order]
    parts = [part for (part,) in in_parts(model.config.vocab_size, probed.at_output())]
    firsts = list(accumulate(map(len, parts[:-1]), initial=0))
    cuts = torch.searchsorted(places, places.new_tensor(firsts[1:])).tolist()  # a GPU is waited for only once
    by_part = zip(parts, firsts, places.tensor_split(cuts), tokens.tensor_split(cuts), strict=True)
    scores = [
        score(model.log_probabilities(part).to(places.device), own - first, targets)
        for part, first, own, targets in by_part
    ]
    return probed.by_passage(torch.cat(scores)[order.argsort()])


def _log_probability(probed: ProbedTokens) -> Sequence[Tensor]:
    return _scored(probed, lambda predicted, rows, tokens: predicted[rows, tokens])


def _surprisal(probed: ProbedTokens) -> Sequence[Tensor]:
    def with_entropy(predicted: Tensor, rows: Tensor, tokens: Tensor) -> Tensor:
        parts = predicted.split(CACHED_POSITIONS) if predicted.is_cpu else [predicted]
        entropy = -torch.cat([part.softmax(-1).mul_(part).sum(-1) for part in parts])
        return torch.stack([-predicted[rows, tokens], entropy[rows]], 1)

    return _scored(probed, with_entropy)


def _divergence(probed: ProbedTokens) -> Sequence[Tensor]:
    assert probed.unsteered is not None
    model, found = probed.model, []
    for pair in in_parts(2 * model.config.vocab_size, probed.unsteered[probed.nodes], probed.at_output()):
        before, after = map(model.log_probabilities, pair)
        found.append(torch.linalg.vecdot(before.exp(), before - after))
    return probed.spread(torch.cat(found).clamp(min=0))  # rounding can take it just below


def _geometry(probed: ProbedTokens) -> Sequence[Tensor]:
    measured = probed.steering_measures()
    edited = measured[:, EDITED, None]
    return probed.spread(torch.where(edited > 0, measured[:, [RATIO, COSINE]] / edited, 1))


def _rounding(probed: ProbedTokens) -> Sequence[Tensor]:
    return probed.spread(probed.steering_measures()[:, [INTENDED, LOST]])


def _norm(probed: ProbedTokens) -> Sequence[Tensor]:
    states, _ = probed.at_hook()
    return probed.spread(states.norm(dim=-1))


def _activation(probed: ProbedTokens) -> Sequence[Tensor]:
    (states, ordinary), sae, features = probed.at_hook(), probed.sae, list(probed.probe.features)
    activations = torch.cat([sae.encode(part)[:, features] for (part,) in in_parts(sae.feature_count, states)])
    return probed.spread(torch.cat([activations, ~ordinary[:, None]], dim=1))


def _mean_state(probed: ProbedTokens) -> Sequence[Tensor]:
    states, ordinary = map(probed.spread, probed.at_hook())
    counted = [own[mask] for own, mask in zip(states, ordinary, strict=True)]
    return [own.mean(0) if len(own) else own for own in counted]


def _activation_sum(probed: ProbedTokens) -> Sequence[Tensor]:
    (states, ordinary), sae, places = probed.at_hook(), probed.sae, probed.places
    features, is_counted = sae.feature_count, ordinary[places]
    owners = torch.repeat_interleave(places.new_tensor(probed.lengths))[is_counted]
    totals = states.new_zeros(len(probed.passages), features)
    for part, own in in_parts(features, states[places[is_counted]], owners):
        totals.index_add_(0, own, sae.encode(part))
    return torch.cat([totals, owners.bincount(minlength=len(totals))[:, None]], dim=1).cpu().unbind()


class ProbeMethod(NamedTuple):
    values: Callable[[ProbedTokens], Sequence[Tensor]]  # of each passage, on the CPU
    lag: int = 0  # 1 where a token is predicted, at the one before it
    needs_unsteered: bool = False


KINDS: dict[ProbeKind, ProbeMethod] = {
    "log_probability": ProbeMethod(_log_probability, lag=1),
    "surprisal": ProbeMethod(_surprisal, lag=1),
    "divergence": ProbeMethod(_divergence, lag=1, needs_unsteered=True),
    "geometry": ProbeMethod(_geometry),
    "rounding": ProbeMethod(_rounding),
    "norm": ProbeMethod(_norm),
    "activation": ProbeMethod(_activation),
    "mean_state": ProbeMethod(_mean_state),
    "activation_sum": ProbeMethod(_activation_sum),
}


class ProbeReader:
    """Reads one probe of some passages."""

    def __init__(
        self, model: Model, passages: Sequence[Passage], probe: Probe, saes: Callable[[SaeSource], Sae]
    ) -> None:
        self.model, self.passages, self.probe, self.saes = model, passages, probe, saes
        self.method = KINDS[probe.kind]
        self.edits: dict[Condition, Edits] = {passage.condition: passage.edits for passage in passages}
        self.wanted: dict[ModelInput, dict[Condition, list[int]]] = {}  # the passages' indices
        for index, passage in enumerate(passages):
            self.wanted.setdefault(self._text(passage), {}).setdefault(passage.condition, []).append(index)

    def _text(self, passage: Passage) -> ModelInput:
        tokens = passage.tokens[: len(passage.tokens) - self.method.lag]
        return tokens, passage.boundary if passage.boundary < len(tokens) else NO_BOUNDARY

    @torch.inference_mode()
    def read(self) -> Iterator[tuple[int, NDArray[np.float32]]]:
        """(index, the passage's values), in any order. Texts share a batch if they have the same conditions."""
        alike: dict[frozenset[Condition], list[ModelInput]] = {}
        for text, conditions in self.wanted.items():
            alike.setdefault(frozenset(conditions), []).append(text)
        for texts in alike.values():
            tokens, boundaries = zip(*texts, strict=True)
            for found in passes.in_batches(self.model, tokens, partial(self._batch, texts), boundaries):
                yield from ((index, values.numpy()) for index, values in found.items())

    def _batch(self, texts: list[ModelInput], chosen: list[int], layout: passes.BatchLayout) -> dict[int, Tensor]:
        own, blocks = [texts[index] for index in chosen], len(self.model.blocks)
        # The condition that leaves the most blocks untouched goes first, and computes them for the others.
        conditions = sorted(
            self.wanted[own[0]], key=lambda each: (-last_untouched_block(self.edits[each], blocks), each)
        )
        compares = self.method.needs_unsteered
        edits = [self.edits[each] for each in conditions]
        batch = ConditionedBatch(self.model, layout, own, [*edits, *[()] * compares], self.saes)
        unsteered = batch.run((), self.model.head_input)[0] if compares else None
        found: dict[int, Tensor] = {}
        for condition in conditions:
            paths = {
                index: path[self.passages[index].start - self.method.lag :]
                for text, path in zip(own, layout.paths, strict=True)
                for index in self.wanted[text][condition]
            }
            passages = [self.passages[index] for index in paths]
            probed = ProbedTokens(self.probe, batch, self.edits[condition], passages, list(paths.values()), unsteered)
            found |= zip(paths, self.method.values(probed), strict=True)
        return found
