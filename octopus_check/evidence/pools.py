"""Pools A, B and C of a target and a control selection, with their SAE activations."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from octopus_check.backend.cells import require_room, tokens_of
from octopus_check.backend.runtime import Runtime
from octopus_check.common.errors import ClaimError
from octopus_check.datatypes.requests import Exchange
from octopus_check.datatypes.samples import Prompt, Sample, prompt_id
from octopus_check.evidence.edits import sae_of
from octopus_check.parsing.settings import Setup
from octopus_check.stats.ranking import Pools
from octopus_check.studies.spellings import unit_id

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

    def encoded(self, setup: Setup, prompts: dict[str, Prompt], by_sample: bool, runtime: Runtime) -> Pools:
        from scipy import sparse

        if setup.model is None:
            raise ClaimError("ranking features needs a `model`, even for recorded samples")
        model, samples = runtime.sources.model_of(setup.model), self.samples
        sae = sae_of(setup, runtime, model)
        recorded = [sample for sample in samples if sample.exchange is None]
        tokens = dict(
            zip(recorded, runtime.backend.completion_tokens(model, [sample.text for sample in recorded]), strict=True)
        )
        exchanges = [
            sample.exchange
            or Exchange(tokens_of(runtime.backend, model, setup, prompts[prompt_id(sample.prompt)]), tokens[sample])
            for sample in samples
        ]
        longest = max(exchanges, key=lambda each: len(each.prompt) + len(each.completion))
        require_room(runtime.backend, model, len(longest.prompt), len(longest.completion))
        rows = runtime.backend.mean_activations(model, sae, exchanges)
        starts = np.cumsum([0, *map(len, rows)], dtype=np.int32)
        values, features = (np.concatenate([row[field] for row in rows]) for field in ("value", "feature"))
        activations = sparse.csr_array(
            (values, features, starts), shape=(len(rows), runtime.backend.sae_facts(sae).features)
        )
        units = np.unique([unit_id(prompts[prompt_id(sample.prompt)]) for sample in samples], return_inverse=True)[1]
        pool = np.repeat(np.arange(3), [len(self.a), len(self.b), len(self.c)])
        return Pools(activations, pool, np.arange(len(samples)) if by_sample else units)
