"""A sweep with its study's settings applied and its prompt sets resolved."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from octopus_check.claims.prompts.spaces import PromptSet
from octopus_check.claims.sweeps.components import placed
from octopus_check.claims.sweeps.interventions import Intervention
from octopus_check.claims.sweeps.positions import in_words
from octopus_check.claims.sweeps.recording_keys import RECORDED_SET
from octopus_check.claims.sweeps.spec import DirectionKind, SweepSpec
from octopus_check.core import limits
from octopus_check.core.data.components import KINDS, is_stream, kind_of
from octopus_check.core.data.samples import Member, Point
from octopus_check.core.parsing.closed import Invalid
from octopus_check.core.parsing.settings import FORMAT_KEYS, Setup
from octopus_check.metrics.base import MetricRegistry
from octopus_check.modes.base import DIRECTION_KEYS
from octopus_check.modes.replace import Patch


class ResolvedIntervention(NamedTuple):
    """An intervention with the model, SAE and layer that apply to it."""

    spec: Intervention
    setup: Setup


class SteeredFeatures(NamedTuple):
    """The features that a claim steers, which `random_features` must leave out."""

    named: tuple[int, ...] = ()
    sampled: tuple[tuple[int, int], ...] = ()  # the size and the seed of each `each_feature: {sample: N}`


@dataclass(frozen=True, kw_only=True)
class RecordedSet(PromptSet):
    """Whatever prompts, or other units, a sweep's recording has."""

    sweep: "Sweep"

    @property
    def is_listed(self) -> bool:
        return False


def recording_of(prompts: PromptSet) -> "Sweep | None":
    """The sweep whose recording alone can list the set."""
    return prompts.sweep if isinstance(prompts, RecordedSet) else None


@dataclass(frozen=True, eq=False)
class Sweep:
    name: str  # in a variant of its claim, as in `steered[seed=1]`
    spec: SweepSpec
    setup: Setup
    prompts: dict[str, PromptSet]
    registry: MetricRegistry  # the metrics that can be named for it
    matched: "Sweep | None" = None
    fitting_sets: dict[str, PromptSet] = field(default_factory=dict)  # those that its means and sources are taken from
    steered_features: SteeredFeatures = field(default_factory=SteeredFeatures)
    measured: list[str] = field(default_factory=list)  # the metrics of its checks, to tell a recording's faults at once
    _components: list[Member] = field(default_factory=list)  # of `each_component`, once a model or a lock has told

    def __post_init__(self) -> None:
        if not self.prompts:
            self.prompts[RECORDED_SET] = RecordedSet(sweep=self)

    @cached_property
    def coefficients(self) -> tuple[float, ...]:
        doses = sorted(self.steering.coefficients or (0.0,))
        if self.direction_kind == "random":  # unsteered, all its directions would be one cell
            return tuple(filter(self.edits_at, doses))
        return tuple(doses)

    @property
    def generates(self) -> bool:
        """Whether it samples completions. If not, it reads its prompts."""
        return self.spec.generate

    @property
    def directions(self) -> int:
        """The number of directions, features or components that it takes one at a time, or 0."""
        spec = self.spec
        if spec.each_component:
            return len(self._components or spec.each_component)
        if spec.each_feature:
            return spec.each_feature.count
        return spec.random or spec.random_features or spec.random_components or 0

    @property
    def is_counted_by_model(self) -> bool:
        """Whether it takes all components of a kind, so that `directions` is right only after `count`."""
        return any(name in KINDS for name in self.spec.each_component or ())

    def count(self, components: Sequence[Member]) -> None:
        if self.is_counted_by_model:
            self._components[:] = components

    @property
    def direction_kind(self) -> DirectionKind | None:
        if self.spec.population_key:
            return "features"
        return "random" if self.directions else None

    @property
    def member_name(self) -> str:
        """What each of its directions is."""
        if self.direction_kind == "features":
            return "component" if self.steering.has_components else "feature"
        if self.steering.has_components:
            return "random set"
        return "random feature" if self.spec.random_features else "random direction"

    @property
    def directions_in_a_cell(self) -> int:
        """How many it steers together. A control takes as many as the sweep that it matches."""
        spec = self.steering if self.direction_kind == "random" else self.spec
        return len(spec.features or {name for name, _ in placed(spec.components or ())}) or 1

    @property
    def all_fitting_sets(self) -> dict[str, PromptSet]:
        return self._steers_like.fitting_sets | self.fitting_sets

    @property
    def steering_seeds(self) -> list[int]:
        """Those that draw what it steers with, its own and that of the sweep that it matches."""
        return [each.setup.seed for each in (self, self.matched) if each and each.spec.is_seeded]

    @property
    def size_varies(self) -> bool:
        """Whether one coefficient gives each of its directions another norm."""
        by_activations = self.spec.scale == "activation" or self.spec.encodes
        return bool(self.directions) and by_activations

    @property
    def system(self) -> str | None:
        """A sweep with `match` is prompted as the one that it matches is, so that only their directions differ."""
        return self.spec.system or self.steering.system

    @property
    def _steers_like(self) -> "Sweep":
        """A sweep with `match` steers as the sweep that it matches does, but for its direction."""
        return self.matched or self

    @property
    def steering(self) -> SweepSpec:
        """The keys that say how it steers."""
        return self._steers_like.spec

    @property
    def steering_setup(self) -> Setup:
        return self._steers_like.setup

    @cached_property
    def interventions(self) -> tuple[ResolvedIntervention, ...]:
        if not self.steering.steers:
            return ()
        resolved = [ResolvedIntervention(self.steering, self.steering_setup)]
        for other in self.steering.also:
            setup = self.steering_setup
            resolved.append(ResolvedIntervention(other, setup.with_sae(other.sae) if other.sae else setup))
        return tuple(resolved)

    def steered_at(self, coefficient: float) -> bool:
        """Whether there is any intervention, on the activations or by a system prompt."""
        return self.edits_at(coefficient) or self.system is not None

    def edits_at(self, coefficient: float) -> bool:
        """Clamping to 0 switches a feature off, which is not the baseline."""
        return bool(coefficient) or any(each.spec.how.acts_at_zero for each in self.interventions)

    @property
    def spares_first_position(self) -> bool:
        """Whether it steers the whole prompt but its first token. A patch is refused if that would miss anything."""
        sparing = (spec for spec, _ in self.interventions if not (spec.how.adds or isinstance(spec.how, Patch)))
        return any(where in ("all", "prompt") for spec in sparing for where in spec.all_positions)

    @property
    def has_random_guard(self) -> bool:
        """Whether it replaces several components, of which as many random ones might do the same."""
        names = {name for spec, _ in self.interventions if spec.how.replaces for name in spec.component_names}
        parts = [name for name in names if not is_stream(kind_of(name))]
        is_plain = not (self.directions or self.spares_few or self.steering.complement)
        return is_plain and (len(parts) > 1 or any(name in KINDS for name in parts))

    @property
    def spares_few(self) -> bool:
        return any(spec.spares_few for spec, _ in self.interventions)

    @property
    def only_patches(self) -> bool:
        return bool(self.interventions) and all(isinstance(spec.how, Patch) for spec, _ in self.interventions)

    @property
    def may_have_silent_features(self) -> bool:
        return bool(self.spec.population_key) and self.steering.how.may_be_silent

    @property
    def encoding_setups(self) -> list[Setup]:
        """Those whose SAE encodes for its steering, for its doses or to draw its features."""
        setups = [setup for spec, setup in self.interventions if spec.encodes or spec.scale == "activation"]
        has_own = self.spec.draws_features or (self.matched and self.steering.encodes)
        return [*setups, self.setup] if has_own else setups

    @property
    def stated_layers(self) -> tuple[int, ...]:
        """Empty where only the SAE can tell."""
        layer = self.steering_setup.layer
        if self.steering.has_components:
            return ()
        if self.steering.hook:
            return tuple(hook.layer for hook in self.steering.stated_hooks(layer))
        return tuple(sorted(self.steering.layers or (() if layer is None else (layer,))))

    @property
    def stated_hooks(self) -> tuple[str, ...]:
        """Their names. Empty where only an SAE can tell."""
        hooks = (
            ()
            if self.steering.also or self.steering.has_components
            else self.steering.stated_hooks(self.steering_setup.layer)
        )
        return tuple(hook.name for hook in hooks)

    @property
    def stated_model(self) -> dict[str, str]:
        setup = self.setup
        stated = {"id": setup.model.id.name, "dtype": setup.model.dtype} if setup.model else {}
        form = setup.model_dump(mode="json", include=FORMAT_KEYS, exclude_none=True)
        if form.get("chat") is True:
            del form["chat"]
        return stated | {"prompt format": ", ".join(f"{key}={value}" for key, value in form.items()) or "default"}

    def site(self, coefficients: Sequence[float]) -> str:
        """How it steers, and at which positions."""
        acting, doses = self.steering, ", ".join(f"{at:g}" for at in coefficients)
        if acting.intervention:
            return f"{acting.intervention}, at {doses}"
        site = f"{acting.how.key} at {' and '.join(map(in_words, acting.all_positions))} positions"
        if acting.how.replaces or acting.has_components:
            donors = acting.model_copy(update={"components": None}).parts_in_words
            return f"{site}, {doses} of {self._sizes}" + f" ({donors})" * bool(donors)
        if (acting.how.adds and not self.size_varies) or not acting.how.has_direction:  # a norm tells a vector's size
            return site
        if not acting.how.takes_scale:
            return f"{site}, {doses} of {self.directions_in_a_cell} direction(s)"
        weights = sorted(acting.features.values()) if acting.features else [1.0]
        levels = ", ".join(f"{at * weight:g}" for at in coefficients for weight in weights)
        return f"{site}, {len(weights)} feature(s) at {levels} with `scale: {acting.scale}`"

    @property
    def _sizes(self) -> str:
        """How many parts of each kind a cell has, and where. A fair control has as many."""
        acting = self.steering
        if not acting.has_components:
            return f"{self.directions_in_a_cell} {'feature' if acting.encodes else 'direction'}(s)"
        if acting.each_component:
            return f"1 of the {' or '.join(sorted(set(map(kind_of, acting.each_component))))}"
        blocks = f" in {len(acting.layers)} block(s)" if acting.layers else ""
        sizes = Counter(
            (f"whole set of {name}{blocks}" if name in KINDS else kind_of(name), where and in_words(where))
            for name, where in placed(acting.components or ())
        )
        return ", ".join(sorted(f"{count} {kind}" + f" at {at}" * bool(at) for (kind, at), count in sizes.items()))

    def points(self, coefficients: Sequence[float], prompts: Sequence[str]) -> list[Point]:
        directions = range(self.directions or 1)
        return [Point(at, direction, prompt) for at in coefficients for prompt in prompts for direction in directions]

    def excess(self, prompts: int, coefficients: int) -> str | None:
        """In words, how running it on so many would be over the limits."""
        factors = {"prompts": prompts, "coefficients": coefficients, "directions": self.directions or 1}
        cells = math.prod(factors.values())
        size, unit, limit = cells, "cells", limits.SWEEP_CELLS
        if cells <= limit and self.spec.samples:
            factors["samples"] = self.spec.samples.most
            size, unit, limit = cells * factors["samples"], "samples", limits.SWEEP_SAMPLES
        product = " × ".join(f"{count:,} {name}" for name, count in factors.items() if count > 1)
        return f"{size:,} {unit} ({product}), over the limit of {limit:,} {unit} a sweep" if size > limit else None

    def verify_size(self, prompts: int) -> None:
        if excess := self.excess(prompts, len(self.coefficients)):
            raise Invalid(f"it has {excess}")

    def verify_budget(self) -> None:
        later_tokens_only = any("completion" in each.spec.all_positions for each in self.interventions)
        if self.generates and later_tokens_only and self.setup.sampling.max_new_tokens == 1:
            raise Invalid(
                "`positions: completion` acts from the second new token on, so with `max_new_tokens: 1` it steers "
                "nothing. Use `positions: all`, or allow more tokens",
                *self.spec.given("positions"),
            )

    def verify_live(self) -> None:
        """Refuse a sweep that does not say enough to be generated."""
        if keys := self.spec.given("intervention", "id"):
            raise Invalid(f"only the recording knows what `{keys[0]}` stands for, so this sweep cannot be generated")
        if self.setup.model is None:
            raise Invalid("generating this sweep needs a `model`, here or in octopus.yaml")
        if self.generates and self.spec.samples is None:
            raise Invalid("generating this sweep needs `samples`")
        if not self.spec.steers and any(self.coefficients):
            raise Invalid("generating this sweep needs `features`, `vector` or `random`")
        if self.spec.has_features and not self.setup.has_sae:
            raise Invalid(f"`{self.spec.given(*DIRECTION_KEYS)[0]}` needs an `sae`, here or in octopus.yaml")
        if self.matched:
            return self.matched.verify_live()
        for intervention, setup in self.interventions:
            if intervention.features and not setup.has_sae:
                raise Invalid("`features` needs an `sae`, here or in octopus.yaml")
            if intervention.has_components:
                continue
            if intervention.encodes and not setup.has_sae:
                raise Invalid(f"`mode: {intervention.mode}` needs an `sae`, here or in octopus.yaml")
            is_stated = bool(intervention.stated_hooks(setup.layer))
            if intervention.hook and not is_stated:
                raise Invalid(f"say in which block `hook: {intervention.hook}` is, with `layer` or `layers`")
            if not (setup.has_sae or is_stated):
                raise Invalid("say where to steer, with `sae`, `layer` or `layers`")
        return None
