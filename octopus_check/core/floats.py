"""Floating-point numbers as tensor files store them, without torch."""

from typing import Any

from numpy.typing import NDArray

# By safetensors' names. NumPy lacks bfloat16, so its bits are read as integers.
STORED_AS = {"F32": "<f4", "BF16": "<u2", "F16": "<f2", "F64": "<f8"}


def as_floats(stored: NDArray[Any], dtype: str) -> NDArray[Any]:
    """The numbers in an array of `STORED_AS[dtype]`. A bfloat16 is the upper half of a float32."""
    return (stored.astype("<u4") << 16).view("<f4") if dtype == "BF16" else stored
