"""A decoding step as a CUDA graph, which replays all its kernels for the price of launching one."""

from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor


def captured(step: Callable[[], Tensor], device: torch.device) -> Callable[[], Tensor]:
    """`step`, for as long as it would work on the same tensors. Capturing does not run it.

    The steering hooks' operations are captured with the rest, and their count of visits proves it for each sample.
    """
    if device.type != "cuda":
        return step
    graph = torch.cuda.CUDAGraph()
    # A failed capture does not leave its stream, so the outer context does.
    with torch.cuda.stream(torch.cuda.current_stream(device)), torch.cuda.graph(graph, stream=_stream(device)):
        output = step()

    def replay() -> Tensor:
        graph.replay()
        return output

    return replay


@cache
def _stream(device: torch.device) -> torch.cuda.Stream:
    """One for each device, since cuBLAS keeps a workspace for every stream that it has seen."""
    return torch.cuda.Stream(device)
