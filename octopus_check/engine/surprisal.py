"""How surprised the unsteered model is by the tokens of completions."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from octopus_check.datatypes.requests import Exchange
from octopus_check.engine import passes
from octopus_check.engine.model import Model
from octopus_check.engine.parts import finite, in_parts

CACHED_POSITIONS = 8  # so many positions' log-probabilities stay in a CPU's cache


def _surprisal(log_probabilities: Tensor, targets: Tensor) -> Tensor:
    return -log_probabilities.gather(1, targets[:, None])[:, 0]


def _surprisal_and_entropy(log_probabilities: Tensor, targets: Tensor) -> Tensor:
    parts = log_probabilities.split(CACHED_POSITIONS) if log_probabilities.is_cpu else [log_probabilities]
    entropy = -torch.cat([part.softmax(-1).mul_(part).sum(-1) for part in parts])
    return torch.stack([_surprisal(log_probabilities, targets), entropy], 1)


@torch.inference_mode()
def _scored(
    model: Model, exchanges: Sequence[Exchange], score: Callable[[Tensor, Tensor], Tensor]
) -> Iterator[tuple[int, Tensor]]:
    """(index, the score of each token of the completion), in any order."""
    texts = [(each.prompt + each.completion)[:-1] for each in exchanges]
    for batch in passes.read(model, texts, [len(each.prompt) - 1 for each in exchanges], model.head_input):
        completions = [exchanges[index].completion for index, _ in batch]
        predictors = torch.cat([states for _, states in batch])
        targets = torch.tensor([token for tokens in completions for token in tokens], device=model.device)
        parts = in_parts(model.config.vocab_size, predictors, targets)
        scores = torch.cat([score(model.log_probabilities(states), own) for states, own in parts])
        by_text = finite(scores, model).cpu().split([len(tokens) for tokens in completions])
        yield from zip((index for index, _ in batch), by_text, strict=True)


def mean_nll(model: Model, exchanges: Sequence[Exchange]) -> Iterator[tuple[int, float]]:
    """(index, mean negative log-likelihood of the completion's tokens), in any order."""
    return ((index, float(own.mean())) for index, own in _scored(model, exchanges, _surprisal))


def surprisals(model: Model, exchanges: Sequence[Exchange]) -> Iterator[tuple[int, NDArray[np.float32]]]:
    """(index, [completion tokens, 2]: the token's surprisal and the prediction's entropy, in nats), in any order."""
    return ((index, own.numpy()) for index, own in _scored(model, exchanges, _surprisal_and_entropy))
