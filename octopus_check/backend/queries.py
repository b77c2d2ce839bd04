"""What metrics ask of the model's passes over texts. Queries of any number of metrics and sweeps share batches."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from octopus_check.backend.cached import CachedBackend
from octopus_check.backend.readings import Readings, Values
from octopus_check.core.data.models import ModelSource, SaeSource
from octopus_check.core.data.passages import Passage, Probe
from octopus_check.core.data.revisions import REVISIONS
from octopus_check.core.digests import digest

QueryKind = Literal["log_probability", "is_top", "divergence", "geometry", "activation"]
WITHOUT_SAE = {
    "log_probability": Readings.log_probabilities,
    "is_top": Readings.are_top,
    "divergence": Readings.divergences,
    "geometry": Readings.geometry,
}


class Query(NamedTuple):
    """One kind of value, at some positions of a passage. An activation is NaN at an attention sink."""

    kind: QueryKind
    passage: Passage
    positions: Sequence[int]
    sae: SaeSource | None = None
    feature: int = 0


class QueryReader:
    def __init__(self, backend: CachedBackend) -> None:
        self.backend, self.readings = backend, backend.readings

    def values(self, queries: Sequence[Query]) -> list[Values]:
        """For each query, a row for each of its positions."""
        found: dict[int, Values] = {}
        for (kind, model), own in _grouped(queries).items():
            found |= zip(own, self._read(kind, model, list(own.values())), strict=True)
        return [found[index][np.subtract(each.positions, each.passage.start)] for index, each in enumerate(queries)]

    def cached(self, queries: Sequence[Query]) -> list[bool]:
        """Whether each can be answered with no model."""
        found: dict[int, bool] = {}
        for (kind, _), own in _grouped(queries).items():
            if kind in WITHOUT_SAE:
                missing = {each.key for each in self.readings.missing([q.passage for q in own.values()], Probe(kind))}
                found |= {index: query.passage.key not in missing for index, query in own.items()}
            else:
                keys = {index: digest(*self._feature_key(query)) for index, query in own.items()}
                known = self.backend.memo.cache.memos(set(keys.values()))
                found |= {index: key in known for index, key in keys.items()}
        return [found[index] for index in range(len(queries))]

    def _read(self, kind: QueryKind, model: ModelSource, queries: list[Query]) -> list[Values]:
        if kind in WITHOUT_SAE:
            return WITHOUT_SAE[kind](self.readings, [query.passage for query in queries])
        # Each feature is cached on its own, so that it is found again whichever others a run asks for.
        stored = self.backend.memo.each(model.name, "encoding", queries, self._feature_key, self._encode)
        return [np.frombuffer(values, "<f4") for values in stored]

    def _feature_key(self, query: Query) -> tuple[object, ...]:
        assert query.sae is not None
        facts = self.backend.sae_facts(query.sae)
        encoder = REVISIONS["readings"], REVISIONS["encoding"], facts.weights, facts.hook.key
        return "feature's activations", *encoder, query.passage.key, query.feature

    def _encode(self, queries: list[Query]) -> Iterator[tuple[int, bytes]]:
        """One pass for each passage, with all the features that are asked of any passage under its intervention."""
        features: defaultdict[object, set[int]] = defaultdict(set)
        for query in queries:
            features[query.sae, query.passage.condition].add(query.feature)
        columns = {condition: tuple(sorted(own)) for condition, own in features.items()}
        batches: defaultdict[tuple[SaeSource, tuple[int, ...]], dict[int, Query]] = defaultdict(dict)
        for index, query in enumerate(queries):
            assert query.sae is not None
            batches[query.sae, columns[query.sae, query.passage.condition]][index] = query
        for (sae, own), batch in batches.items():
            passages = {query.passage.key: query.passage for query in batch.values()}
            # Sinks are found unsteered, in a pass that all conditions share if they name the same features.
            sinks = partial(self.readings.sinks, sae=sae, features=columns.get((sae, ()), (0,)))
            values = self.readings.activations(list(passages.values()), sae, own)
            found = dict(zip(passages, zip(values, sinks(list(passages.values())), strict=True), strict=True))
            for index, query in batch.items():
                activations, is_sink = found[query.passage.key]
                yield index, np.where(is_sink, np.nan, activations[:, own.index(query.feature)]).astype("<f4").tobytes()


def _grouped(queries: Sequence[Query]) -> dict[tuple[QueryKind, ModelSource], dict[int, Query]]:
    """By model first, so that each is loaded once."""
    by_model: defaultdict[ModelSource, defaultdict[QueryKind, dict[int, Query]]] = defaultdict(
        lambda: defaultdict(dict)
    )
    for index, query in enumerate(queries):
        by_model[query.passage.model][query.kind][index] = query
    return {(kind, model): own for model, kinds in by_model.items() for kind, own in kinds.items()}
