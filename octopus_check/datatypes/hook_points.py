"""Places in a model where activations are read or changed."""

import re
from dataclasses import dataclass

from octopus_check.common.errors import ClaimError

LENS_NAME = re.compile(r"blocks\.(\d+)\.hook_resid_(pre|post)")
MODULE_PATH = re.compile(r"(?:\w+\.)*(?:layers|h)\.(\d+)")


@dataclass(frozen=True, order=True)
class HookPoint:
    """The residual stream after block `layer`. Layer -1 is the input of block 0."""

    layer: int

    @classmethod
    def named(cls, name: str | None) -> "HookPoint":
        """From TransformerLens's name, or a block's module path."""
        if match := LENS_NAME.fullmatch(name or ""):
            return cls(int(match[1]) - (match[2] == "pre"))
        if match := MODULE_PATH.fullmatch(name or ""):
            return cls(int(match[1]))
        raise ClaimError(
            f"the SAE's hook point is {name!r}, and only the residual stream between blocks can be steered "
            "(blocks.N.hook_resid_post, blocks.N.hook_resid_pre, or a block's module path such as model.layers.N)"
        )

    @property
    def key(self) -> int:
        """What stands for it in cache keys, which must not change."""
        return self.layer

    def __str__(self) -> str:
        return f"after block {self.layer}" if self.layer >= 0 else "before block 0"
