"""Sweeps as they are written: an intervention, its coefficients, prompts and samples."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from octopus_check.claims.sweeps.components import ComponentNames
from octopus_check.claims.sweeps.interventions import Intervention
from octopus_check.claims.sweeps.positions import is_named
from octopus_check.claims.sweeps.recording_keys import RecordingKeys
from octopus_check.core import limits
from octopus_check.core.parsing.closed import Closed, Invalid
from octopus_check.core.parsing.settings import Setup
from octopus_check.core.parsing.values import Count, Feature, Number, Several, Text
from octopus_check.core.parsing.variations import Ablation
from octopus_check.modes.ablate import Ablate
from octopus_check.modes.base import DIRECTION_KEYS, ONE_AT_A_TIME
from octopus_check.modes.replace import Mean, Patch, Zero

LOOKS = 3
NEW_TOKENS = 256  # where `max_new_tokens` is unset
_DIRECTION_CHOICES = "`features`, `vector`, `components`, `random`, `random_features` or `each_feature`"
DONOR_KEYS = ("mean_of", "mean_by", "source_from")


DirectionCount = Annotated[Count, Field(le=limits.DIRECTIONS)]
DirectionKind = Literal["random", "features"]  # a control, or a population of features


class Samples(Closed):
    """How many samples each cell has. A bare number is `exactly`."""

    shorthand = "exactly"
    exactly: Count | None = None
    """This many."""
    max: Count | None = None
    """At most this many, in rounds that add prompts and then samples until every check on the sweep is decided."""
    min: Count | None = None
    """For a recording with unequal cells: all that it has, and at least this many."""

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if len(self.model_fields_set) != 1:
            raise Invalid("give a number, {max: N} or {min: N}")
        return self

    @property
    def most(self) -> int:
        return self.exactly or self.max or self.min or 0

    def at_look(self, look: int) -> int | None:
        """The samples of each cell at look 0, 1 or 2, or None for all that a recording has."""
        return -(-self.max // 2 ** (LOOKS - 1 - look)) if self.max else self.exactly


class EachFeature(Closed):
    """Features to take one at a time. A bare list is `features`."""

    shorthand = "features"
    features: Annotated[Several[Feature], Field(max_length=limits.DIRECTIONS)] | None = None
    """These features."""
    sample: DirectionCount | None = None
    """This many, drawn with the sweep's `seed` from the SAE's features that fire in the corpus."""

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if len(self.model_fields_set) != 1:
            raise Invalid("give a list of features, or {sample: N}")
        return self

    @property
    def count(self) -> int:
        return self.sample or len(self.features or ())


class SweepSpec(Intervention, RecordingKeys, Setup):
    """Samples for each coefficient and prompt. With no intervention it is unsteered, at coefficient 0."""

    generate: bool = True
    """`false` reads each prompt, and its answer, under the intervention. A cell then has one exact value."""
    system: Text | None = None
    """The prompting baseline: a system message for every prompt. It counts as an intervention."""
    random: DirectionCount | None = None
    """This many seeded random unit directions, in place of `features`."""
    random_features: DirectionCount | None = None
    """This many seeded random features, of those that fire on the corpus and that the claim does not steer."""
    each_feature: EachFeature | None = None
    """Features to steer or read one at a time, in place of `features`. The feature is then a unit."""
    random_components: DirectionCount | None = None
    """With `match`: this many seeded draws of [as many random components](sweeps.md#circuits) as the other
    sweep lists."""
    each_component: Annotated[ComponentNames, Field(max_length=limits.DIRECTIONS)] | None = None
    """Components to take one at a time: a list, or all of a kind, such as `heads`. The component is then a unit."""
    also: tuple[Intervention, ...] = ()
    """More interventions at the same coefficient, such as features of an SAE at another layer.
    Each takes the sweep's `scale`, unless it states its own or ablates. If the sweep patches, zeroes or takes a mean,
    one with no other `mode` also takes that, with its `positions` and prompt sets."""
    coefficients: Annotated[Several[Number], Field(max_length=limits.COEFFICIENTS)] | None = None
    """The doses. For `patch`, `mean`, `zero` and the ablation of components, `[1]` by default."""
    match: str | None = None
    """In place of `coefficients`: another sweep, whose doses, mode, norms, layers and positions this one takes."""
    prompts: Several[str] | None = None
    """The names of its prompt sets: the study's own, or the built-in `neutral`. A recording may leave it out."""
    samples: Samples | None = None
    """For each cell. A recording may leave it out if its cells are equal."""

    @property
    def has_features(self) -> bool:
        return bool(self.features or self.random_features or self.each_feature)

    @property
    def component_names(self) -> list[str]:
        return [*super().component_names, *(self.each_component or ())]

    @property
    def interventions(self) -> tuple[Intervention, ...]:
        return self, *self.also

    @property
    def population_key(self) -> str | None:
        """The key that lists what it takes one at a time, if the claim is about those."""
        return "each_feature" if self.each_feature else "each_component" if self.each_component else None

    @property
    def is_seeded(self) -> bool:
        """Whether its seed draws directions, features, components or sources."""
        draws_sources = any(each.source_from for each in self.interventions)
        return bool(self.random or self.random_components or draws_sources) or self.draws_features

    @property
    def draws_features(self) -> bool:
        return bool(self.random_features or (self.each_feature and self.each_feature.sample))

    @property
    def steers(self) -> bool:
        if self.each_feature:  # with no dose, its features are only read
            return bool(self.coefficients or self.match)
        return bool(self.names_a_target or self.random or self.random_components)

    def ablating_by(self, ablation: Ablation) -> Self:
        also = tuple(each.ablating_by(ablation) for each in self.also)
        return super().ablating_by(ablation).model_copy(update={"also": also} if also else {})

    @classmethod
    def expand(cls, value: Any) -> Any:
        """Replacing goes all the way by default, and a circuit's other parts are replaced as its first is."""
        if not isinstance(value, dict) or not _replaces(value):
            return value
        defaults = {} if "match" in value else {"coefficients": [1]}
        if not isinstance(also := value.get("also"), list):
            return defaults | value
        shared = {key: value[key] for key in ("mode", "positions", *DONOR_KEYS) if key in value}
        return defaults | value | {"also": [_inheriting(each, shared) for each in also]}

    @field_validator("also")
    @classmethod
    def _inherits_the_scale(cls, also: tuple[Intervention, ...], info: ValidationInfo) -> tuple[Intervention, ...]:
        """The coefficient is shared, so its unit is too."""
        scale = {"scale": info.data.get("scale")}
        return tuple(
            each if each.given("scale") or not each.how.takes_scale else each.model_copy(update=scale) for each in also
        )

    @model_validator(mode="after")
    def _has_the_claims_corpus(self) -> Self:
        if self.corpus:
            raise Invalid("a claim's sweeps share one corpus, so give it in the claim or in octopus.yaml", "corpus")
        return self

    @property
    def measures_features(self) -> bool:
        """Whether the corpus decides which features it takes, or their doses."""
        return self.draws_features or any(each.scale == "activation" for each in self.interventions)

    @model_validator(mode="after")
    def _one_kind_of_direction(self) -> Self:
        for key in self.given(*ONE_AT_A_TIME):
            if others := [other for other in self.given(*DIRECTION_KEYS, "also") if other != key]:
                raise Invalid(f"`{key}` does not go with `{others[0]}`", key)
        for index, other in enumerate(self.also):
            if not other.names_a_target or not self.steers:
                raise Invalid(
                    "the sweep and each intervention need `features`, `vector` or `components`", "also", index
                )
            if other.has_components and self.has_components and (other.complement or self.complement):
                raise Invalid(
                    "a complement spares only what its own `components` list. For a circuit, list groups there: "
                    "`components: [{components: [L9H9], positions: last}, ...]`",
                    "also",
                    index,
                )
            if is_named(self.positions) and not other.given("positions"):
                raise Invalid("the sweep acts on some tokens only, so give this its `positions` too", "also", index)
            if other.vector and other.scale == "activation":
                raise Invalid("only features have activations; give this vector a `scale` of its own", "also", index)
        return self

    @model_validator(mode="after")
    def _match_stands_alone(self) -> Self:
        if not self.match:
            if self.random_components:
                raise Invalid("name the sweep whose components these stand for, with `match`", "random_components")
            return self
        replaced = (
            "coefficients",
            "scale",
            "mode",
            "layers",
            "hook",
            "head",
            "positions",
            "layer",
            "also",
            "complement",
        )
        if others := self.given(*replaced) or ([] if self.has_features else self.given("sae")):
            raise Invalid(f"`match` takes the place of `{others[0]}`", others[0])
        if not self.steers:
            raise Invalid(f"say what is steered at the other sweep's norms, with {_DIRECTION_CHOICES}", "match")
        return self

    @model_validator(mode="after")
    def _has_doses(self) -> Self:
        says_how = self.each_feature and self.given("mode", "scale", "positions", "layers", "hook")
        if (self.steers or says_how) and not (self.coefficients or self.match):
            raise Invalid("give `coefficients`")
        if not self.steers and not self.recorded and any(self.coefficients or ()):
            raise Invalid(f"say what is steered, with {_DIRECTION_CHOICES}", "coefficients")
        is_a_share = any(each.how.replaces for each in self.interventions)
        if is_a_share and not all(0 <= at <= 1 for at in self.coefficients or ()):
            raise Invalid("the coefficient is the share of the way, from 0 to 1", "coefficients")
        if (self.random or self.random_features) and not self.how.acts_at_zero and 0 in (self.coefficients or ()):
            raise Invalid("at 0 all directions are one cell; put the baseline in a sweep of its own", "coefficients")
        return self

    @model_validator(mode="after")
    def _has_samples(self) -> Self:
        if not self.generate and self.samples:
            raise Invalid("with `generate: false` nothing is sampled, so each cell has one exact value", "samples")
        if not self.recorded and self.generate and (self.samples is None or self.samples.min):
            raise Invalid("give `samples`: a number, or {max: N}", *self.given("samples"))
        return self


def _replaces(keys: dict[str, Any]) -> bool:
    has_no_direction = keys.keys() & {"components", "each_component", "complement", "all_features", "error_term"}
    return keys.get("mode") in (Patch.key, Mean.key, Zero.key, *[Ablate.key] * bool(has_no_direction))


def _inheriting(keys: Any, shared: dict[str, Any]) -> Any:
    is_alike = isinstance(keys, dict) and keys.get("mode", shared["mode"]) == shared["mode"]
    return shared | keys if is_alike else keys
