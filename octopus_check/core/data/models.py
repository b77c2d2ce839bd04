"""Models and SAEs: where their files are, and what is known of them."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from octopus_check.core.data.hook_points import HookPoint
from octopus_check.core.floats import STORED_AS, as_floats

Tokens = tuple[int, ...]
Messages = tuple[tuple[str, str], ...]  # (role, content)


def shared_length(earlier: Tokens, later: Tokens) -> int:
    differing = (at for at, (one, other) in enumerate(zip(earlier, later, strict=False)) if one != other)
    return next(differing, min(len(earlier), len(later)))


@dataclass(frozen=True)
class StoredDecoder:
    file: str  # within the SAE's folder or repository
    offset: int  # in bytes
    dtype: str
    features: int
    width: int
    transposed: bool  # stored as [width, features]
    divisor: float  # the input scaling that sae-lens folds into the weights

    def rows(self, path: Path, start: int, stop: int) -> NDArray[np.float32]:
        """[features, width], exactly as sae-lens loads them."""
        shape = self.features, self.width
        stored = np.memmap(path, STORED_AS[self.dtype], "r", self.offset, shape, "F" if self.transposed else "C")
        numbers = as_floats(np.asarray(stored[start:stop]), self.dtype)
        return numbers.astype(np.float32, copy=False) / np.float32(self.divisor)


@dataclass(frozen=True)
class ModelSource:
    """A model's files on disk, with the digests that identify them."""

    name: str
    folder: str  # holds the tokenizer, and the weights unless there is a `base`
    dtype: str
    weights: str  # weights, architecture and vocabulary: all that turns tokens into a completion
    files: str  # those, the chat template and the generation defaults
    commit: str | None = None  # for a model from the hub
    trust_remote_code: bool = False
    adapter: str | None = None  # the folder of a LoRA adapter
    base: str | None = None  # the folder of the model that it adapts, where that is another

    @property
    def weights_folder(self) -> str:
        return self.base or self.folder

    @property
    def folders(self) -> tuple[str, ...]:
        return (self.adapter, self.base) if self.adapter and self.base else (self.folder,)


@dataclass(frozen=True)
class ModelFacts:
    width: int
    layers: int
    context: int
    stop: list[int]


@dataclass(frozen=True)
class HubSae:
    """Where an SAE is on the hub."""

    repository: str
    path: str
    kind: str = "model"  # of the repository
    loader: str | None = None  # sae-lens's name for the format; None if only the files can tell
    revision: str | None = None  # where sae-lens's registry pins one
    release: str | None = None  # with `id`, its name in the registry if it is listed
    id: str | None = None


@dataclass(frozen=True)
class SaeSource:
    """A folder (no `id`), or a release of sae-lens's registry or a hub repository (with `id`)."""

    location: str
    id: str | None
    version: str  # changes whenever the files may have
    hub: HubSae | None = None
    commit: str | None = None
    hook: str | None = None  # the hook point that the study gives it
    allow_unfit: bool = False  # whether it may encode although it fails the test of an SAE

    @property
    def name(self) -> str:
        return " ".join(filter(None, (self.location, self.id)))


@dataclass(frozen=True)
class SaeFacts:
    """What an SAE's files say of it. What they leave out is None."""

    hook: HookPoint  # where it reads
    width: int
    features: int
    weights: str
    output_hook: HookPoint  # where its decoder writes, which differs from `hook` only for a transcoder
    output_width: int
    encoding_fault: str | None = None  # why only its decoder can be used
    context_size: int | None = None  # of the texts that it was trained on, in tokens
    prepend_bos: bool | None = None
    model_name: str | None = None  # of the model that it was trained on, never an alias
    neuronpedia_id: str | None = None
    decoder: StoredDecoder | None = None

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "SaeFacts":
        """The inverse of `asdict`."""
        parts: dict[str, Any] = {name: HookPoint(**stored[name]) for name in ("hook", "output_hook")}
        parts["decoder"] = stored["decoder"] and StoredDecoder(**stored["decoder"])
        return cls(**stored | parts)

    @property
    def encodes(self) -> bool:
        return self.encoding_fault is None


@dataclass(frozen=True)
class PromptFormat:
    chat: bool | None = None  # None: use the chat template if there is one
    arguments: str = "{}"  # JSON, so that the format can be hashed
    add_special_tokens: bool | None = None
    bos: bool | None = None  # whether a raw prompt starts with BOS. None: as the tokenizer has it

    @property
    def key(self) -> dict[str, object]:
        """What stands for it in cache keys, which must not change."""
        return {name: value for name, value in vars(self).items() if name != "bos" or value is not None}

    @property
    def template_arguments(self) -> dict[str, Any]:
        return dict(json.loads(self.arguments))
