"""What is known of an SAE's features: their directions, and their activations on samples."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from octopus_check.backend.cells import require_room, tokens_of
from octopus_check.backend.runtime import Runtime
from octopus_check.backend.saes.corpus import Corpus
from octopus_check.backend.saes.scan import Scan
from octopus_check.checks.protocols import RankingQuery
from octopus_check.claims.prompts.rewordings import unit_id
from octopus_check.core.data.geometry import Direction
from octopus_check.core.data.models import ModelSource, SaeSource
from octopus_check.core.data.requests import Exchange
from octopus_check.core.data.samples import Prompt, Sample, prompt_id
from octopus_check.core.errors import ClaimError
from octopus_check.core.parsing.settings import Setup
from octopus_check.evidence.corpus.scanning import scan_of
from octopus_check.evidence.steering.edits import sae_of
from octopus_check.stats.ranking import Pools

EMPTY_POOL = (
    "pool A is empty: no target sample has the cluster. Choose lemmas that occur in the target samples",
    "pool B is empty: every target sample has the cluster. Use fewer lemmas, fewer new tokens or more samples",
    "pool C is empty: every control sample has the cluster. Choose control prompts on other subjects",
)


@dataclass(frozen=True)
class Pooled:
    """Target samples with the cluster (A) and without (B), and controls without it (C)."""

    a: list[Sample]
    b: list[Sample]
    c: list[Sample]
    dropped: int  # controls with the cluster

    @classmethod
    def of(
        cls,
        target: Sequence[Sample],
        target_hits: Sequence[float],
        control: Sequence[Sample],
        control_hits: Sequence[float],
    ) -> "Pooled":
        a = [sample for sample, hit in zip(target, target_hits, strict=True) if hit]
        b = [sample for sample, hit in zip(target, target_hits, strict=True) if not hit]
        c = [sample for sample, hit in zip(control, control_hits, strict=True) if not hit]
        for pool, advice in zip((a, b, c), EMPTY_POOL, strict=True):
            if not pool:
                raise ClaimError(advice)
        return cls(a, b, c, len(control) - len(c))

    @property
    def samples(self) -> list[Sample]:
        return self.a + self.b + self.c


@dataclass(frozen=True)
class SaeFeatures:
    setup: Setup
    runtime: Runtime

    def direction(self, feature: int) -> Direction:
        """Its decoder direction, at unit length."""
        return self.runtime.backend.direction(sae_of(self.setup, self.runtime), feature)

    def require(self, features: Sequence[int]) -> None:
        for feature in features:
            self.runtime.backend.require_feature(sae_of(self.setup, self.runtime), feature)

    def sources(self) -> tuple[ModelSource, SaeSource]:
        if self.setup.model is None:
            raise ClaimError("encoding with an SAE needs a `model`, even for recorded samples")
        model = self.runtime.sources.model_of(self.setup.model)
        return model, sae_of(self.setup, self.runtime, model)

    def description(self) -> str:
        _, sae = self.sources()
        facts = self.runtime.backend.sae_facts(sae)
        assert self.setup.model is not None
        assert self.setup.sae is not None
        return f"SAE {self.setup.sae.name}, {facts.features:,} features {facts.hook} of {self.setup.model.id.name}"

    def residual_norm(self) -> float:
        """Of the typical token, where the SAE's directions are."""
        model, sae = self.sources()
        return self.runtime.backend.residual_norm(model, self.runtime.backend.sae_facts(sae).output_hook)

    def reference(self) -> Corpus:
        return Corpus.reference(self.runtime.backend, *self.sources())

    def scan(self) -> Scan:
        """Of the study's corpus."""
        return scan_of(self.setup, self.runtime, *self.sources())

    def corpus(self, prompts: Sequence[Prompt]) -> Corpus:
        return Corpus.of(self.runtime.backend, *self.sources(), self.setup, prompts)

    def completions(self, samples: Sequence[Sample], prompts: dict[str, Prompt]) -> Corpus:
        """The samples' completions, each after its prompt."""
        empty = self.corpus([])
        pairs = zip(samples, self._exchanges(samples, prompts), strict=True)
        texts = [empty.activations.completion(sample.text, exchange) for sample, exchange in pairs]
        return replace(empty, texts=empty.activations.with_spans(texts))

    def ranking(self, pooled: Pooled, prompts: dict[str, Prompt], query: RankingQuery) -> dict[str, Any]:
        from octopus_check.stats.ranking import summarise

        pools = self.activations(pooled, prompts, query.by_sample)
        self.require(query.also)
        return summarise(pools, query.top, list(query.also), query.resamples, query.permutations, self.setup.seed)

    def activations(self, pooled: Pooled, prompts: dict[str, Prompt], by_sample: bool) -> Pools:
        """Each feature's mean activation in each sample of the pools."""
        from scipy import sparse

        runtime, samples, (model, sae) = self.runtime, pooled.samples, self.sources()
        exchanges = self._exchanges(samples, prompts)
        longest = max(exchanges, key=lambda each: len(each.prompt) + len(each.completion))
        require_room(runtime.backend, model, len(longest.prompt), len(longest.completion))
        rows = runtime.backend.mean_activations(model, sae, exchanges)
        starts = np.cumsum([0, *map(len, rows)], dtype=np.int32)
        values, features = (np.concatenate([row[field] for row in rows]) for field in ("value", "feature"))
        activations = sparse.csr_array(
            (values, features, starts), shape=(len(rows), runtime.backend.sae_facts(sae).features)
        )
        units = np.unique([unit_id(prompts[prompt_id(sample.prompt)]) for sample in samples], return_inverse=True)[1]
        pool = np.repeat(np.arange(3), [len(pooled.a), len(pooled.b), len(pooled.c)])
        return Pools(activations, pool, np.arange(len(samples)) if by_sample else units)

    def _exchanges(self, samples: Sequence[Sample], prompts: dict[str, Prompt]) -> list[Exchange]:
        """A recorded sample has no tokens of its own, so its text is tokenised."""
        backend, (model, _) = self.runtime.backend, self.sources()
        recorded = [sample for sample in samples if sample.exchange is None]
        tokens = dict(zip(recorded, backend.completion_tokens(model, [each.text for each in recorded]), strict=True))
        return [
            sample.exchange
            or Exchange(tokens_of(backend, model, self.setup, prompts[prompt_id(sample.prompt)]), tokens[sample])
            for sample in samples
        ]
