"""The key `sae`."""

from pathlib import Path
from typing import Self

from pydantic import model_validator

from octopus_check.parsing.closed import Closed, Invalid
from octopus_check.parsing.references import Local
from octopus_check.parsing.values import Index


class SaeSpec(Closed):
    """A sparse autoencoder on the residual stream. A bare value is its `path`."""

    shorthand = "path"
    path: Local | None = None
    """A folder saved by sae-lens or sparsify."""
    release: str | None = None
    """A release in sae-lens's registry, or a hub repository."""
    id: str | None = None
    """The SAE within the release."""
    layer: Index | None = None
    """Alone: no SAE, only the block to steer after."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.given("path", "release", "id", "layer") not in (["path"], ["release", "id"], ["layer"]):
            raise Invalid("give either `path`, or `release` and `id`, or `layer` alone")
        return self

    @property
    def location(self) -> str | Path | None:
        return self.path.path if self.path else self.release

    @property
    def name(self) -> str:
        return self.path.name if self.path else " ".join(filter(None, (self.release, self.id)))
