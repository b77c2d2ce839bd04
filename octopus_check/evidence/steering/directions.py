"""The directions that an intervention steers along, in each cell and at each hook point."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from octopus_check.backend.runtime import Runtime
from octopus_check.claims.sweeps.interventions import Intervention, Vector
from octopus_check.claims.sweeps.sweep import Sweep
from octopus_check.core.data.geometry import Direction, unit
from octopus_check.core.data.hook_points import HookPoint
from octopus_check.core.data.models import ModelSource, SaeSource
from octopus_check.core.data.requests import Edit
from octopus_check.evidence.inputs import Inputs
from octopus_check.evidence.steering.feature_choice import SaeInModel
from octopus_check.evidence.steering.mean_difference import FittedDirection
from octopus_check.evidence.steering.places import width_at
from octopus_check.evidence.steering.vector_files import read_vectors
from octopus_check.modes.base import Directions

RANDOM_DIRECTIONS = 7  # keeps this stream apart from any other use of the seed


def random_direction(seed: int, index: int, width: int) -> Direction:
    return unit(np.random.default_rng([RANDOM_DIRECTIONS, seed, index]).standard_normal(width), "a random direction")


def drawn_features(sweep: Sweep, sae: SaeInModel) -> tuple[int, ...]:
    """Those of `each_feature` or `random_features`, in the order of the sweep's directions."""
    each, seed = sweep.spec.each_feature, sweep.setup.seed
    if each is None:
        return sae.controls(sweep.directions * sweep.directions_in_a_cell, seed, sweep.steered_features)
    for feature in each.features or ():
        sae.backend.require_feature(sae.sae, feature)
    return each.features or sae.population(each.count, seed)


class DirectionSource:
    """`spec` is the sweep's own intervention, or one of its `also`."""

    def __init__(
        self,
        spec: Intervention,
        sweep: Sweep,
        hooks: list[HookPoint],
        model: ModelSource,
        sae: SaeSource | None,
        runtime: Runtime,
        inputs: Inputs,
    ) -> None:
        self.spec, self.sweep, self.model, self.runtime = spec, sweep, model, runtime
        self._sae = sae
        self._vectors = self._of_vector(spec.vector, hooks, inputs) if spec.vector else {}
        # All at once, since each write to the cache takes a while, and now, so that a wrong one is always refused.
        self.features = tuple(spec.features or (drawn_features(sweep, self.sae) if spec.has_features else ()))
        found = runtime.backend.directions(self.sae.sae, self.features) if self.features else []
        self._decoder = dict(zip(self.features, found, strict=True))

    def at(self, hook: HookPoint, index: int) -> Directions:
        if not self.spec.how.has_direction or (self.spec.takes_of_sae and not self.spec.has_features):
            return Directions([], [])
        if self.spec.vector:
            return self._vectors[hook]
        if not self.spec.has_features:
            return self._random(index, width_at(hook, self.model, self.runtime))
        weights = self._weighted_features(index)
        return Directions(
            [self._decoder[feature] for feature in weights],
            list(weights.values()),
            tuple(weights),
            decoder_norms=lambda: [self._decoder_norms[feature] for feature in weights],
            are_controls=bool(self.sweep.spec.random_features),
        )

    def encoding(self, edit: Edit) -> Edit:
        """With the SAE, to encode each token."""
        identity = self.runtime.backend.encoder_weights(self.model, self.sae.sae)
        return replace(edit, sae=self.sae.sae, sae_weights=identity)

    @cached_property
    def sae(self) -> SaeInModel:
        """For an intervention on features."""
        assert self._sae is not None
        return SaeInModel(self.sweep.setup, self.runtime, self.model, self._sae)

    @cached_property
    def _decoder_norms(self) -> dict[int, float]:
        return dict(zip(self.features, self.sae.decoder_norms(self.features), strict=True))

    def _weighted_features(self, index: int) -> dict[int, float]:
        if self.spec.features:
            return dict(sorted(self.spec.features.items()))
        count = self.sweep.directions_in_a_cell
        like = self.sweep.steering.features if self.sweep.spec.random_features else None
        weights = [like[feature] for feature in sorted(like)] if like else [1.0]
        return dict(zip(self.features[index * count : (index + 1) * count], weights, strict=True))

    def _random(self, index: int, width: int) -> Directions:
        """A sum of random directions is one, but an ablation of several removes more."""
        count = 1 if self.sweep.steering.how.adds else self.sweep.directions_in_a_cell
        seed = self.sweep.setup.seed
        return Directions([random_direction(seed, index * count + own, width) for own in range(count)], [1.0] * count)

    def _of_vector(self, vector: Vector, hooks: list[HookPoint], inputs: Inputs) -> dict[HookPoint, Directions]:
        backend = self.runtime.backend
        if vector.mean_difference:
            fitted = FittedDirection(vector.mean_difference, self.sweep, self.model, backend, inputs)
            name, fitted_on, found = "the mean difference", fitted.identity(hooks[0]), list(map(fitted.at, hooks))
        else:
            assert vector.file is not None
            name, fitted_on = f"the vector {vector.file.name}", ""
            width = width_at(hooks[0], self.model, self.runtime)
            found = read_vectors(vector.file, vector, hooks, width, self.model, self.runtime, inputs)
        units = [unit(each, name) for each in found]
        keeps_length = not (vector.normalize or self.spec.scale == "residual" or self.sweep.matched)
        chosen = zip(hooks, found if keeps_length else units, strict=True)
        return {hook: Directions([each], [1.0], fitted_on=fitted_on) for hook, each in chosen}
