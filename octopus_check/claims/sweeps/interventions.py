"""An intervention as it is written: its direction, its mode and its scale."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema, model_validator

from octopus_check.claims.sweeps.components import Components, placed, verify_complement
from octopus_check.claims.sweeps.positions import TokenChoice, WrittenTokens, in_words
from octopus_check.core.data.components import KINDS, is_stream, kind_of
from octopus_check.core.data.hook_points import READ_ONLY, WITHIN_LAYER, HookPoint
from octopus_check.core.errors import ClaimError, unknown
from octopus_check.core.parsing.closed import Closed, Invalid, refuse_repeats
from octopus_check.core.parsing.references import AnyFile
from octopus_check.core.parsing.sae_spec import SaeSpec
from octopus_check.core.parsing.values import Feature, Index, Number, Several, Text, feature
from octopus_check.core.parsing.variations import Ablation
from octopus_check.modes.ablate import Ablate
from octopus_check.modes.base import MODES, Mode, mode_named
from octopus_check.modes.replace import Mean, Patch, Zero

BY_POSITION = "position"  # in `mean_by`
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
    """Blocks to steer, all at once, in place of the SAE's own. For a kind of component, or a `complement`, the
    blocks that it is taken from."""
    hook: Annotated[Text, AfterValidator(_hook_name)] | None = None
    """The [hook point](models.md#hook-points) in each of `layers` or in `layer`, such as `mlp_out`, or a whole name
    such as `blocks.3.hook_mlp_out`. Unset, it is the SAE's own, or the block's output where no SAE is used."""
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
    components: Components | None = None
    """The [model's own parts](sweeps.md#patching): heads such as `L9H9`, neurons such as `L3N1605`, whole places
    such as `L8.mlp_out`, or all of a kind, such as `heads`. A group in the list can have its own `positions`."""
    all_features: bool = False
    """Every feature of the SAE, without its error term."""
    error_term: bool = False
    """The part of the activations that the SAE misses, alone or with `features`."""
    complement: bool = False
    """Everything of the same kind but what is listed, for a claim that the listed parts suffice."""
    mode: Annotated[str, AfterValidator(_known_mode), Field(json_schema_extra=_list_modes)] = "add"
    """`add` the coefficient times the direction; `ablate` that share of it (1 is all); `clamp` each feature to it;
    `reconstruct`: go that share of the way to the SAE's reconstruction, with no `features`; go that share
    of the way to the values on the prompt's source (`patch`), to their `mean`, or to `zero`."""
    mean_of: Several[str] | None = None
    """For `mode: mean`: the prompt sets to average over."""
    mean_by: Several[Text] = ()
    """Take [a mean for each](sweeps.md#patching) `position`, and for each value of these fields of the prompts."""
    source_from: Several[str] | None = None
    """For `mode: patch`: prompt sets from which each prompt's source is drawn, for resample ablation."""
    scale: Literal["absolute", "residual", "activation"] = "absolute"
    """`residual` makes coefficients multiples of the typical token's norm at the hook point, and `activation`
    of each feature's largest activation in the corpus."""
    positions: WrittenTokens = "all"
    """The tokens that are steered: `all`, those of the `prompt` or the `completion`, or
    [some of the prompt's](sweeps.md#patching): `last`, a list of indices, or `{field: NAME}`."""
    sae: SaeSpec | None = None
    """The SAE, if not the study's."""

    @property
    def has_features(self) -> bool:
        return bool(self.features)

    @property
    def component_names(self) -> list[str]:
        return [name for name, _ in placed(self.components or ())]

    @property
    def has_components(self) -> bool:
        return bool(self.component_names)

    @property
    def takes_of_sae(self) -> bool:
        return self.has_features or self.all_features or self.error_term

    @property
    def how(self) -> Mode:
        """Only directions can be projected out. To ablate anything else is to zero it."""
        has_no_direction = self.has_components or self.complement or self.all_features or self.error_term
        return mode_named(Zero.key if self.mode == Ablate.key and has_no_direction else self.mode)

    @property
    def encodes(self) -> bool:
        """Whether the SAE encodes each token for it."""
        return self.takes_of_sae if self.how.replaces else self.how.encodes and not self.has_components

    @property
    def uses_sae(self) -> bool:
        return self.takes_of_sae or self.encodes

    @property
    def names_a_target(self) -> bool:
        return bool(self.uses_sae or self.vector or self.has_components)

    def is_placed_by_sae(self, layer: int | None) -> bool:
        """A vector or a random direction is added where the SAE is, unless the claim says where."""
        return self.uses_sae or not (self.has_components or self.stated_hooks(layer))

    @property
    def all_positions(self) -> list[TokenChoice]:
        """Its own, unless all its components have theirs, and those of its groups."""
        own = [where for _, where in placed(self.components or ())]
        return list(
            dict.fromkeys([where or self.positions for where in own] + [self.positions] * (self.complement or not own))
        )

    @property
    def fitted_sets(self) -> tuple[str, ...]:
        """The prompt sets that its vector is fitted on."""
        fit = self.vector and self.vector.mean_difference
        return (*fit.of, *fit.over) if fit else ()

    @property
    def donor_sets(self) -> tuple[str, ...]:
        """The prompt sets that it takes activations from."""
        return self.mean_of or self.source_from or ()

    @property
    def spares_few(self) -> bool:
        """Whether it replaces all of some kind throughout the model, or all but some parts."""
        has_a_whole_kind = any(name in KINDS and not is_stream(name) for name in self.component_names)
        is_throughout = not (self.layers and self.has_components)
        return self.how.replaces and is_throughout and (self.complement or self.all_features or has_a_whole_kind)

    @property
    def parts_in_words(self) -> str:
        """What it steers beyond `features` and `vector`, and what replaces that. A recording has it as `parts`."""
        listed = [
            name if where is None else f"{name} at {in_words(where)}" for name, where in placed(self.components or ())
        ]
        listed += [key for key in ("all_features", "error_term") if getattr(self, key)]
        words = ["the complement of"] * self.complement + [", ".join(listed)]
        words += [f"in blocks {' '.join(map(str, sorted(self.layers)))}"] if self.layers and self.has_components else []
        words += [f"from {', '.join(sorted(self.donor_sets))}"] * bool(self.donor_sets)
        return " ".join(filter(None, [*words, f"by {', '.join(sorted(self.mean_by))}" * bool(self.mean_by)]))

    def ablating_by(self, ablation: Ablation) -> Self:
        """With another of the usual ablations, if it has a set of prompts that they can all use."""
        if not (sets := self.donor_sets):
            return self
        keys: dict[Ablation, dict[str, Any]] = {
            "zero": {"mode": Zero.key},
            "mean": {"mode": Mean.key, "mean_of": sets, "mean_by": self.mean_by},
            "resample": {"mode": Patch.key, "source_from": sets},
        }
        varied = self.model_copy(update={"mean_of": None, "mean_by": (), "source_from": None} | keys[ablation])
        varied._verify_donors()
        return varied

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if len(both := [key for key in ("features", "vector", "components", "all_features") if getattr(self, key)]) > 1:
            raise Invalid(f"give `{both[0]}` or `{both[1]}`, not both; `also` adds a second intervention", both[1])
        if self.features and 0 in self.features.values() and not self.how.acts_at_zero:
            raise Invalid("a weight of 0 steers nothing; leave the feature out", "features")
        if self.has_components:
            self._verify_components()
        self._verify_parts()
        self._verify_donors()
        self.how.verify(self)
        if self.scale == "activation" and not self.has_features:
            raise Invalid("only features have activations; for a vector or random directions, use `match`", "scale")
        return self

    def _verify_components(self) -> None:
        names = self.component_names
        if self.given("match"):
            raise Invalid("only `random_components` can take another sweep's edit; give these a `mode`", "match")
        if others := self.given("hook", "head", "error_term"):
            raise Invalid(f"components say where they are, so `{others[0]}` does not go with them", others[0])
        if self.layers and not (self.complement or any(name in KINDS for name in names)):
            raise Invalid("components say which block they are in, so leave this out", "layers")
        are_neurons = all(kind_of(name) == "neurons" for name in names)
        if not (self.how.replaces or (are_neurons and self.how.takes_neurons and self.given("mode"))):
            raise Invalid(
                "say what is done to the components, with `mode: patch`, `mean` or `ablate`. Neurons also take `add` "
                "and `clamp`",
                *self.given("mode"),
            )
        if self.complement:
            verify_complement(names)

    def _verify_parts(self) -> None:
        for key in (key for key in ("complement", "all_features", "error_term") if getattr(self, key)):
            if not self.how.replaces:
                raise Invalid("this needs `mode: patch`, `mean`, `zero` or `ablate`", key)
        if self.error_term and self.vector:
            raise Invalid("a vector leaves no error term; only an SAE does", "error_term")
        if self.complement and not (self.has_features or self.vector or self.has_components or self.given("random")):
            raise Invalid("list what is spared, with `features`, `vector` or `components`", "complement")

    def _verify_donors(self) -> None:
        is_mean, is_patch = isinstance(self.how, Mean), isinstance(self.how, Patch)
        for key, fits, mode in (
            ("mean_of", is_mean, "mean"),
            ("mean_by", is_mean, "mean"),
            ("source_from", is_patch, "patch"),
        ):
            if getattr(self, key) and not fits:
                raise Invalid(f"this is for `mode: {mode}`", key)
        if is_mean and not self.mean_of:
            raise Invalid("name the prompt sets to average over, with `mean_of`", "mode")
        if "completion" in self.all_positions and (is_patch or BY_POSITION in self.mean_by):
            raise Invalid("the other texts have no completion to take values from, so only the prompt can be replaced")
