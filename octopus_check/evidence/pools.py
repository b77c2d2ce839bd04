"""Pools A, B and C of a target and a control selection."""

from collections.abc import Sequence
from dataclasses import dataclass

from octopus_check.common.errors import ClaimError
from octopus_check.datatypes.samples import Sample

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
