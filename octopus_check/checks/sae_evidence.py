"""What a check may ask about the claim's SAE itself. Each answer is a fact, so the lock holds it."""

from collections.abc import Sequence
from typing import Protocol, TypedDict

from octopus_check.core.parsing.sae_spec import SaeSpec


class Fit(TypedDict):
    """Sums over the tokens of each text."""

    tokens: list[float]
    error: list[float]  # the squared distance from the reconstruction
    deviation: list[float]  # the squared distance from the mean over all the texts
    active: list[float]  # features


class Losses(TypedDict):
    """Negative log-likelihoods, summed over the predicted tokens of each text."""

    tokens: list[float]
    plain: list[float]
    spliced: list[float]  # with the SAE's reconstruction in place of the activations
    zeroed: list[float]  # with zeros in their place


class Lens(TypedDict):
    top: list[str]  # the first few tokens
    vocabulary: int  # its size
    ranks: dict[str, int]  # of the tokens asked for, and of the same with or without a space in front


class Near(TypedDict):
    feature: int
    cosine: float


class Counterparts(TypedDict):
    nearest: list[Near]  # in falling order
    named: float | None  # the cosine of the counterpart asked for
    differences: list[str]  # in where the two SAEs were trained


class SaeEvidence(Protocol):
    """`prompts` are names of prompt sets. With none, the texts are those of the bundled reference text."""

    def text_count(self, prompts: Sequence[str]) -> int:
        """The number of independent texts. It needs no model."""

    def fit(self, prompts: Sequence[str]) -> Fit: ...

    def losses(self, prompts: Sequence[str]) -> Losses: ...

    def lens(self, feature: int, tokens: Sequence[str]) -> Lens: ...

    def counterparts(self, feature: int, other: SaeSpec, named: int | None) -> Counterparts: ...
