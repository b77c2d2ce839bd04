"""How much room each device has, and where a model's weights go."""

import math
from typing import Any

import psutil
import torch

from octopus_check.core.data.models import ModelSource
from octopus_check.core.errors import ClaimError
from octopus_check.engine.loading import cgroups

WEIGHTS_SHARE = 0.95  # of a device's free memory, for a model that it holds alone
SPREAD_SHARE = 0.8  # for a part of one, which leaves room for a batch
# A CPU, MPS and cuBLAS say it in a plain RuntimeError.
EXHAUSTED = ("can't allocate memory", "out of memory", "not enough memory", "Invalid buffer size", "ALLOC_FAILED")

_sharers = 1  # worker processes that draw on this one's device


def join_workers(index: int, workers: int, device: str | None) -> str | None:
    """The device of local worker `index`, since Dask assigns none. Workers on one device divide its memory."""
    global _sharers
    gpus = torch.cuda.device_count() if device in (None, "auto", "cuda") else 0
    _sharers = math.ceil(workers / max(1, gpus))
    return f"cuda:{index % gpus}" if gpus else device


def free_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        free = torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device)
        return free - torch.cuda.memory_allocated(device)
    if device.type == "mps":
        return torch.mps.recommended_max_memory() - torch.mps.current_allocated_memory()
    return min([psutil.virtual_memory().available, *cgroups.headroom()])


def own_free_bytes(device: torch.device) -> int:
    return free_bytes(device) // _sharers


def placement(weight_bytes: int, device: torch.device, any_gpu: bool) -> dict[str, Any]:
    """Arguments of `from_pretrained`. What does not fit `device` goes to other GPUs, then the CPU, then the disk."""
    if device.type not in ("cpu", "cuda") or weight_bytes <= WEIGHTS_SHARE * free_bytes(device):
        return {"device_map": device}
    gpus = [] if device.type == "cpu" else range(torch.cuda.device_count()) if any_gpu else [device.index]
    places = {index: torch.device("cuda", index) for index in gpus} | {"cpu": torch.device("cpu")}
    room = {name: int(SPREAD_SHARE * free_bytes(place)) for name, place in places.items()}
    return {"device_map": "balanced" if len(gpus) > 1 else "sequential", "max_memory": room}


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or any(phrase in str(error) for phrase in EXHAUSTED)


def too_little_memory(device: torch.device, what: str, source: ModelSource) -> ClaimError:
    return ClaimError(f"{device} has too little memory for {what} of {source.name}; {memory_advice(source.dtype)}")


def memory_advice(dtype: str) -> str:
    if dtype == "float32":
        return "set the model's `dtype: bfloat16`, which halves the memory that it needs"
    return f"its `dtype` is already {dtype}, so free some memory, or use a larger device or shorter texts"
