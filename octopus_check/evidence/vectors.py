"""Steering vectors in files."""

import io
from typing import Any

import numpy as np
from numpy.typing import NDArray

from octopus_check.common.errors import ClaimError, explained, unknown
from octopus_check.evidence.inputs import Inputs
from octopus_check.studies.sweeps import Vector


def _tensor(content: bytes, key: str | None) -> Any:
    from safetensors import deserialize

    tensors = dict(deserialize(content))
    if key is None and len(tensors) == 1:
        key = next(iter(tensors))
    if key not in tensors:
        raise ClaimError(f"name the vector with `key`: {unknown('tensor', str(key), tensors)}")
    tensor = tensors[key]
    if tensor["dtype"] == "BF16":  # which NumPy lacks; it is the upper half of a float32
        return (np.frombuffer(tensor["data"], "<u2").astype("<u4") << 16).view("<f4").reshape(tensor["shape"])
    return np.frombuffer(tensor["data"], {"F16": "<f2", "F32": "<f4", "F64": "<f8"}[tensor["dtype"]]).reshape(
        tensor["shape"]
    )


def read_vector(vector: Vector, width: int, inputs: Inputs) -> NDArray[np.float64]:
    name = vector.file.name
    if not name.lower().endswith((".npy", ".safetensors")):
        raise ClaimError(f"{name}: a vector is a .npy or .safetensors file; pickles (.pt) are not read")
    content = inputs.content(vector.file)
    with explained(f"cannot read the vector {name}"):
        stored = np.load(io.BytesIO(content)) if name.lower().endswith(".npy") else _tensor(content, vector.key)
        if stored.squeeze().shape != (width,):
            raise ClaimError(f"{name} has shape {stored.shape}, but the model's residual stream has width {width}")
        return np.array(stored.squeeze(), dtype=np.float64)
