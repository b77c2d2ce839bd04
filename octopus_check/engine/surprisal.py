"""How surprised a model is by each token of a text, and how surprised it expected to be."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from octopus_check.common.errors import ClaimError
from octopus_check.datatypes.requests import Exchange
from octopus_check.engine import passes
from octopus_check.engine.model import Model

POSITIONS_AT_ONCE = 160  # each has a logit for the whole vocabulary


def _surprisal_and_entropy(model: Model, states: Tensor, targets: Tensor) -> Tensor:
    log_probabilities = torch.log_softmax(model.logits(states[None])[0].float(), -1)
    surprisal = -log_probabilities.gather(1, targets[:, None])[:, 0]
    entropy = -torch.linalg.vecdot(log_probabilities.exp(), log_probabilities)
    return torch.stack([surprisal, entropy], 1)


@torch.inference_mode()
def surprisals(model: Model, exchanges: Sequence[Exchange]) -> Iterator[tuple[int, NDArray[np.float32]]]:
    """(index, [completion tokens, 2]: the token's surprisal and the prediction's entropy, in nats), in any order."""
    texts = [(each.prompt + each.completion)[:-1] for each in exchanges]
    for batch in passes.read(model, texts, [len(each.prompt) - 1 for each in exchanges], model.head_input):
        completions = [exchanges[index].completion for index, _ in batch]
        states = torch.cat([own for _, own in batch])
        targets = torch.tensor([token for tokens in completions for token in tokens], device=model.device)
        parts = zip(states.split(POSITIONS_AT_ONCE), targets.split(POSITIONS_AT_ONCE), strict=True)
        values = torch.cat([_surprisal_and_entropy(model, *part) for part in parts]).cpu()
        if not values.isfinite().all():
            raise ClaimError(f"model {model.source.name} gives non-finite surprisals")
        each_text = values.split([len(tokens) for tokens in completions])
        yield from ((index, own.numpy()) for (index, _), own in zip(batch, each_text, strict=True))
