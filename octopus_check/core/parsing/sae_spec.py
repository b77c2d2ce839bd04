"""The key `sae`."""

from pathlib import Path
from typing import Self

from pydantic import TypeAdapter, ValidationError, model_validator

from octopus_check.core.parsing.closed import Closed, Invalid
from octopus_check.core.parsing.references import Local
from octopus_check.core.parsing.values import Text

WAIVERS = {"other_model": "is used on another model", "allow_unfit": "is used even if it fails its test"}


def _is_a_boolean(text: str) -> bool:
    try:
        TypeAdapter(bool).validate_python(text.strip())
    except ValidationError:
        return False
    return True


class SaeSpec(Closed):
    """A sparse autoencoder or a transcoder. A bare value is its `path`."""

    shorthand = "path"
    path: Local | None = None
    """A folder saved by sae-lens, sparsify or dictionary_learning."""
    release: str | None = None
    """A release in sae-lens's registry, or a hub repository."""
    id: str | None = None
    """The SAE's id in the release, or its path in the repository."""
    revision: str | None = None
    """The hub commit, tag or branch."""
    hook: Text | None = None
    """Its [hook point](models.md#hook-points), such as `blocks.3.hook_mlp_out` or `h.3`, if its files give none."""
    allow_unfit: Text | None = None
    """Why it is used although it fails [the test of an SAE](models.md#the-test-of-an-sae). Reports print it."""
    other_model: Text | None = None
    """Why an SAE that was made for another model is used on this one. Reports print it."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.given("path", "release", "id") not in (["path"], ["release", "id"]):
            raise Invalid("give either `path`, or `release` and `id`")
        if self.revision is not None and self.release is None:
            raise Invalid("this is for an SAE on the hub, with `release` and `id`", "revision")
        return self

    @model_validator(mode="after")
    def _waivers_are_reasons(self) -> Self:
        for key in self.given(*WAIVERS):
            if _is_a_boolean(getattr(self, key)):
                raise Invalid(f"give the reason why this SAE {WAIVERS[key]}, or leave this out", key)
        return self

    def waivers(self) -> list[str]:
        """A sentence for each, with its reason."""
        return [f"SAE {self.name} {WAIVERS[key]}: {getattr(self, key)}" for key in self.given(*WAIVERS)]

    @property
    def location(self) -> str | Path:
        return self.path.path if self.path else self.release or ""

    @property
    def name(self) -> str:
        if self.path:
            return self.path.name
        return " ".join(filter(None, (self.release, self.id, self.revision and f"at {self.revision}")))
