"""The cosines between two dictionaries' directions, in blocks, so that their whole matrix is never held."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from octopus_check.core.data.sae_measurements import Neighbours
from octopus_check.engine.loading.cores import on_free_cores

SAME_DIRECTION = 0.9999  # a cosine that rounding the weights to bfloat16 leaves room for
BLOCK = 2**24  # cosines at a time


def _blocks(rows: int, columns: int) -> Iterator[slice]:
    size = max(1, BLOCK // max(columns, 1))
    return (slice(start, start + size) for start in range(0, rows, size))


def units(decoder: Tensor) -> Tensor:
    """Its directions at unit length. A row of zeros has none."""
    rows = decoder.detach().float()
    norms = rows.norm(dim=1, keepdim=True)
    kept = ((norms > 0) & norms.isfinite())[:, 0]
    return rows[kept].div_(norms[kept])


@on_free_cores()
def distinct(directions: Tensor) -> Tensor:
    """Without the copies of earlier ones."""
    kept = directions.new_ones(len(directions), dtype=torch.bool)
    for block in _blocks(len(directions), len(directions)):
        earlier = (directions[block] @ directions[: block.stop].T).tril_(block.start - 1)
        kept[block] = earlier.amax(1) <= SAME_DIRECTION
    return directions[kept]


@on_free_cores()
def neighbours(own: Tensor, other: Tensor, count: int) -> Neighbours:
    """Of unit directions."""
    shape = len(own), min(count, len(other))
    cosines, features = np.empty(shape, np.float32), np.empty(shape, np.int32)
    mean, spread = np.zeros((2, len(own)))
    for block in _blocks(len(own), len(other)) if len(other) else ():
        between = own[block].to(other) @ other.T
        cosines[block], features[block] = (each.cpu().numpy() for each in between.topk(shape[1]))
        mean[block] = between.mean(1).cpu().numpy()
        spread[block] = (between.norm(dim=1).square().cpu().numpy() / len(other) - mean[block] ** 2).clip(0) ** 0.5
    return Neighbours(cosines, features, mean, spread, *other.shape)
