"""An intervention as it is written: its direction, its mode and its scale."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema, model_validator

from octopus_check.core.data.hook_points import READ_ONLY, WITHIN_LAYER, HookPoint
from octopus_check.core.data.requests import Positions
from octopus_check.core.errors import ClaimError, unknown
from octopus_check.core.parsing.closed import Closed, Invalid, refuse_repeats
from octopus_check.core.parsing.references import AnyFile
from octopus_check.core.parsing.sae_spec import SaeSpec
from octopus_check.core.parsing.values import Feature, Index, Number, Several, Text, feature
from octopus_check.modes.base import MODES, Mode, mode_named

VectorRows = Literal["resid_post", "resid_pre", "hidden_states"]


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


class VectorFileKeys(Closed):
    key: str | None = None
    """The tensor's name, where the file has several. Nested names are joined by `/`."""
    rows: VectorRows | None = None
    """For a stack with a row for each layer: row N is block N's output (`resid_post`) or its input (`resid_pre`), or
    the rows are transformers' `hidden_states`. Each steered layer takes its own row."""
    row: Index | None = None
    """For a stack: the one 0-based row to use, at every steered layer."""

    @model_validator(mode="after")
    def _one_choice_of_rows(self) -> Self:
        if self.rows and self.row is not None:
            raise Invalid("give `rows`, for a row at each layer, or `row`, for one row at all layers", "row")
        return self


def _weighted(value: Any) -> Any:
    listed = value if isinstance(value, dict | list) else [value]
    refuse_repeats(map(feature, listed), "feature")
    return value if isinstance(value, dict) else dict.fromkeys(listed, 1.0)


_NUMBER = {"type": ["number", "string"]}
FeatureWeights = Annotated[
    dict[Feature, Number],
    Field(min_length=1),
    BeforeValidator(_weighted),
    WithJsonSchema(
        {"anyOf": [_NUMBER, {"type": "array", "items": _NUMBER}, {"type": "object", "additionalProperties": _NUMBER}]}
    ),
]


def _known_mode(key: str) -> str:
    if key not in MODES:
        raise ValueError(unknown("mode", key, MODES))
    return str(key)


def _list_modes(schema: dict[str, Any]) -> None:
    schema["enum"] = list(MODES)


class MeanDifference(Closed):
    """The mean activations on some prompts minus those on others, measured unsteered where the sweep steers."""

    of: Several[str]
    """The prompt sets that show the concept. They may share no prompt with the sweep's own."""
    over: Several[str]
    """The prompt sets that do not."""
    pool: Literal["mean", "last"] = "mean"
    """What is taken from each prompt: the `mean` over the tokens of its text and answer, or its `last` token."""

    @model_validator(mode="after")
    def _two_sides(self) -> Self:
        refuse_repeats((*self.of, *self.over), "the prompt set", "over")
        return self


class Vector(VectorFileKeys):
    """A steering vector, from a file or from the model. A bare value is its `file`."""

    shorthand = "file"
    file: AnyFile | None = None
    """A `.npy`, `.safetensors`, `.pt` or `.gguf` file with one vector, or with one for each layer."""
    mean_difference: MeanDifference | None = None
    """In place of `file`: the difference-of-means baseline."""
    normalize: bool = False
    """Scale it to unit length. `scale: residual` and `match` do so anyway."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if len(self.given("file", "mean_difference")) != 1:
            raise Invalid("give either `file` or `mean_difference`")
        if self.mean_difference and (keys := self.given(*VectorFileKeys.model_fields)):
            raise Invalid("this is for a vector in a `file`", keys[0])
        return self

    @classmethod
    def expand(cls, value: Any) -> Any:
        return {"file": value} if isinstance(value, dict) and "url" in value else super().expand(value)


class Intervention(HookKeys):
    """A change to the model's activations, whose size the sweep's coefficient sets."""

    features: FeatureWeights | None = None
    """SAE features, whose unit decoder directions are summed. `{FEATURE: WEIGHT}` gives each a weight, which
    for a clamp may be 0."""
    vector: Vector | None = None
    """A direction from a file, or a difference of means."""
    mode: Annotated[str, AfterValidator(_known_mode), Field(json_schema_extra=_list_modes)] = "add"
    """`add` the coefficient times the direction; `ablate` that share of it (1 is all); `clamp` each feature to it;
    `reconstruct`: go that share of the way to the SAE's reconstruction, with no `features`."""
    scale: Literal["absolute", "residual", "activation"] = "absolute"
    """`residual` makes coefficients multiples of the typical token's norm at the hook point, and `activation`
    of each feature's largest activation on the reference text."""
    positions: Positions = "all"
    """The tokens that are steered."""
    sae: SaeSpec | None = None
    """The SAE, if not the study's."""

    @property
    def has_features(self) -> bool:
        return bool(self.features)

    @property
    def how(self) -> Mode:
        return mode_named(self.mode)

    @property
    def uses_sae(self) -> bool:
        return self.has_features or self.how.encodes

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.features and self.vector:
            raise Invalid("give `features` or `vector`, not both; `also` adds a second intervention", "vector")
        if self.features and 0 in self.features.values() and not self.how.acts_at_zero:
            raise Invalid("a weight of 0 steers nothing; leave the feature out", "features")
        self.how.verify(self)
        if self.scale == "activation" and not self.has_features:
            raise Invalid("only features have activations; for a vector or random directions, use `match`", "scale")
        return self
