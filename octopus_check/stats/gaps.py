"""Arms that lack some cells: what stands in the gaps, and what two such arms have in common."""

from dataclasses import replace

import numpy as np

from octopus_check.stats.arms import DIGITS, Arm, Array, Truth


def filled(table: Array, present: Truth) -> Array:
    """Each gap is its row's effect plus its column's. They are fitted together, as like columns have like gaps."""
    if present.all():
        return table
    from scipy import sparse  # slow to import, and most runs have no gaps
    from scipy.sparse.linalg import lsqr

    seen, cells = table[present], np.arange(present.sum())
    rows, columns = np.nonzero(present)
    places = np.concatenate([cells, cells]), np.concatenate([rows, len(table) + columns])
    design = sparse.csr_array((np.ones(2 * len(cells)), places), shape=(len(cells), sum(table.shape)))
    span = np.ptp(seen) or 1.0
    scaled = (seen - seen.min()) / span
    effects = lsqr(design, scaled - scaled.mean(), atol=1e-15, btol=1e-15)[0]
    fitted = scaled.mean() + effects[: len(table), None] + effects[len(table) :]
    return np.where(present, table, seen.min() + span * fitted.round(DIGITS).clip(0, 1))  # rounded, so that ties stay


def with_gaps_closed(arm: Arm, present: Truth) -> Arm:
    """Without the prompts that have no cell `present`, and with any other gap filled.

    Leaving out every prompt on which one of many directions broke would leave hardly any.
    """
    is_left = present.any(1)
    arm, present = arm.without(frozenset(np.array(arm.prompts)[~is_left].tolist())), present[is_left]
    if (present == arm.seen).all():
        return arm
    share = np.maximum(present.sum(0), 1) / np.maximum(arm.seen.sum(0), 1)

    def or_its_prompts(cells: Array) -> Array:
        return np.where(present, cells, cells.mean(1, where=present, keepdims=True))

    values = arm.values
    if values is not None:  # ranks need values that occur, so a cell borrows those of its prompt's next direction
        ahead = (np.arange(arm.directions)[:, None] + np.arange(arm.directions)) % arm.directions
        donors = (np.arange(arm.directions) + present[:, ahead].argmax(-1)) % arm.directions
        values = np.take_along_axis(values, donors[..., None], 1)
    return replace(
        arm,
        mean=filled(arm.mean, present),
        variance=or_its_prompts(arm.variance),
        independent=or_its_prompts(arm.independent) * share,  # no more than were seen
        values=values,
        present=present,
    )


def on_common_cells(first: Arm, second: Arm) -> tuple[Arm, Arm]:
    """Each without what the other lacks, so that arms which agree on every cell that both have show no gap."""
    first, second = first.without(second.lost), second.without(first.lost)
    are_equally_many = len({arm.directions + len(arm.lost_directions) for arm in (first, second)}) == 1
    if are_equally_many and not (first.features or second.features):
        first, second = first.less_directions(second.lost_directions), second.less_directions(first.lost_directions)
    has_gaps = first.present is not None or second.present is not None
    if not (has_gaps and first.is_paired_with(second) and first.has_directions_of(second)):
        return first, second
    common = first.seen & second.seen
    return with_gaps_closed(first, common), with_gaps_closed(second, common)
