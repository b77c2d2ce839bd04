"""Directions and edits that act in one place. The engine sums their changes, so none may cancel or count twice."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from octopus_check.backend.cached import unit
from octopus_check.backend.runtime import Runtime
from octopus_check.common.errors import ClaimError
from octopus_check.datatypes.requests import Edit

Direction = NDArray[np.float64]
ROUNDING = 2**-8  # the most, in proportion, by which saving a direction in bfloat16 changes it
MOST_OVERLAP = 0.5  # of a clamped direction's squared length, inside what another edit removes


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


def combined(edits: Sequence[Edit], runtime: Runtime) -> list[Edit]:
    """The edits of one cell, such that the sum of their changes does what each of them says."""
    additions, ablations, clamps, splices = (
        [edit for edit in edits if edit.mode == mode] for mode in ("add", "ablate", "clamp", "reconstruct")
    )
    _refuse_cancelling(additions)
    for splice, other in itertools.product(splices, splices + clamps + ablations):
        is_its_own_clamp = other.mode == "clamp" and other.sae_weights == splice.sae_weights
        if splice is not other and _meet(splice, other) and not is_its_own_clamp:
            raise ClaimError(
                f"a reconstruction replaces the activations {splice.hook}, so nothing can also {other.mode} them"
            )
    for clamp, other in itertools.product(clamps, clamps + ablations):
        if clamp is not other and _meet(clamp, other):
            _refuse_conflict(clamp, other, runtime)
    # The engine clamps once for each source, and two folders may hold one SAE.
    sources = {clamp.sae_weights: clamp.sae for clamp in clamps}
    return (
        additions + _apart(ablations) + [replace(clamp, sae=sources[clamp.sae_weights]) for clamp in clamps] + splices
    )


def _meet(one: Edit, other: Edit) -> bool:
    return one.hook == other.hook and {one.positions, other.positions} != {"prompt", "completion"}


def _vectors(edits: Sequence[Edit]) -> list[Direction]:
    return [vector for edit in edits for vector in edit.vectors.astype(np.float64)]


def _refuse_cancelling(additions: Sequence[Edit]) -> None:
    for hook, phase in itertools.product(sorted({edit.hook for edit in additions}), ("prompt", "completion")):
        acting = [edit for edit in additions if edit.positions in ("all", phase)]
        here = [edit for edit in acting if edit.hook == hook]
        # What is added to the MLP's output and to the block's, say, ends up in one sum.
        in_block = [edit for edit in acting if edit.hook.block == hook.block and edit.hook.aligns_with(hook)]
        if any(len(together) > 1 and cancel(_vectors(together)) for together in (here, in_block)):
            raise ClaimError(f"steering would not take effect: the interventions cancel {hook}, at {phase} positions")


def _apart(ablations: Sequence[Edit]) -> list[Edit]:
    """Each ablation without what an earlier one removes. Removing a direction twice would reflect it."""
    kept: list[Edit] = []
    for edit in sorted(ablations, key=lambda edit: edit.positions != "all"):
        removed = _vectors([earlier for earlier in kept if _meet(earlier, edit)])
        rest = orthonormal(_vectors([edit]), removed).astype(np.float32) if removed else edit.vectors
        if len(rest):
            kept.append(replace(edit, vectors=rest, fitted_on="") if removed else edit)
    return kept


def _directions(edit: Edit, runtime: Runtime) -> list[Direction]:
    if edit.sae is None:
        return _vectors([edit])
    return [runtime.backend.direction(edit.sae, feature) for feature in edit.features]


def _refuse_conflict(clamp: Edit, other: Edit, runtime: Runtime) -> None:
    if other.sae_weights == clamp.sae_weights:
        levels = dict(zip(other.features, other.levels, strict=True))
        for feature, level in zip(clamp.features, clamp.levels, strict=True):
            if levels.get(feature, level) != level:
                raise ClaimError(f"feature {feature} is clamped to both {level:g} and {levels[feature]:g}")
        return
    span = orthonormal(_directions(other, runtime))
    for feature, direction in zip(clamp.features, _directions(clamp, runtime), strict=True):
        if np.square(span @ direction).sum() > MOST_OVERLAP:
            raise ClaimError(
                f"feature {feature} is clamped {clamp.hook}, where another intervention would "
                f"{other.mode} much the same direction, so it would be removed twice. Keep one of the two"
            )
