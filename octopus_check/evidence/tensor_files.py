"""The tensors in the files that steering vectors come in, by their names. A bare tensor's name is empty."""

import io
import tempfile
from pathlib import Path, PurePath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from octopus_check.backend.runtime import Runtime
from octopus_check.common.errors import ClaimError, explained
from octopus_check.common.floats import STORED_AS, as_floats

Tensors = dict[str, NDArray[Any]]
GIT_LFS_POINTER = b"version https://git-lfs"


def _safetensors(content: bytes) -> Tensors:
    from safetensors import deserialize

    return {
        name: as_floats(np.frombuffer(each["data"], STORED_AS[each["dtype"]]), each["dtype"]).reshape(each["shape"])
        for name, each in deserialize(content)
        if each["dtype"] in STORED_AS
    }


def _gguf(content: bytes) -> Tensors:
    from gguf import GGUFReader, dequantize

    with tempfile.TemporaryDirectory() as folder:  # the reader takes only a path
        path = Path(folder) / "vector.gguf"
        path.write_bytes(content)
        return {each.name: np.array(dequantize(each.data, each.tensor_type)) for each in GGUFReader(path).tensors}


def read_tensors(name: str, content: bytes, runtime: Runtime) -> Tensors:
    if content.startswith(GIT_LFS_POINTER):
        raise ClaimError(f"{name} is a Git LFS pointer, and not the vector itself; run `git lfs pull`")
    with explained(f"cannot read the vector {name}"):
        match PurePath(name).suffix.lower():
            case ".npy":
                return {"": np.load(io.BytesIO(content)).astype(np.float64, casting="same_kind")}
            case ".safetensors":
                return _safetensors(content)
            case ".pt" | ".pth":
                return runtime.engine.pickled_tensors(name, content)
            case ".gguf":
                return _gguf(content)
    raise ClaimError(f"{name}: a vector is a .npy, .safetensors, .pt or .gguf file")
