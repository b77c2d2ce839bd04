"""Texts to read under an intervention, and what to read from them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from octopus_check.common.digests import digest
from octopus_check.datatypes.hook_points import HookPoint
from octopus_check.datatypes.models import ModelSource, SaeSource, Tokens
from octopus_check.datatypes.requests import Edit
from octopus_check.datatypes.revisions import Recipe

OUTSIZED = 5  # times the typical norm. Such a token is an attention sink, on which an SAE's features fire wildly
Sinks = tuple[tuple[HookPoint, float], ...]  # places in the residual stream, each with the largest ordinary norm


@dataclass(frozen=True, eq=False)
class Passage:
    """One text under one intervention. Its key covers all that changes its values, and nothing else."""

    model: ModelSource
    tokens: Tokens
    prompt_length: int  # later tokens are steered as `completion` positions
    start: int  # values are for the tokens from here on
    edits: tuple[Edit, ...] = ()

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


@dataclass(frozen=True)
class Probe:
    """What to read. Each kind gives a row of values for each token, but `mean_state`, which gives one in all.

    log_probability: the token's. divergence: the KL of its steered prediction from the unsteered one.
    geometry: the norm ratio and the cosine of the edits. rounding: the squared lengths of their change and its error.
    activation: `features` of `sae`, then whether the token is one of the `sinks`.
    mean_state: the mean activations at `hook`, without the `sinks`.
    """

    kind: Literal["log_probability", "divergence", "geometry", "rounding", "activation", "mean_state"]
    hook: HookPoint | None = None
    sae: SaeSource | None = None
    features: tuple[int, ...] = ()
    sinks: Sinks | None = None
