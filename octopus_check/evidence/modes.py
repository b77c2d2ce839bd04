"""The edit that applies some directions, in each mode."""

import math
from dataclasses import replace

import numpy as np

from octopus_check.common.digests import digest
from octopus_check.common.errors import ClaimError
from octopus_check.datatypes.requests import Edit
from octopus_check.evidence.combining import Direction, orthonormal
from octopus_check.evidence.directions import Directions, DirectionSource

LARGEST = float(np.finfo(np.float32).max)


def encoding(edit: Edit, features: tuple[int, ...], levels: list[float], source: DirectionSource) -> Edit:
    """For a clamp or a reconstruction, which the SAE computes at each token."""
    identity = source.runtime.backend.encoder_weights(source.model, source.sae.sae)
    return replace(edit, levels=tuple(levels), features=features, sae=source.sae.sae, sae_weights=identity)


def ablating(edit: Edit, along: Directions) -> Edit:
    return replace(edit, vectors=orthonormal(along.vectors).astype(np.float32), fitted_on=along.fitted_on)


def adding(edit: Edit, vector: Direction, along: Directions) -> Edit:
    if np.abs(vector).max() > LARGEST:
        raise ClaimError("the coefficient is so large that the steering vector is non-finite")
    if not (added := vector.astype(np.float32)).any():
        raise ClaimError("steering would not take effect: the vector to add is zero")
    fitted_on = along.fitted_on and digest(along.fitted_on, rounded(_signed_length(vector, along)))
    return replace(edit, vectors=added[None], fitted_on=fitted_on)


def _signed_length(vector: Direction, along: Directions) -> float:
    return math.copysign(np.linalg.norm(vector), vector @ along.vectors[0])


def length_of(edit: Edit) -> float:
    """Of an added vector. A fitted one's last digits vary by processor, so they must not reach another edit."""
    length = float(np.linalg.norm(edit.vectors.astype(np.float64)))
    return rounded(length) if edit.fitted_on else length


def rounded(length: float) -> float:
    return float(f"{length:.6g}")
