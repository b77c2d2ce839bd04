"""Logits to tokens, in transformers' order: repetition penalty, suppression, temperature, top-k, top-p, min-p."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from octopus_check.core.data.requests import Sampling

BLOCK = 64  # logits screened together by their maximum
TIE_ROOM = 14  # tokens tied with the k-th all stay, as in transformers; 16-bit logits often tie
WHOLE_VOCABULARY_ROWS = 16  # sorted at a time on a CPU, so that they stay in its cache


def penalise_repeats(logits: Tensor, seen: Tensor, penalty: float) -> Tensor:
    return torch.where(seen, torch.where(logits < 0, logits * penalty, logits / penalty), logits)


class TokenRules:
    """The tokens that end a sample, and those that it may not draw, on the device."""

    def __init__(self, sampling: Sampling, vocabulary: int, device: torch.device) -> None:
        self.stop = torch.tensor(sampling.stop, dtype=torch.long, device=device)
        suppressed = [pair for pair in sampling.suppressed if 0 <= pair[0] < vocabulary]
        self.suppressed, self.spans = torch.tensor(suppressed, dtype=torch.long, device=device).view(-1, 2).T

    def suppress(self, logits: Tensor, length: Tensor) -> Tensor:
        """logits [rows, vocabulary] after `length` [rows, 1] tokens of each completion."""
        if not len(self.suppressed):
            return logits
        masked = logits[:, self.suppressed].masked_fill(length < self.spans, -torch.inf)
        return logits.index_copy(1, self.suppressed, masked)


def draw(logits: Tensor, uniforms: Tensor, sampling: Sampling) -> tuple[Tensor, Tensor]:
    """logits [rows, vocabulary], uniforms [rows] -> tokens [rows], and whether each row's logits were finite."""
    if sampling.temperature == 0:
        best, tokens = logits.max(-1)
        return tokens, best.isfinite()
    if 0 < sampling.top_k < logits.shape[1]:
        scores, candidates = _largest(logits, min(sampling.top_k + TIE_ROOM, logits.shape[1]))
        scores = scores.masked_fill(scores < scores[:, sampling.top_k - 1, None], -torch.inf)
        choice, finite = _draw_among(scores, uniforms, sampling)
        return candidates.gather(1, choice[:, None])[:, 0], finite
    rows = WHOLE_VOCABULARY_ROWS if logits.is_cpu else len(logits)
    parts = [_draw_among(*part, sampling) for part in zip(logits.split(rows), uniforms.split(rows), strict=True)]
    return torch.cat([tokens for tokens, _ in parts]), torch.cat([finite for _, finite in parts])


def _largest(logits: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """`topk`, looking only into the blocks with the largest maxima, which must hold all of it."""
    blocks = logits.shape[1] // BLOCK
    if blocks < 4 * count:
        values, indices = logits.topk(count)
        return values, indices
    by_block, remainder = logits[:, : blocks * BLOCK].unflatten(1, (blocks, BLOCK)), logits[:, blocks * BLOCK :]
    best = by_block.amax(-1).topk(count, sorted=False).indices
    inside = by_block.gather(1, best[..., None].expand(-1, -1, BLOCK)).flatten(1)
    values, chosen = torch.cat([inside, remainder], dim=1).topk(count)
    block = pad(best, (0, 1), value=blocks).gather(1, chosen // BLOCK)  # the remainder is a last, short block
    return values, block * BLOCK + chosen % BLOCK


def _draw_among(scores: Tensor, uniforms: Tensor, sampling: Sampling) -> tuple[Tensor, Tensor]:
    weights = (scores.float() / sampling.temperature).softmax(-1)
    finite = weights[:, 0].isfinite()  # softmax spreads one NaN or infinity over its row
    if sampling.top_p < 1:
        ranked = _descending(weights)
        last_kept = torch.searchsorted(ranked.cumsum(-1), torch.full_like(ranked[:, :1], sampling.top_p))
        weights = weights * (weights >= ranked.gather(1, last_kept.clamp(max=ranked.shape[1] - 1)))
    if sampling.min_p > 0:
        weights = weights * (weights >= sampling.min_p * weights.amax(-1, keepdim=True))
    cumulative = weights.cumsum(-1)
    # The target lies in (0, total], so the first entry that reaches it has weight.
    choice = torch.searchsorted(cumulative, (1 - uniforms[:, None]) * cumulative[:, -1:])
    return choice[:, 0].clamp(max=scores.shape[1] - 1), finite


def _descending(weights: Tensor) -> Tensor:
    if weights.is_cpu:  # NumPy's sort is vectorised, and torch's is not
        return -torch.from_numpy(np.sort(-weights.numpy(), axis=-1))
    return weights.sort(descending=True).values
