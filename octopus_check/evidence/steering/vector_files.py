"""Steering vectors in files: one for all layers, or a stack with a row for each."""

import io
import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from octopus_check.backend.runtime import Runtime
from octopus_check.claims.sweeps.interventions import VectorFileKeys, VectorRows
from octopus_check.core.data.hook_points import HookPoint
from octopus_check.core.data.models import ModelSource
from octopus_check.core.data.revisions import REVISIONS
from octopus_check.core.errors import ClaimError, explained, unknown
from octopus_check.core.floats import STORED_AS, as_floats
from octopus_check.core.parsing.references import File
from octopus_check.evidence.inputs import Inputs

Tensors = dict[str, NDArray[Any]]
GIT_LFS_POINTER = b"version https://git-lfs"
NUMBERED = re.compile(r"(\D*?)(\d+)(\D*)")
CONTROL_VECTOR = re.compile(r"direction\.\d+")
WAYS_TO_CHOOSE = (
    "Say `rows: resid_post` if row N is block N's output, `rows: resid_pre` if it is block N's input, "
    "or take one row for every layer with `row: N`"
)
VectorArray = NDArray[np.float64]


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


@dataclass(frozen=True)
class Stack:
    name: str
    rows: dict[int, VectorArray]
    blocks: int  # of the model
    is_array: bool  # and so numbered by position, and not by names or keys

    def row(self, number: int, purpose: str = "") -> VectorArray:
        if number not in self.rows:
            raise ClaimError(f"{self.name} has no row {number}{purpose}. It has rows {_listed(sorted(self.rows))}")
        return self.rows[number]

    def evident_convention(self) -> VectorRows:
        """With a row more than there are blocks, the first can only be the embedding."""
        if sorted(self.rows) != list(range(self.blocks + 1)):
            raise ClaimError(
                f"{self.name} has rows {_listed(sorted(self.rows))}, and does not say which of the model's "
                f"{self.blocks} blocks each belongs to. {WAYS_TO_CHOOSE}"
            )
        return "hidden_states"

    def require_fit(self, convention: VectorRows) -> None:
        """An array has no labels, so with any row missing the others may be shifted."""
        sizes = {
            "resid_post": [self.blocks],
            "resid_pre": [self.blocks, self.blocks + 1],
            "hidden_states": [self.blocks + 1],
        }[convention]
        if max(self.rows) >= sizes[-1] or (self.is_array and len(self.rows) not in sizes):
            raise ClaimError(
                f"{self.name} has rows {_listed(sorted(self.rows))}, but `rows: {convention}` means rows 0 to "
                f"{sizes[0] - 1} in a model of {self.blocks} blocks. `row: N` takes one row for every layer"
            )

    def at(self, hook: HookPoint, convention: VectorRows) -> VectorArray:
        if hook != HookPoint(hook.layer):
            raise ClaimError(f"the rows of {self.name} are of the residual stream; to steer {hook}, name a `row`")
        if convention == "hidden_states" and hook.layer == self.blocks - 1:
            raise ClaimError(
                f"the last of transformers' hidden states is taken after the final norm, so row {self.blocks} of "
                f"{self.name} is not the output of block {hook.layer}. If it was taken before, say `rows: resid_pre`"
            )
        return self.row(hook.layer if convention == "resid_post" else hook.layer + 1, f", for steering {hook}")


def _listed(numbers: list[int]) -> str:
    is_run = len(numbers) > 2 and numbers[-1] - numbers[0] == len(numbers) - 1
    return f"{numbers[0]} to {numbers[-1]}" if is_run else ", ".join(map(str, numbers))


def _under_key(name: str, tensors: Tensors, key: str | None) -> Tensors:
    if not tensors:
        raise ClaimError(f"{name} holds no tensor of floating-point numbers")
    if key is None:
        return tensors
    if key in tensors:
        return {"": tensors[key]}
    if "" in tensors:
        raise ClaimError(f"{name} holds one tensor with no name, so leave out `key`")
    nested = {each.removeprefix(f"{key}/"): tensor for each, tensor in tensors.items() if each.startswith(f"{key}/")}
    if not nested:
        raise ClaimError(f"name the vector in {name} with `key`: {unknown('tensor', key, tensors)}")
    return nested


def _numbered(tensors: Tensors) -> dict[int, NDArray[np.float64]] | None:
    """By number, if the names are alike but for a number, as `layer_3` and `layer_4` are."""
    matches = [match for match in map(NUMBERED.fullmatch, tensors) if match and not match[1].endswith("-")]
    if len(matches) < len(tensors) or len({(match[1], match[3]) for match in matches}) > 1:
        return None
    numbered = {int(match[2]): tensors[match[0]] for match in matches}
    return numbered if len(numbered) == len(tensors) else None


def _vector(name: str, tensor: NDArray[np.float64], width: int) -> VectorArray:
    if tensor.squeeze().shape != (width,):
        raise ClaimError(f"{name} has shape {tensor.shape}, but the model has width {width} where it is steered")
    return np.array(tensor.squeeze(), dtype=np.float64)


def _stack(name: str, rows: dict[int, NDArray[np.float64]], width: int, blocks: int, is_array: bool) -> Stack:
    vectors = {number: _vector(f"a row of {name}", row, width) for number, row in rows.items()}
    return Stack(name, vectors, blocks, is_array)


def _contents(name: str, tensors: Tensors, wants_a_stack: bool, width: int, blocks: int) -> Stack | VectorArray:
    first, numbered = next(iter(tensors.values())), _numbered(tensors)
    if len(tensors) == 1 and first.squeeze().ndim == 2 and first.size:
        return _stack(name, dict(enumerate(first.squeeze())), width, blocks, is_array=True)
    if numbered and (len(tensors) > 1 or wants_a_stack):
        return _stack(name, numbered, width, blocks, is_array=False)
    if len(tensors) > 1:
        raise ClaimError(f"{name} has several tensors, so name the vector with `key`: {', '.join(sorted(tensors))}")
    if wants_a_stack:
        raise ClaimError(f"{name} has shape {first.shape}, so it is no stack: leave out `rows` and `row`")
    return _vector(name, first, width)


def choose_vectors(
    name: str, tensors: Tensors, keys: VectorFileKeys, hooks: Sequence[HookPoint], width: int, blocks: int
) -> list[VectorArray]:
    """The vector for each hook point."""
    tensors, convention = _under_key(name, tensors, keys.key), keys.rows
    if name.lower().endswith(".gguf") and all(map(CONTROL_VECTOR.fullmatch, tensors)):
        convention = convention or "resid_post"  # llama.cpp adds `direction.N` to the output of 0-based block N
    stored = _contents(name, tensors, convention is not None or keys.row is not None, width, blocks)
    if not isinstance(stored, Stack):
        return [stored for _ in hooks]
    if keys.row is not None:
        return [stored.row(keys.row) for _ in hooks]
    convention = convention or stored.evident_convention()
    stored.require_fit(convention)
    return [stored.at(hook, convention) for hook in hooks]


def read_vectors(
    file: File,
    keys: VectorFileKeys,
    hooks: Sequence[HookPoint],
    width: int,
    model: ModelSource,
    runtime: Runtime,
    inputs: Inputs,
) -> list[VectorArray]:
    """The file's vector for each hook point. They are cached, since reading a pickle takes torch."""
    blocks = runtime.backend.facts(model).layers

    def compute() -> list[list[float]]:
        tensors = read_tensors(file.name, inputs.content(file), runtime)
        return [vector.tolist() for vector in choose_vectors(file.name, tensors, keys, hooks, width, blocks)]

    choice = keys.key, keys.rows, keys.row, [hook.key for hook in hooks], width, blocks
    parts = ("vectors", REVISIONS["vectors"], file.name, inputs.bytes_digest(file), choice)
    return [np.array(vector) for vector in runtime.memo.value(model.name, parts, compute)]
