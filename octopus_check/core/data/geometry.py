"""Directions in a model's activations, with arithmetic that gives the same digits on every machine."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from octopus_check.core.errors import ClaimError

Direction = NDArray[np.float64]
ROUNDING = 2**-8  # the most, in proportion, by which saving a direction in bfloat16 changes it
MOST_OVERLAP = 0.5  # of a direction's squared length inside a span, beyond which they count as the same


def unit(vector: Direction, name: str) -> Direction:
    length = float(np.linalg.norm(vector))
    if not 0 < length < np.inf:
        raise ClaimError(f"{name} is zero or not finite")
    return vector / length


def rounded(length: float) -> float:
    return float(f"{length:.6g}")


def cancel(terms: Sequence[Direction]) -> bool:
    """Whether nothing but rounding is left of their sum."""
    left, whole = np.linalg.norm(np.sum(terms, axis=0)), np.linalg.norm(terms, axis=1).sum()
    return bool(left < ROUNDING * whole < np.inf)


def orthonormal(directions: Sequence[Direction], beyond: Sequence[Direction] = ()) -> Direction:
    """A basis of what the directions add to the span of the orthonormal `beyond`.

    By Gram-Schmidt, since LAPACK's signs and last digits vary by machine and would change the cache key.
    """
    basis = list(beyond)
    for direction in directions:
        rest = unit(direction, "a direction")
        for earlier in basis:
            rest = rest - (rest * earlier).sum() * earlier
        if np.linalg.norm(rest) > ROUNDING:
            basis.append(unit(rest, "a direction"))
    return np.array(basis[len(beyond) :])
