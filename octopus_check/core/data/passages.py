"""Texts to read under an intervention, and what to read from them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from octopus_check.core.data.hook_points import HookPoint, Sinks
from octopus_check.core.data.models import ModelSource, SaeSource, Tokens
from octopus_check.core.data.requests import Edit, Exchange
from octopus_check.core.data.revisions import Recipe
from octopus_check.core.data.sae_measurements import Window
from octopus_check.core.digests import digest

OUTSIZED = 5  # times the typical norm. Such a token is an attention sink, on which an SAE's features fire wildly


@dataclass(frozen=True, eq=False)
class Passage:
    """One text under one intervention. Its key covers all that changes its values, and nothing else."""

    model: ModelSource
    tokens: Tokens
    prompt_length: int  # later tokens are steered as `completion` positions
    start: int  # values are for the tokens from here on
    edits: tuple[Edit, ...] = ()

    @classmethod
    def of_completion(cls, model: ModelSource, exchange: Exchange) -> "Passage":
        """Unsteered, with values for the completion's tokens."""
        return cls(model, exchange.prompt + exchange.completion, len(exchange.prompt), len(exchange.prompt))

    @classmethod
    def of_window(cls, model: ModelSource, window: Window, *edits: Edit) -> "Passage":
        """All of it counts as a prompt. Values are for its tokens from the first that is read."""
        return cls(model, window.tokens, len(window.tokens), window.read[0], edits)

    @cached_property
    def condition(self) -> tuple[str, ...]:
        return tuple(sorted(edit.key for edit in self.edits))

    @property
    def boundary(self) -> int:
        """Where the steering changes from the prompt's to the completion's, or the text's length if it does not."""
        is_uniform = all(edit.positions == "all" for edit in self.edits)
        return len(self.tokens) if is_uniform else self.prompt_length

    @cached_property
    def key(self) -> str:
        model, modes = self.model, frozenset(edit.mode for edit in self.edits)
        revision = Recipe(model.dtype, model.trust_remote_code, modes).revision
        return digest(model.weights, model.dtype, self.tokens, self.boundary, self.start, self.condition, revision)


# Each is in cache keys, and has its method in `engine.reading.probes.KINDS`.
ProbeKind = Literal[
    # A row for each token:
    "log_probability",
    "is_top",  # whether it is the most probable token
    "surprisal",  # and the entropy of its prediction, in nats
    "divergence",  # the KL of its steered prediction from the unsteered one
    "geometry",  # the norm ratio and the cosine of the edits
    "rounding",  # the squared lengths of the edits' change and of its error
    "norm",  # of the activations at `hook`
    "activation",  # `features` of `sae`, then whether the token is one of the `sinks`
    # One row for the passage, without the `sinks`:
    "mean_state",  # the mean activations at `hook`
    "activation_sum",  # of every feature of `sae`, then the number of tokens
]


@dataclass(frozen=True)
class Probe:
    """What to read."""

    kind: ProbeKind
    hook: HookPoint | None = None
    sae: SaeSource | None = None
    features: tuple[int, ...] = ()
    sinks: Sinks | None = None


class Attributions(NamedTuple):
    """Estimated effects, with a row for each edited hook point, in order."""

    by_unit: NDArray[np.float32]  # of each head, neuron or feature, over all the edited tokens
    by_position: NDArray[np.float32]  # of the whole place at each token, with all prompts lined up at their ends
