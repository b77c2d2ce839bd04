"""A sweep's interventions, as the edits that the engine applies."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from octopus_check.backend.runtime import Runtime
from octopus_check.claims.sweeps.interventions import Intervention
from octopus_check.claims.sweeps.positions import span_of
from octopus_check.claims.sweeps.sweep import Sweep
from octopus_check.core.data.components import is_stream
from octopus_check.core.data.geometry import Direction, rounded
from octopus_check.core.data.hook_points import HookPoint
from octopus_check.core.data.models import ModelSource, SaeSource
from octopus_check.core.data.requests import Edit, EditedPart, vectors_of
from octopus_check.core.data.samples import Member, Point, Prompt
from octopus_check.core.digests import digest
from octopus_check.core.errors import ClaimError
from octopus_check.core.parsing.providers import foreign_code, provenance
from octopus_check.core.parsing.settings import Setup
from octopus_check.evidence.inputs import Inputs
from octopus_check.evidence.steering.components import ComponentEdits
from octopus_check.evidence.steering.directions import DirectionSource, drawn_features
from octopus_check.evidence.steering.feature_choice import SaeInModel
from octopus_check.evidence.steering.places import require_fit, require_made_for, steered_hooks, width_at
from octopus_check.evidence.steering.placing import Misplaced, PlacedEdit, Placer
from octopus_check.modes.base import Directions, Mode, combined, mode_named

GUARD_DRAWS = 3  # their median is not moved by one set that happens to hold a part that matters


def sae_of(setup: Setup, runtime: Runtime, model: ModelSource | None = None) -> SaeSource:
    """The setup's SAE. It may have been trained on another model (a base model, say), but not on another width."""
    if setup.sae is None:
        raise ClaimError("this needs an `sae`, here or in octopus.yaml")
    sae = runtime.sources.sae_of(setup.sae)
    facts = runtime.backend.sae_facts(sae)
    if setup.layer not in (None, facts.hook.layer):
        place = f"the output of block {facts.hook.layer}" if facts.hook.place == "resid_post" else facts.hook
        raise ClaimError(f"`layer` is {setup.layer}, but SAE {setup.sae.name} reads {place}")
    if model:
        require_fit(facts, setup.sae.name, model, runtime)
        require_made_for(setup.sae, sae, model, runtime)
        if sae.hook and facts.encodes:  # nothing but the test vouches for a place that the study gives
            runtime.backend.encoder_weights(model, sae)
    return sae


class Steered:
    """One intervention, resolved against a model."""

    def __init__(
        self, spec: Intervention, setup: Setup, sweep: Sweep, model: ModelSource, runtime: Runtime, inputs: Inputs
    ) -> None:
        self.spec, self.model, self.runtime = spec, model, runtime
        self.sae = sae_of(setup, runtime, model) if spec.is_placed_by_sae(setup.layer) else None
        self.hooks = steered_hooks(spec, setup.layer, runtime.backend.sae_facts(self.sae) if self.sae else None)
        for hook in self.hooks:
            width_at(hook, model, runtime)
        self.scales = [
            runtime.backend.residual_norm(model, hook) if spec.scale == "residual" else 1.0 for hook in self.hooks
        ]
        self.source = DirectionSource(spec, sweep, self.hooks, model, self.sae, runtime, inputs)
        self.members: tuple[Member, ...] = self.source.features

    def vectors_at(self, hook: HookPoint, index: int) -> list[Direction]:
        return self.source.at(hook, index).vectors

    def edits(self, coefficient: float, index: int) -> list[PlacedEdit]:
        if not (coefficient or self.spec.how.acts_at_zero):
            return []
        return [
            self._edit(hook, coefficient * scale, self._scaled(self.source.at(hook, index)))
            for hook, scale in zip(self.hooks, self.scales, strict=True)
        ]

    def _scaled(self, along: Directions) -> Directions:
        """With `scale: activation`, each weight in units of its feature's largest activation."""
        if self.spec.scale != "activation":
            return along
        sae = self.source.sae
        weights = np.multiply(along.weights, [sae.largest(feature) for feature in along.features])
        if not self.spec.encodes:  # the directions have unit length, and the decoder's own may not
            weights *= along.decoder_norms()
        return replace(along, weights=weights.tolist())

    def _edit(self, hook: HookPoint, size: float, along: Directions) -> PlacedEdit:
        spec = self.spec
        part = EditedPart(
            complement=spec.complement or spec.all_features, of_sae=spec.encodes, error_term=spec.error_term
        )
        blank = Edit(hook, spec.how.key, span_of(spec.positions), part=part if spec.how.replaces else None)
        return _finished(spec.how.edit(blank, size, along), spec, self.source)


class Matched:
    """A sweep's own directions, applied where and as strongly as another sweep applies its own."""

    def __init__(self, sweep: Sweep, like: Steered, inputs: Inputs) -> None:
        self.like, self.spec, self.hooks = like, like.spec, like.hooks
        self.sae = sae = sae_of(sweep.setup, like.runtime, like.model) if sweep.spec.has_features else None
        self.source = DirectionSource(sweep.spec, sweep, like.hooks, like.model, sae, like.runtime, inputs)
        self.members: tuple[Member, ...] = self.source.features
        if sae:
            self._require_same_place(like.runtime.backend.sae_facts(sae).output_hook, sweep.name)

    def vectors_at(self, hook: HookPoint, index: int) -> list[Direction]:
        return self.source.at(hook, index).vectors

    def _require_same_place(self, own: HookPoint, name: str) -> None:
        """Features leave their SAE's place only where the other sweep says so, with `layers` or `hook`."""
        is_stated = self.spec.layers or self.spec.hook
        if not (self.hooks == [own] or (is_stated and own.aligns_with(self.hooks[0]))):
            raise ClaimError(
                f"sweep {name!r} has features of an SAE {own}, but the sweep that it matches steers "
                f"{self.hooks[0]}. Give it an `sae` for that place, or `coefficients` of its own"
            )

    def edits(self, coefficient: float, index: int) -> list[PlacedEdit]:
        return [self._like(each.edit, np.sign(coefficient), index) for each in self.like.edits(coefficient, 0)]

    def _like(self, edit: Edit, sign: float, index: int) -> PlacedEdit:
        theirs, along = self.like.source.at(edit.hook, 0), self.source.at(edit.hook, index)
        return _finished(self.spec.how.matching(edit, sign, theirs, along), self.spec, self.source)


Resolved = Steered | Matched | ComponentEdits


def _finished(edit: Edit, spec: Intervention, source: DirectionSource) -> PlacedEdit:
    return PlacedEdit(_as_of(spec.how, source.encoding(edit) if spec.encodes else edit), spec, spec.positions)


def _as_of(mode: Mode, edit: Edit) -> Edit:
    """Whatever another package's mode returns, its edit's key names the mode and its code."""
    code = provenance(type(mode))
    return replace(edit, mode=mode.key, provider=digest(code)) if code else edit


def _on_prompt(edit: Edit, prompt: Prompt, tokens: Sequence[str]) -> Edit:
    mode = mode_named(edit.mode)
    if not mode.depends_on_prompt:
        return edit
    subject = f"`mode: {mode.key}` on {prompt.text[:60]!r}"
    with foreign_code(subject):
        own = mode.on_prompt(replace(edit, vectors=edit.vectors.copy()), prompt, tokens)
    if (own.hook, own.positions) != (edit.hook, edit.positions):
        raise ClaimError(f"{subject} moved its edit from where the claim puts it. It may only name `tokens`")
    if not np.array_equal(own.vectors, edit.vectors):
        own = replace(own, vectors=np.asarray(own.vectors, np.float32), fitted_on="")
    if edit.tokens and own.tokens != edit.tokens:
        raise ClaimError(f"{subject} names its own tokens, so the claim cannot also name some in `positions`")
    if own.tokens is not None:
        named = np.array(list(own.tokens))  # a mask is no list of indices
        are_its_own = named.dtype.kind == "i" and all(-len(tokens) <= at < len(tokens) for at in named)
        if not are_its_own or edit.positions == "completion":
            raise ClaimError(
                f"{subject} names the tokens {named.tolist()}. It must name some of the prompt's {len(tokens)} by "
                "their index, and cannot with `positions: completion`"
            )
        own = replace(own, positions="prompt", tokens=tuple(sorted({int(at) % len(tokens) for at in named})))
    return _as_of(mode, own)


def _resolved(sweep: Sweep, model: ModelSource, runtime: Runtime, inputs: Inputs) -> list[Resolved]:
    parts: list[Resolved] = [
        ComponentEdits(spec, model, runtime)
        if spec.has_components
        else Steered(spec, setup, sweep.matched or sweep, model, runtime, inputs)
        for spec, setup in sweep.interventions
    ]
    if not sweep.matched:
        return parts
    if isinstance(like := parts[0], Steered):
        return [Matched(sweep, like, inputs)]
    assert isinstance(like, ComponentEdits)
    if len((random := like.at_random(sweep.directions, sweep.setup.seed)).listed) < sweep.directions:
        raise ClaimError(
            f"sweep {sweep.name!r} asks for {sweep.directions} random sets of components, and the model has only "
            f"{len(random.listed)} others like that of sweep {sweep.matched.name!r}"
        )
    return [random]


class SweepEdits:
    def __init__(self, sweep: Sweep, model: ModelSource, runtime: Runtime, inputs: Inputs, placer: Placer) -> None:
        self.sweep, self.model, self.runtime, self.placer = sweep, model, runtime, placer
        self.parts = _resolved(sweep, model, runtime, inputs)
        self._placed: dict[tuple[float, int], list[PlacedEdit]] = {}
        self._edits: dict[tuple[float, int], tuple[Edit, ...]] = {}
        self._of_cells: dict[Point, tuple[Edit, ...]] = {}

    @cached_property
    def of_random_parts(self) -> tuple["SweepEdits", int]:
        """For the guard: the same sweep on a few random sets of components, and how many there are."""
        own = [part for part in self.parts if isinstance(part, ComponentEdits)]
        listed = {each for part in own for each in part.sets[0] if not is_stream(each.kind)}
        draws, random = own[0].anatomy.random_like([listed], GUARD_DRAWS, 0), copy.copy(self)
        random._placed, random._edits, random._of_cells = {}, {}, {}
        random.parts = [part.swapped(draws) if isinstance(part, ComponentEdits) else part for part in self.parts]
        return random, len(draws)

    def placed(self, coefficient: float, index: int) -> list[PlacedEdit]:
        if (coefficient, index) not in self._placed:
            self._placed[coefficient, index] = [each for part in self.parts for each in part.edits(coefficient, index)]
        return self._placed[coefficient, index]

    def at(self, coefficient: float, index: int = 0) -> tuple[Edit, ...]:
        """Before they are placed on a prompt. Only then can it be told whether those at named tokens meet."""
        if (coefficient, index) not in self._edits:
            placed = self.placed(coefficient, index)
            edits, is_final = [each.edit for each in placed], not any(each.depends_on_prompt for each in placed)
            self._edits[coefficient, index] = combined(edits, self._directions_of) if is_final else tuple(edits)
        return self._edits[coefficient, index]

    def _directions_of(self, edit: Edit) -> list[Direction]:
        if edit.sae is None:
            return vectors_of([edit])
        return [self.runtime.backend.direction(edit.sae, feature) for feature in edit.features]

    def of_cell(self, point: Point, prompt: Prompt, tokens: Callable[[], Sequence[str]]) -> tuple[Edit, ...]:
        """`tokens` gives the text of each of the prompt's, which only some modes need."""
        if point not in self._of_cells:
            edits, placed = self.at(point.coefficient, point.direction), self.placed(point.coefficient, point.direction)
            if any(each.depends_on_prompt for each in placed):
                edits = tuple(edit for each in placed for edit in self.placer.edits(each, prompt))
                if not edits:
                    raise Misplaced(f"steering would not take effect: on {prompt.row}, the complement is empty")
                edits = combined(edits, self._directions_of) if edits[1:] else edits
            if any(mode_named(edit.mode).depends_on_prompt for edit in edits):
                edits = tuple(_on_prompt(edit, prompt, tokens()) for edit in edits)
            self._of_cells[point] = edits
        return self._of_cells[point]

    @cached_property
    def features(self) -> tuple[Member, ...]:
        """The features or components that it takes one at a time or at random, in the order of the directions."""
        if not self.sweep.directions or self.sweep.spec.random:
            return ()
        if self.parts:
            return self.parts[0].members
        sae = sae_of(self.sweep.setup, self.runtime, self.model)
        return drawn_features(self.sweep, SaeInModel(self.sweep.setup, self.runtime, self.model, sae))

    def feature(self, direction: int) -> int | None:
        """A cell's own feature, in a sweep with `each_feature`."""
        return int(self.features[direction]) if self.sweep.spec.each_feature else None

    @property
    def hooks(self) -> list[HookPoint]:
        return sorted({hook for part in self.parts for hook in part.hooks})

    @property
    def layers(self) -> tuple[int, ...]:
        return tuple(sorted({hook.layer for hook in self.hooks}))

    def norm(self, coefficient: float) -> float | None:
        """The length of all that is added, or None if the change depends on the residual or on the feature."""
        if self.sweep.size_varies or any(not part.spec.how.adds for part in self.parts):
            return None
        by_hook = [
            sum(edit.vectors.astype(float) for edit in self.at(coefficient) if edit.hook == hook) for hook in self.hooks
        ]
        return rounded(np.sqrt(sum(np.square(vector).sum() for vector in by_hook)))
