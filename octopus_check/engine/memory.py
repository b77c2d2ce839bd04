"""How much fits on a device."""

from pathlib import Path

import psutil
import torch

from octopus_check.engine.model import Model

USABLE_SHARE = 0.6  # of free memory; the rest is for activations and for other programs
# More rows than this no longer speed up the matrix products, and only hold memory.
MOST_ROWS = {"cpu": 384, "mps": 256, "cuda": 2048}
CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")
# A CPU, MPS and cuBLAS say it in a plain RuntimeError.
EXHAUSTED = ("can't allocate memory", "out of memory", "not enough memory", "Invalid buffer size", "ALLOC_FAILED")


def usable_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        free = torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device)
        free -= torch.cuda.memory_allocated(device)
    elif device.type == "mps":
        free = torch.mps.recommended_max_memory() - torch.mps.current_allocated_memory()
    else:
        free = psutil.virtual_memory().available
        # A container is killed at its limit, however much the host has free.
        if CONTAINER_LIMIT.exists() and (limit := CONTAINER_LIMIT.read_text().strip()).isdigit():
            free = min(free, int(limit) - psutil.Process().memory_info().rss)
    return int(free * USABLE_SHARE)


def bytes_per_position(model: Model) -> int:
    config = model.config
    width = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
    heads = getattr(config, "num_key_value_heads", None) or config.num_attention_heads
    return int(2 * config.num_hidden_layers * heads * width * model.dtype.itemsize)


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or any(phrase in str(error) for phrase in EXHAUSTED)
