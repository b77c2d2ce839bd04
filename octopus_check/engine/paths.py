"""Which path decodes. On a GPU, a path must first agree with the plain one on the model at hand."""

import warnings
from collections.abc import Sequence
from functools import partial
from typing import Literal

from octopus_check.common.errors import ClaimError
from octopus_check.common.options import EnginePath
from octopus_check.datatypes.models import Tokens
from octopus_check.engine import trial
from octopus_check.engine.model import Model
from octopus_check.engine.runners import FastRunner, PlainRunner, Runner
from octopus_check.engine.steering import Steering

DecodePath = Literal["plain", "fast", "graphs"]

# Fastest first. The plain path is the last resort, and the default wherever no other has been tested.
DEFAULTS: dict[str, tuple[DecodePath, ...]] = {"cpu": ("fast",), "cuda": ("graphs", "fast")}
KERNEL_DEVICES = ("cuda",)
UNTRIED_DEVICES = ("cpu",)  # the test suite runs their paths
GRAPH_STEPS = 16  # replays of one captured step, between two visits to the host


def runner_for(path: DecodePath, model: Model, steering: Steering, max_new_tokens: int) -> Runner:
    if path == "plain":
        return PlainRunner(model, steering)
    if path == "graphs" and model.device.type in KERNEL_DEVICES:
        from octopus_check.engine.kernel_runner import KernelRunner  # Triton comes only with torch's GPU builds

        return KernelRunner(model, steering, max_new_tokens, GRAPH_STEPS)
    return FastRunner(model, steering, max_new_tokens, GRAPH_STEPS if path == "graphs" else 1)


def choose_path(model: Model, asked: EnginePath, prompts: Sequence[Tokens], max_new_tokens: int) -> DecodePath:
    longest = max(map(len, prompts)) + max_new_tokens
    if asked == "plain" or not model.attends_plainly(longest):
        return "plain"
    candidates = DEFAULTS.get(model.device.type, ()) if asked == "auto" else (asked,)
    if model.syncs_with_host:
        candidates = tuple(dict.fromkeys("fast" if path == "graphs" else path for path in candidates))
    for path in candidates:
        if model.device.type in UNTRIED_DEVICES:
            return path
        if path not in model.path_faults:
            model.path_faults[path] = _try(model, path, prompts, longest)
        if model.path_faults[path] is None:
            return path
        problem = f"the `{path}` engine cannot run {model.source.name} on {model.device}: {model.path_faults[path]}"
        if asked != "auto":
            raise ClaimError(f"{problem}. Leave out --claims-engine, and one that works is chosen")
        warnings.warn(f"{problem}. A slower one takes its place", stacklevel=1)
    return "plain"


def _try(model: Model, path: DecodePath, prompts: Sequence[Tokens], longest: int) -> str | None:
    """What is wrong with `path`, on the shortest and the longest of the run's own prompts."""
    kept = max(1, min(trial.PROMPT_TOKENS, longest - trial.NEW_TOKENS))
    ends = [min(prompts, key=len)[:kept], max(prompts, key=len)[:kept]]
    try:
        return trial.fault(model, trial.errors(model, partial(runner_for, path), ends))
    except Exception as failure:  # a missing compiler, an old card or a failed capture: each has a type of its own
        first_line = str(failure).strip().partition("\n")[0]
        return f"{type(failure).__name__}: {first_line}"
