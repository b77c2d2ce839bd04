"""The keys that say where an intervention acts."""

from typing import Annotated, Self

from pydantic import AfterValidator, model_validator

from octopus_check.common.errors import ClaimError, unknown
from octopus_check.datatypes.hook_points import PLACES, READ_ONLY, HookPoint
from octopus_check.parsing.closed import Closed, Invalid
from octopus_check.parsing.values import Index, Several, Text

WITHIN_LAYER = ("resid_pre", *(place for place in PLACES if place not in ("embed", *READ_ONLY)))


def _hook_name(written: str) -> str:
    """A place within a layer, or a whole hook point by its usual name."""
    written = written.strip()
    place = written.removeprefix("attn.").removeprefix("hook_")
    if place in WITHIN_LAYER:
        return place
    if place == "embed":
        return "hook_embed"
    if "." not in written:
        raise ValueError(f"{unknown('hook point', written, ['embed', *WITHIN_LAYER])}, or a name like blocks.3.hook_z")
    try:
        hook = HookPoint.named(written)
    except ClaimError as error:
        raise ValueError(str(error)) from error
    if hook.place in READ_ONLY:
        raise ValueError("the MLP's input can be read by a transcoder, but not steered")
    return hook.name


class HookKeys(Closed):
    layers: Several[Index] | None = None
    """Blocks to steer, all at once, in place of the SAE's own."""
    hook: Annotated[Text, AfterValidator(_hook_name)] | None = None
    """The [hook point](hooks.md) in each of `layers` or in `layer`, such as `mlp_out`, or a whole name such as
    `blocks.3.hook_mlp_out`. Unset, it is the SAE's own, or the block's output where no SAE is used."""
    head: Index | None = None
    """With `hook: z`: the one attention head to steer."""

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        whole = self._whole_hook
        if whole and self.layers:
            raise Invalid(f"`hook: {self.hook}` leaves no choice of layer; leave `layers` out", "layers")
        if self.head is not None and (whole.place if whole else self.hook) != "z":
            raise Invalid("a head is chosen at the heads' outputs; add `hook: z`", "head")
        return self

    @property
    def _whole_hook(self) -> HookPoint | None:
        return None if self.hook is None or self.hook in WITHIN_LAYER else HookPoint.named(self.hook)

    @property
    def uses_sae(self) -> bool:
        """Whether it steers with an SAE, whose own place is then the default."""
        return False

    def stated_hooks(self, layer: int | None) -> tuple[HookPoint, ...]:
        """Where it acts, in order, given the setup's `layer`. Empty where the claim does not tell, as an SAE may."""
        if whole := self._whole_hook:
            return (HookPoint(whole.layer, whole.place, self.head),)
        if self.hook is None and self.uses_sae:
            return ()
        layers = sorted(self.layers or ([] if layer is None else [layer]))
        return tuple(HookPoint.at(each, self.hook or "resid_post", self.head) for each in layers)
