"""Wide values, such as logits and SAE activations, are computed for a few positions at a time."""

from collections.abc import Iterator

from torch import Tensor

from octopus_check.common.errors import ClaimError
from octopus_check.engine.model import Model

WIDE_VALUES = 2**25  # held at a time
WIDE_POSITIONS = 160  # fill a matrix product; more would only ask the system for fresh pages


def in_parts(width: int, *columns: Tensor) -> Iterator[tuple[Tensor, ...]]:
    """Even parts of the columns' positions, few enough that `width` values for each can be held."""
    most = max(1, min(WIDE_POSITIONS, WIDE_VALUES // width))
    parts = max(1, -(-len(columns[0]) // most))
    return zip(*(column.tensor_split(parts) for column in columns), strict=True)


def finite(values: Tensor, model: Model) -> Tensor:
    if not values.isfinite().all():
        raise ClaimError(f"model {model.source.name} gives non-finite activations in {model.source.dtype}")
    return values
