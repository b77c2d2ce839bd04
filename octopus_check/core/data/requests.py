"""Requests for samples and scores, and what comes back."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from octopus_check.core.data.geometry import Direction
from octopus_check.core.data.hook_points import HookPoint, Sinks
from octopus_check.core.data.models import ModelSource, SaeSource, Tokens, shared_length
from octopus_check.core.data.revisions import Recipe
from octopus_check.core.digests import digest

Positions = Literal["all", "prompt", "completion"]
MOST_LOST = 0.25  # of an edit's squared length, to rounding


@dataclass(frozen=True)
class Sampling:
    """Fully resolved settings. Temperature 0 is greedy, and top-k 0 is off."""

    max_new_tokens: int
    temperature: float = 1.0
    top_k: int = 0
    top_p: float = 1.0
    min_p: float = 0.0
    repetition_penalty: float = 1.0
    stop: Tokens = ()
    suppressed: tuple[tuple[int, int], ...] = ()  # (token, at how many of a completion's first positions)


class EditedPart(NamedTuple):
    """Which part of the activations an edit takes, with its `vectors` or its `features`."""

    units: tuple[int, ...] = ()  # heads or neurons
    unit_width: int = 1
    complement: bool = False  # all but what is listed. With nothing listed, that is the whole
    of_sae: bool = False  # whether it is what the SAE's features write, and not their directions
    error_term: bool = False  # also what the SAE misses


@dataclass(frozen=True, eq=False)
class Donors:
    """Texts whose unsteered activations an edit takes: a prompt's source, or the prompts of a mean.

    They are averaged position by position, or with `pooled` over those tokens of each that are not `sinks`.
    """

    texts: tuple[Tokens, ...]
    pooled: tuple[tuple[int, ...], ...] = ()
    sinks: Sinks = ()

    @cached_property
    def key(self) -> str:
        return digest(self.texts, self.pooled, [(hook.key, largest) for hook, largest in self.sinks])

    @cached_property
    def _beginning(self) -> Tokens:
        return self.texts[0][: shared_length(min(self.texts), max(self.texts))]

    def agree_with(self, text: Tokens, tokens: Sequence[int]) -> int:
        """For how many of the text's first tokens they have its own activations, when it takes theirs at `tokens`."""
        is_in_place = not self.pooled or (len(tokens) == 1 and all(own == tuple(tokens) for own in self.pooled))
        return shared_length(text, self._beginning) if is_in_place else 0

    @cached_property
    def as_pooled(self) -> "Donors":
        """For a text with which they do not line up."""
        return self if self.pooled else Donors(self.texts, tuple(tuple(range(1, len(text))) for text in self.texts))


@dataclass(frozen=True, eq=False)
class Edit:
    """One change to the activations at `hook`. Its mode's class says what its values mean.

    A transcoder encodes at its own input, and `hook` is its output. Only `add` acts on a text's first position.
    """

    hook: HookPoint
    mode: str = "add"
    positions: Positions = "all"
    vectors: NDArray[np.float32] = field(default_factory=lambda: np.zeros((0, 0), np.float32))
    levels: tuple[float, ...] = ()
    features: tuple[int, ...] = ()
    sae: SaeSource | None = None
    sae_weights: str = ""
    # For vectors that were measured in the model, what they were measured from. It stands for them in the key,
    # because their last digits vary by processor and the key seeds the samples.
    fitted_on: str = ""
    tokens: tuple[int, ...] | None = None  # it acts on only these of the prompt's, by their index, counting any BOS
    provider: str = ""  # a digest of the code of another package's mode
    part: EditedPart | None = None
    donors: Donors | None = None
    shift: int = 0  # from each of its `tokens` to the donors' token

    @cached_property
    def key(self) -> str:
        vectors = hashlib.sha256((self.vectors + np.float32(0)).tobytes()).hexdigest()  # adding 0 turns -0.0 into 0.0
        values = self.fitted_on or vectors, self.levels, self.features, self.sae_weights
        further: list[object] = [self.tokens, self.provider] if self.tokens or self.provider else []
        further += [self.part, self.donors and self.donors.key, self.shift] if self.part else []
        return digest(self.hook.key, self.mode, self.positions, *values, *further)

    def meets(self, other: "Edit") -> bool:
        """Whether the two may act on the same activations."""
        if self.hook != other.hook or {self.positions, other.positions} == {"prompt", "completion"}:
            return False
        return not (self.tokens and other.tokens and set(self.tokens).isdisjoint(other.tokens))

    def covers(self, other: "Edit") -> bool:
        """Whether it acts on all the tokens that the other does."""
        if self.tokens:
            return bool(other.tokens) and set(self.tokens).issuperset(other.tokens or ())
        return self.positions in ("all", other.positions)

    def changed_tokens(self, text: Tokens) -> list[int]:
        """Those of its `tokens` that it could change by itself. Donors give nothing new until they differ."""
        alike = self.donors.agree_with(text, self.tokens or ()) if self.donors and not self.shift else 0
        return [at for at in self.tokens or () if at >= alike]


def vectors_of(edits: Iterable[Edit]) -> list[Direction]:
    return [vector for edit in edits for vector in edit.vectors.astype(np.float64)]


def why_rounded_away(intended: float, lost: float, dtype: str) -> str | None:
    """From the squared lengths of a change, and of its rounding error."""
    return f"the change is so small that {dtype} rounds it away" if lost > MOST_LOST * intended else None


@dataclass(frozen=True, eq=False)
class Cell:
    """One intervention on one prompt. Its key covers all that changes a sample, and nothing else."""

    model: ModelSource
    prompt: Tokens
    edits: tuple[Edit, ...]
    sampling: Sampling
    seed: int

    @cached_property
    def key(self) -> str:
        modes = frozenset(edit.mode for edit in self.edits)
        revision = Recipe(self.model.dtype, self.model.trust_remote_code, modes).revision
        return digest(self._inputs, revision) if revision else self._inputs

    @cached_property
    def _inputs(self) -> str:
        edits = sorted(edit.key for edit in self.edits)
        sampling = {name: value for name, value in vars(self.sampling).items() if name != "suppressed" or value}
        return digest(self.model.weights, self.model.dtype, self.prompt, edits, sampling, self.seed)

    def uniforms(self, index: int) -> NDArray[np.float32]:
        """The random stream of one sample: a number for each token, whatever shares its batch or its revision."""
        stream = np.random.Generator(np.random.PCG64([int(self._inputs, 16), index]))
        return stream.random(self.sampling.max_new_tokens, dtype=np.float32)


@dataclass(frozen=True)
class Request:
    cell: Cell
    indices: tuple[int, ...]


@dataclass(frozen=True)
class Generated:
    cell: str
    index: int
    text: str
    tokens: Tokens  # with the stop token, if there was one
    norm_ratio: float
    cosine: float


@dataclass(frozen=True)
class Failed:
    cell: str
    cause: str


@dataclass(frozen=True)
class Tick:
    """What one stretch of decoding gave."""

    finished: list[Generated | Failed]
    tokens: int  # made in this stretch, by finished and unfinished rows alike


@dataclass(frozen=True)
class Exchange:
    """A prompt and its completion, to score or encode."""

    prompt: Tokens
    completion: Tokens
