"""Exact values of whole texts under interventions. A kind of probe is one function here, and its row in `KINDS`."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import accumulate, chain, filterfalse
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from octopus_check.core.data.hook_points import HookPoint
from octopus_check.core.data.models import SaeSource, Tokens
from octopus_check.core.data.passages import Passage, Probe, ProbeKind
from octopus_check.engine.loading.cores import inference
from octopus_check.engine.model import passes
from octopus_check.engine.model.hooks import attached
from octopus_check.engine.model.network import Model
from octopus_check.engine.model.passes import finite, in_parts
from octopus_check.engine.model.steering import COSINE, EDITED, INTENDED, LOST, MEASURES, RATIO
from octopus_check.engine.model.taps import Taps
from octopus_check.engine.reading.conditioned_batch import (
    ConditionedBatch,
    Edits,
    SteeredPass,
    last_edited_block,
    last_untouched_block,
)
from octopus_check.engine.reading.named_tokens import EditedText, NamedTokenReader
from octopus_check.engine.saes.sae import Sae

NO_BOUNDARY = 2**62
CACHED_POSITIONS = 8  # so many positions' log-probabilities stay in a CPU's cache
Condition = tuple[str, ...]
ModelInput = tuple[Tokens, int]  # what the model is given, and where its completion starts


class ProbedTokens:
    """The tokens to read from one pass. Tokens that share a node are computed once."""

    def __init__(self, reader: "ProbeReader", steered: SteeredPass, paths: dict[int, Tensor]) -> None:
        """`paths` are the nodes to read, by the index of each passage."""
        self.model, self.probe, self.saes, self.steered = reader.model, reader.probe, reader.saes, steered
        self.passages, self.lengths = [reader.passages[index] for index in paths], list(map(len, paths.values()))
        self.nodes, self.places = torch.cat([*paths.values()]).unique(return_inverse=True)  # of each token

    @property
    def sae(self) -> Sae:
        assert self.probe.sae is not None
        return self.saes(self.probe.sae)

    def at_output(self) -> Tensor:
        """[nodes, width], what the output layer is given."""
        return self.steered.run(self.model.head_input)[0][self.nodes]

    def at_hook(self) -> tuple[Tensor, Tensor]:
        """The activations [nodes, width] at the probe's hook point, and which nodes are no attention sinks."""
        assert self.probe.hook is not None
        taps = Taps(self.model, [self.probe.hook], self.probe.sinks or ())
        states, ordinary = taps.apart(self.steered.run(taps)[0][self.nodes])
        return states[self.probe.hook], ordinary

    def steering_measures(self) -> Tensor:
        """[nodes, MEASURES], of what the edits did."""
        if self.steered.last_block is None:
            return torch.zeros(len(self.nodes), MEASURES, device=self.model.device)
        measured = self.steered.run(partial(attached, self.model, HookPoint(self.steered.last_block)))[1]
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


def _is_top(probed: ProbedTokens) -> Sequence[Tensor]:
    return _scored(probed, lambda predicted, rows, tokens: (predicted.argmax(-1)[rows] == tokens).float())


def _surprisal(probed: ProbedTokens) -> Sequence[Tensor]:
    def with_entropy(predicted: Tensor, rows: Tensor, tokens: Tensor) -> Tensor:
        parts = predicted.split(CACHED_POSITIONS) if predicted.is_cpu else [predicted]
        entropy = -torch.cat([part.softmax(-1).mul_(part).sum(-1) for part in parts])
        return torch.stack([-predicted[rows, tokens], entropy[rows]], 1)

    return _scored(probed, with_entropy)


def _divergence(probed: ProbedTokens) -> Sequence[Tensor]:
    assert probed.steered.unsteered is not None
    model, found = probed.model, []
    for pair in in_parts(2 * model.config.vocab_size, probed.steered.unsteered[probed.nodes], probed.at_output()):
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
    "is_top": ProbeMethod(_is_top, lag=1),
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

    @inference()
    def read(self) -> Iterator[tuple[int, NDArray[np.float32]]]:
        """(index, the passage's values), in any order."""
        for found in chain(self._by_condition(), self._by_text()):
            yield from ((index, values.numpy()) for index, values in found.items())

    def _names_tokens(self, condition: Condition) -> bool:
        return any(edit.tokens for edit in self.edits[condition])

    def _by_condition(self) -> Iterator[dict[int, Tensor]]:
        """Texts share a batch if they have the same conditions."""
        alike: dict[frozenset[Condition], list[ModelInput]] = {}
        for text, conditions in self.wanted.items():
            if own := frozenset(filterfalse(self._names_tokens, conditions)):
                alike.setdefault(own, []).append(text)
        for own, texts in alike.items():
            tokens, boundaries = zip(*texts, strict=True)
            yield from passes.in_batches(self.model, tokens, partial(self._batch, texts, own), boundaries)

    def _by_text(self) -> Iterator[dict[int, Tensor]]:
        texts, passages = [], []
        for text, conditions in self.wanted.items():
            for condition in filter(self._names_tokens, conditions):
                passages.append(own := conditions[condition])
                first_read = min(self.passages[index].start for index in own) - self.method.lag
                texts.append(EditedText(*text, self.edits[condition], min(first_read, len(text[0]) - 1)))

        def work(steered: SteeredPass, chosen: list[int], paths: list[Tensor]) -> dict[int, Tensor]:
            return self._values(steered, zip((passages[number] for number in chosen), paths, strict=True))

        return NamedTokenReader(self.model, texts, self.saes, work, self.method.needs_unsteered).read()

    def _values(self, steered: SteeredPass, texts: Iterable[tuple[list[int], Tensor]]) -> dict[int, Tensor]:
        """Each of `texts` is the indices of its passages, and the nodes of its last tokens or of all."""
        paths = {
            index: path[len(path) - (len(self.passages[index].tokens) - self.passages[index].start) :]
            for indices, path in texts
            for index in indices
        }
        return dict(zip(paths, self.method.values(ProbedTokens(self, steered, paths)), strict=True))

    def _batch(
        self, texts: list[ModelInput], shared: frozenset[Condition], chosen: list[int], layout: passes.BatchLayout
    ) -> dict[int, Tensor]:
        own, blocks = [texts[index] for index in chosen], len(self.model.blocks)
        # The condition that leaves the most blocks untouched goes first, and computes them for the others.
        conditions = sorted(shared, key=lambda each: (-last_untouched_block(self.edits[each], blocks), each))
        compares = self.method.needs_unsteered
        edits = [self.edits[each] for each in conditions]
        batch = ConditionedBatch(self.model, layout, own, [*edits, *[()] * compares], self.saes)
        unsteered = batch.run((), self.model.head_input)[0] if compares else None
        found: dict[int, Tensor] = {}
        for condition, own_edits in zip(conditions, edits, strict=True):
            steered = SteeredPass(partial(batch.run, own_edits), last_edited_block(own_edits), unsteered)
            passages = (self.wanted[text][condition] for text in own)
            found |= self._values(steered, zip(passages, layout.paths, strict=True))
        return found
