"""Places in a model where activations are read or changed."""

import math
import re
from dataclasses import dataclass
from functools import total_ordering
from typing import NamedTuple

from octopus_check.core.errors import ClaimError


class Place(NamedTuple):
    name: str  # TransformerLens's, within a block
    words: str  # for messages


# In the order in which a forward pass reaches them. Gemma 2 and 3 and OLMo 2 norm a sublayer's `raw` output before
# they add it to the residual stream. In other models it is the same as `out`.
PLACES = {
    "embed": Place("hook_embed", "at the token embedding"),
    "z": Place("attn.hook_z", "at the heads' outputs in block {}"),
    "attn_raw": Place("attn.hook_out", "at the attention module's output in block {}"),
    "attn_out": Place("hook_attn_out", "at the attention output of block {}"),
    "resid_mid": Place("hook_resid_mid", "between the attention and the MLP of block {}"),
    "mlp_normalized": Place("ln2.hook_normalized", "at the MLP's input in block {}, before its norm's gain"),
    "mlp_in": Place("mlp.hook_in", "at the MLP's input in block {}"),
    "mlp_post": Place("mlp.hook_post", "at the MLP's neurons in block {}"),
    "mlp_raw": Place("mlp.hook_out", "at the MLP module's output in block {}"),
    "mlp_out": Place("hook_mlp_out", "at the MLP output of block {}"),
    "resid_post": Place("hook_resid_post", "after block {}"),
}
READ_ONLY = ("mlp_normalized", "mlp_in")  # transcoders read there
WITHIN_LAYER = ("resid_pre", *(place for place in PLACES if place not in ("embed", *READ_ONLY)))
RANKS = {place: rank for rank, place in enumerate(PLACES)}

LENS_NAME = re.compile(r"blocks\.([0-9]+)\.(.+)")
LENS_PLACES = {place.name: key for key, place in PLACES.items() if key != "embed"} | {
    "hook_resid_pre": "resid_pre",
    "hook_z": "z",
    # TransformerBridge's own names
    "hook_in": "resid_pre",
    "hook_out": "resid_post",
    "attn.o.hook_in": "z",
    "ln1_post.hook_out": "attn_out",
    "ln2.hook_out": "mlp_in",
    "ln2_post.hook_out": "mlp_out",
}
MODULE_PATH = re.compile(r"(?:\w+\.)*(?:layers|h)\.([0-9]+)(?:\.(.+))?")
MODULE_PLACES = {
    None: "resid_post",
    "self_attn": "attn_raw",
    "attn": "attn_raw",
    "attention": "attn_raw",
    "pre_feedforward_layernorm": "mlp_in",
    "mlp": "mlp_raw",
    "post_feedforward_layernorm": "mlp_out",
}
EMBEDDING = re.compile(r"hook_embed|embed\.hook_out|(?:\w+\.)*(?:embed_tokens|embed_in|wte)")


@total_ordering
@dataclass(frozen=True)
class HookPoint:
    """A place in block `layer`; by default, its output. Layer -1 holds the embedding and the input of block 0.

    Hook points sort by when a forward pass reaches them.
    """

    layer: int
    place: str = "resid_post"
    head: int | None = None  # at `z`, one head in place of all

    @classmethod
    def at(cls, layer: int, place: str, head: int | None = None) -> "HookPoint":
        """`place` may also be `resid_pre`, which is the output of the block before."""
        if head is not None and place != "z":
            raise ClaimError(f"a head can be chosen only at the hook point z, not at {place}")
        if place == "resid_pre":
            return cls(layer - 1)
        return cls(-1 if place == "embed" else layer, place, head)

    @classmethod
    def named(cls, name: str | None, head: int | None = None, *, folded: bool = False) -> "HookPoint":
        """From TransformerLens's name, or a module's path. `folded`: the norms' gains were moved into the weights."""
        if EMBEDDING.fullmatch(name or ""):
            return cls.at(-1, "embed", head)
        for pattern, places in ((LENS_NAME, LENS_PLACES), (MODULE_PATH, MODULE_PLACES)):
            match = pattern.fullmatch(name or "")
            if match and match[2] in places:
                place = places[match[2]]
                return cls.at(int(match[1]), "mlp_normalized" if folded and place == "mlp_in" else place, head)
        raise ClaimError(
            f"the hook point {name!r} is not supported. Those that are: hook_embed; blocks.N.hook_resid_pre, "
            "hook_resid_mid, hook_resid_post, attn.hook_z, hook_attn_out, mlp.hook_post and hook_mlp_out; a "
            "transcoder's mlp.hook_in or ln2.hook_normalized; and the module path of a block, its attention or its "
            "MLP, such as model.layers.N"
        )

    @property
    def block(self) -> int:
        """The block in which, or on whose output, it acts."""
        return self.layer

    @property
    def inside_block(self) -> bool:
        return self.place not in ("embed", "resid_post")

    @property
    def in_stream(self) -> bool:
        """Whether its activations are the residual stream, or are added to it."""
        return self.place not in ("z", "mlp_post", *READ_ONLY)

    @property
    def streams(self) -> tuple["HookPoint", ...]:
        """Where the residual stream shows whether a token is an attention sink here. A block can make or undo one."""
        if self.place == "embed":
            return ()
        return (HookPoint(self.layer - 1), HookPoint(self.layer)) if self.inside_block else (self,)

    def aligns_with(self, other: "HookPoint") -> bool:
        """Whether a direction here is one there too. Heads and neurons have coordinates of their own."""
        return (self.in_stream and other.in_stream) or (self.place, self.head) == (other.place, other.head)

    @property
    def name(self) -> str:
        """TransformerLens's, with the head in brackets."""
        if self.layer < 0:
            return "hook_embed" if self.place == "embed" else "blocks.0.hook_resid_pre"
        return f"blocks.{self.layer}.{PLACES[self.place].name}" + ("" if self.head is None else f"[{self.head}]")

    @property
    def key(self) -> int | str:
        """What stands for it in cache keys, which must not change."""
        return self.layer if self.place == "resid_post" else self.name

    @property
    def _time(self) -> tuple[int, int, float]:
        return self.layer, RANKS[self.place], math.inf if self.head is None else self.head

    def __lt__(self, other: "HookPoint") -> bool:
        return self._time < other._time

    def __str__(self) -> str:
        if self.head is not None:
            return f"at the output of head {self.head} in block {self.layer}"
        return "before block 0" if self == HookPoint(-1) else PLACES[self.place].words.format(self.layer)


Sinks = tuple[tuple[HookPoint, float], ...]  # places in the residual stream, each with the largest ordinary norm
