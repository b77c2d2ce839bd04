"""A sweep's interventions, as the edits that the engine applies."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from octopus_check.backend.cached import unit
from octopus_check.backend.runtime import Runtime
from octopus_check.common.errors import ClaimError
from octopus_check.datatypes.hook_points import HookPoint
from octopus_check.datatypes.models import ModelSource, SaeSource
from octopus_check.datatypes.requests import Edit
from octopus_check.evidence.combining import Direction, cancel, combined, orthonormal
from octopus_check.evidence.inputs import Inputs
from octopus_check.evidence.vectors import read_vector
from octopus_check.parsing.settings import Setup
from octopus_check.studies.claims import Sweep
from octopus_check.studies.sweeps import Intervention

RANDOM_DIRECTIONS = 7  # keeps this stream apart from any other use of the seed
LARGEST = float(np.finfo(np.float32).max)


def sae_of(setup: Setup, runtime: Runtime, model: ModelSource | None = None) -> SaeSource:
    """The setup's SAE. It may have been trained on another model (a base model, say), but not on another width."""
    if setup.sae is None or setup.sae.location is None:
        raise ClaimError("this needs an `sae`, here or in octopus.yaml")
    sae = runtime.sources.sae(setup.sae.location, setup.sae.id)
    facts = runtime.backend.sae_facts(sae)
    if model and facts.width != (width := runtime.backend.facts(model).width):
        raise ClaimError(f"SAE {setup.sae.name} has width {facts.width}, but model {model.name} has width {width}")
    if setup.layer not in (None, facts.hook.layer):
        raise ClaimError(
            f"`layer` is {setup.layer}, but SAE {setup.sae.name} reads the output of block {facts.hook.layer}"
        )
    if model:
        _require_hook(facts.hook, model, runtime)
    return sae


def variance_explained(setup: Setup, runtime: Runtime) -> dict[str, float]:
    """The share that the setup's SAE explains, by its name, for reports. An SAE that cannot encode is refused."""
    if setup.model is None:
        raise ClaimError("encoding with an SAE needs a `model`, even for recorded samples")
    model = runtime.sources.model_of(setup.model)
    sae = sae_of(setup, runtime, model)
    runtime.backend.encoder_weights(model, sae)
    assert setup.sae is not None
    return {setup.sae.name: round(runtime.backend.reconstruction(model, sae).explained, 2)}


def _require_hook(hook: HookPoint, model: ModelSource, runtime: Runtime) -> None:
    if hook.layer >= (count := runtime.backend.facts(model).layers):
        raise ClaimError(f"layer {hook.layer} is out of range: model {model.name} has blocks 0 to {count - 1}")


def random_direction(seed: int, index: int, width: int) -> Direction:
    return unit(np.random.default_rng([RANDOM_DIRECTIONS, seed, index]).standard_normal(width), "a random direction")


class Steered:
    """One intervention, resolved against a model."""

    def __init__(self, spec: Intervention, setup: Setup, model: ModelSource, runtime: Runtime, inputs: Inputs) -> None:
        self.spec, self.model, self.runtime = spec, model, runtime
        self.seed, self.width = setup.seed, runtime.backend.facts(model).width
        needs_sae = spec.features or (not spec.layers and setup.stated_layer is None)
        self.sae = sae_of(setup, runtime, model) if needs_sae else None
        own_hook = runtime.backend.sae_facts(self.sae).hook if self.sae else HookPoint(setup.stated_layer or 0)
        self.hooks = sorted(map(HookPoint, spec.layers)) if spec.layers else [own_hook]
        for hook in self.hooks:
            _require_hook(hook, model, runtime)
        self.scales = [
            runtime.backend.residual_norm(model, hook) if spec.scale == "residual" else 1.0 for hook in self.hooks
        ]
        self.weights = dict(sorted((spec.features or {}).items()))
        self.directions = [runtime.backend.direction(self.sae, feature) for feature in self.weights if self.sae]
        self.variance_explained = variance_explained(setup, runtime) if spec.mode == "clamp" else {}
        if spec.vector:
            stored = read_vector(spec.vector, self.width, inputs)
            scaled = unit(stored, f"the vector {spec.vector.file.name}")
            self.directions = [scaled if spec.vector.normalize or spec.scale == "residual" else stored]

    def edits(self, coefficient: float, index: int) -> list[Edit]:
        if not coefficient and self.spec.mode != "clamp":
            return []
        directions = self.directions or [random_direction(self.seed, index, self.width)]
        return [
            self._edit(hook, coefficient * scale, directions)
            for hook, scale in zip(self.hooks, self.scales, strict=True)
        ]

    def _edit(self, hook: HookPoint, size: float, directions: list[Direction]) -> Edit:
        edit, weights = Edit(hook, self.spec.mode, self.spec.positions), list(self.weights.values()) or [1.0]
        if self.spec.mode == "clamp":
            assert self.sae is not None
            levels, identity = (
                tuple(size * weight for weight in weights),
                self.runtime.backend.encoder_weights(self.model, self.sae),
            )
            return replace(edit, levels=levels, features=tuple(self.weights), sae=self.sae, sae_weights=identity)
        if self.spec.mode == "ablate":
            return replace(edit, levels=(size,), vectors=orthonormal(directions).astype(np.float32))
        terms = [weight * each for weight, each in zip(weights, directions, strict=True)]
        if cancel(terms):
            features = ", ".join(map(str, self.weights))
            raise ClaimError(f"steering would not take effect: with these weights, features {features} cancel")
        return replace(edit, vectors=_added(size * sum(terms, np.zeros(self.width))))


def _added(vector: Direction) -> NDArray[np.float32]:
    if np.abs(vector).max() > LARGEST:
        raise ClaimError("the coefficient is so large that the steering vector is non-finite")
    if not (added := vector.astype(np.float32)).any():
        raise ClaimError("steering would not take effect: the vector to add is zero")
    return added[None]


class SweepEdits:
    def __init__(self, sweep: Sweep, model: ModelSource, runtime: Runtime, inputs: Inputs) -> None:
        self.sweep, self.runtime = sweep, runtime
        self.parts = [Steered(*each, model, runtime, inputs) for each in sweep.interventions]
        self._edits: dict[tuple[float, int], tuple[Edit, ...]] = {}

    def at(self, coefficient: float, index: int = 0) -> tuple[Edit, ...]:
        if (coefficient, index) not in self._edits:
            edits = combined([edit for part in self.parts for edit in part.edits(coefficient, index)], self.runtime)
            if self.sweep.matched:
                direction = np.sign(coefficient) * random_direction(self.sweep.setup.seed, index, self.parts[0].width)
                edits = [replace(edit, vectors=_added(direction * _length(edit))) for edit in edits]
            self._edits[coefficient, index] = tuple(edits)
        return self._edits[coefficient, index]

    @property
    def layers(self) -> tuple[int, ...]:
        return tuple(sorted({hook.layer for part in self.parts for hook in part.hooks}))

    @property
    def variance_explained(self) -> dict[str, float]:
        """Of each SAE that encodes, by its name."""
        return {name: share for part in self.parts for name, share in part.variance_explained.items()}

    def norm(self, coefficient: float) -> float | None:
        """The length of all that is added, or None if the change depends on the residual."""
        if any(part.spec.mode != "add" for part in self.parts):
            return None
        by_layer = [
            sum(edit.vectors.astype(float) for edit in self.at(coefficient) if edit.hook.layer == layer)
            for layer in self.layers
        ]
        return float(f"{np.sqrt(sum(np.square(vector).sum() for vector in by_layer)):.6g}")


def _length(edit: Edit) -> float:
    return float(np.linalg.norm(edit.vectors.astype(np.float64)))
