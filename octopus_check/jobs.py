"""What is asked of the engine and what comes back, as plain data that needs no torch."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from octopus_check.digests import digest

Tokens = tuple[int, ...]
Messages = tuple[tuple[str, str], ...]  # (role, content)
Mode = Literal["add", "ablate", "clamp"]
Positions = Literal["all", "prompt", "completion"]


@dataclass(frozen=True)
class ModelSource:
    """A model's files on disk, with the digests that identify them."""

    name: str
    folder: str
    dtype: str
    weights: str  # weights, architecture and vocabulary: all that turns tokens into a completion
    files: str  # those, the chat template and the generation defaults
    commit: str | None = None  # for a model from the hub
    trust_remote_code: bool = False


@dataclass(frozen=True)
class ModelFacts:
    width: int
    layers: int
    context: int
    sampling: dict[str, float]  # what `generate` would use where nothing is set
    stop: list[int]


@dataclass(frozen=True)
class SaeSource:
    """A folder (no `id`), or a release of sae-lens's registry or a hub repository (with `id`)."""

    location: str
    id: str | None
    version: str  # changes whenever the files may have

    @property
    def name(self) -> str:
        return " ".join(filter(None, (self.location, self.id)))


@dataclass(frozen=True)
class SaeFacts:
    layer: int  # the block whose output it reads; -1 is the input of block 0
    width: int
    features: int
    weights: str
    encodes: bool = True  # False where it expects rescaled inputs, and its files do not hold the factor


@dataclass(frozen=True)
class Reconstruction:
    """Shares of a model's residual variance, about its mean, that an SAE explains."""

    layer: int  # the SAE's own
    explained: float
    shuffled: float  # with each token's deviation from the mean moved to other coordinates
    elsewhere: list[tuple[int, float]]  # (layer, share)


@dataclass(frozen=True)
class PromptFormat:
    chat: bool | None = None  # None: use the chat template if there is one
    arguments: str = "{}"  # JSON, so that the format can be hashed
    add_special_tokens: bool | None = None

    @property
    def template_arguments(self) -> dict[str, Any]:
        return dict(json.loads(self.arguments))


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


@dataclass(frozen=True, eq=False)
class Edit:
    """One change to the residual stream after block `layer`.

    add: `vectors[0]` is added. ablate: `levels[0]` of the part in the span of the orthonormal `vectors` is removed.
    clamp: `features` of `sae` are held at `levels`.
    """

    layer: int
    mode: Mode = "add"
    positions: Positions = "all"
    vectors: NDArray[np.float32] = field(default_factory=lambda: np.zeros((0, 0), np.float32))
    levels: tuple[float, ...] = ()
    features: tuple[int, ...] = ()
    sae: SaeSource | None = None
    sae_weights: str = ""

    @cached_property
    def key(self) -> str:
        vectors = hashlib.sha256((self.vectors + np.float32(0)).tobytes()).hexdigest()  # adding 0 turns -0.0 into 0.0
        return digest(self.layer, self.mode, self.positions, vectors, self.levels, self.features, self.sae_weights)


@dataclass(frozen=True)
class Recipe:
    """What decides which engine fixes bear on samples. A cell tells it, and so does a claim with no model at hand."""

    dtype: str
    remote_code: bool
    modes: frozenset[Mode] = frozenset()
    stacked_ablations: bool = False  # several interventions may ablate at one layer

    @property
    def revision(self) -> int:
        """The number of the latest fix that changed such samples, or 0."""
        return max((number for number, changed in FIXES.items() if changed(self)), default=0)


# Each fix that changed samples, and which ones. The cache and locks stop serving those that were made before it.
# Only ever append.
FIXES: dict[int, Callable[[Recipe], bool]] = {
    1: lambda recipe: "clamp" in recipe.modes,  # the first position was clamped too, and the SAE was not checked
    2: lambda recipe: recipe.stacked_ablations,  # what their directions shared was removed twice
}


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
        return digest(self.model.weights, self.model.dtype, self.prompt, edits, vars(self.sampling), self.seed)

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
