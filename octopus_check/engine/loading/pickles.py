"""Tensors in files from `torch.save`, read with the unpickler that builds only tensors and plain containers."""

import io
import pickle
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from octopus_check.core.errors import ClaimError


def _named_tensors(value: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[str, NDArray[np.float64]]]:
    if isinstance(value, torch.Tensor):
        if not value.is_complex():
            yield "/".join(path), value.detach().double().numpy()
    elif isinstance(value, Mapping):
        for key, item in value.items():
            yield from _named_tensors(item, (*path, str(key)))
    elif isinstance(value, list | tuple):
        if value and all(isinstance(item, torch.Tensor) and item.shape == value[0].shape for item in value):
            yield from _named_tensors(torch.stack(value), path)  # numbered by position alone, as an array is
        else:
            yield from _named_tensors(dict(enumerate(value)), path)


def load_restricted(file: Path | io.BytesIO, name: str, remedy: str) -> Any:
    try:
        return torch.load(file, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        # torch's own message advises turning the restriction off.
        found = re.search(r"GLOBAL (\S+)", str(error))
        held = f"holds a {found[1]}, and loading that could run code" if found else "is not plain tensors from torch"
        raise ClaimError(f"{name} {held}. {remedy}") from error


def pickled_tensors(name: str, content: bytes) -> dict[str, NDArray[np.float64]]:
    """By their keys, joined with slashes. A list of like tensors is stacked. A bare tensor's name is empty."""
    remedy = "Save the tensors alone, with torch.save or as .safetensors"
    return dict(_named_tensors(load_restricted(io.BytesIO(content), name, remedy)))
