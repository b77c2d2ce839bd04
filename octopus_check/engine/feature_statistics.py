"""Every feature's statistics over many texts, in memory that does not grow with the texts."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from octopus_check.datatypes.features import FEATURE_RECORD, TOP_TEXTS, FeatureStatistics
from octopus_check.datatypes.models import Tokens
from octopus_check.engine import reading
from octopus_check.engine.model import Model
from octopus_check.engine.parts import in_parts
from octopus_check.engine.saes import Sae


def counted(model: Model, text: Tokens, states: Tensor, largest_norm: float) -> Tensor:
    """Which positions count: not the first, nor a special token, nor an attention sink."""
    special = model.tokenizer.special_tokens()
    ordinary = torch.tensor([position > 0 and token not in special for position, token in enumerate(text)])
    return ordinary.to(states.device) & (states.norm(dim=-1) <= largest_norm)


class _Running:
    def __init__(self, features: int) -> None:
        self.tokens = 0
        self.fired, self.totals = torch.zeros(features, dtype=torch.long), torch.zeros(features, dtype=torch.float64)
        self.top_values = torch.zeros(features, TOP_TEXTS)
        self.top_texts = torch.zeros(features, TOP_TEXTS, dtype=torch.int32)

    def add(self, text: int, states: Tensor, encode: Callable[[Tensor], Tensor]) -> None:
        largest = torch.zeros(len(self.fired))
        for (part,) in in_parts(len(self.fired), states):
            activations = encode(part).clamp_(min=0)
            self.fired += activations.count_nonzero(0).cpu()
            self.totals += activations.sum(0).cpu()
            largest = largest.maximum(activations.amax(0).cpu())
        self.tokens += len(states)
        self._rank(text, largest)

    def _rank(self, text: int, largest: Tensor) -> None:
        """The text takes the place of a feature's weakest top text, wherever it beats that."""
        weakest, place = self.top_values.min(1)
        beaten = (largest > weakest).nonzero()[:, 0]
        self.top_values[beaten, place[beaten]] = largest[beaten]
        self.top_texts[beaten, place[beaten]] = text

    def statistics(self) -> FeatureStatistics:
        records = np.empty(len(self.fired), FEATURE_RECORD)
        values, order = self.top_values.sort(dim=1, descending=True, stable=True)
        records["tokens"], records["total"] = self.fired.numpy(), self.totals.numpy()
        records["top_values"], records["top_texts"] = values.numpy(), self.top_texts.gather(1, order).numpy()
        return FeatureStatistics(self.tokens, records)


@torch.inference_mode()
def feature_statistics(
    model: Model, sae: Sae, texts: Sequence[Tokens], largest_norm: float, advance: Callable[[], object]
) -> FeatureStatistics:
    """`advance` is called after each text."""
    running = _Running(sae.network.cfg.d_sae)
    for index, states in reading.residuals(model, texts, sae.hook):
        kept = states[counted(model, texts[index], states, largest_norm)]
        if len(kept):
            running.add(index, kept, sae.encode)
        advance()
    return running.statistics()
