"""An SAE's decoder as it lies in the SAE's own file, from which a row is read with no torch and no copy."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from octopus_check.common.floats import STORED_AS, as_floats


@dataclass(frozen=True)
class StoredDecoder:
    file: str  # within the SAE's folder or repository
    offset: int  # in bytes
    dtype: str
    features: int
    width: int
    transposed: bool  # stored as [width, features]
    divisor: float  # the input scaling that sae-lens folds into the weights

    def rows(self, path: Path, start: int, stop: int) -> NDArray[np.float32]:
        """[features, width], exactly as sae-lens loads them."""
        shape = self.features, self.width
        stored = np.memmap(path, STORED_AS[self.dtype], "r", self.offset, shape, "F" if self.transposed else "C")
        numbers = as_floats(np.asarray(stored[start:stop]), self.dtype)
        return numbers.astype(np.float32, copy=False) / np.float32(self.divisor)
