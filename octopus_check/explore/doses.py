"""Doses of a feature that change the model's predictions by a given amount, as a place to start a sweep."""

from itertools import pairwise

import numpy as np

from octopus_check.backend.saes.corpus import Corpus
from octopus_check.core.data.passages import Passage
from octopus_check.core.data.requests import Edit

# Mean KL divergences from the unsteered model, in nats a token.
# benchmarks/evidence/doses.py measures what they do to text.
GENTLE, STRONG = 0.1, 0.5
PASSAGES, PASSAGE_TOKENS = 8, 24
FIRST_DOSES = (0.1, 0.2, 0.4, 0.8)  # in typical norms
SMALLEST_DOSE, LARGEST_DOSE = 0.001, 50


class DoseResponse:
    """How far adding a feature's direction moves the predictions on the start of the reference text."""

    def __init__(self, reference: Corpus, feature: int) -> None:
        self.backend, self.model = reference.backend, reference.model
        self.hook = reference.activations.facts.output_hook
        self.typical_norm = self.backend.residual_norm(self.model, self.hook)
        self.direction = self.backend.direction(reference.sae, feature)
        self.texts = [window.tokens[:PASSAGE_TOKENS] for window in reference.windows[:PASSAGES]]
        self.divergences = self._measured(*FIRST_DOSES)

    def dose_for(self, divergence: float) -> float | None:
        """The least dose, in typical norms, with this mean KL. It is None if no dose within reason has it."""
        while self.divergences[least := min(self.divergences)] >= divergence and least > SMALLEST_DOSE:
            self.divergences |= self._measured(least / 2, least / 4)
        while max(self.divergences.values()) < divergence and (most := max(self.divergences)) < LARGEST_DOSE:
            self.divergences |= self._measured(most * 2, most * 4)
        curve = sorted(self.divergences.items())
        for (low, below), (high, above) in pairwise(curve):
            if 0 < below < divergence <= above:  # between two doses, the KL is nearly a power of the dose
                dose = np.exp(np.interp(np.log(divergence), np.log([below, above]), np.log([low, high])))
                return float(f"{dose:.2g}")
        return None

    def _measured(self, *doses: float) -> dict[float, float]:
        passages = [self._passage(tokens, dose) for dose in doses for tokens in self.texts]
        found = iter(self.backend.readings.divergences(passages))
        return {dose: float(np.concatenate([next(found) for _ in self.texts]).mean()) for dose in doses}

    def _passage(self, tokens: tuple[int, ...], dose: float) -> Passage:
        vector = (dose * self.typical_norm * self.direction).astype(np.float32)
        return Passage(self.model, tokens, len(tokens), 1, (Edit(self.hook, "add", "all", vectors=vector[None]),))
