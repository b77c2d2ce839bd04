"""The difference-of-means baseline: a direction that is fitted on two sets of prompts."""

from collections.abc import Sequence

import numpy as np

from octopus_check.backend.cached import CachedBackend, unit
from octopus_check.backend.cells import tokens_of
from octopus_check.common.digests import digest
from octopus_check.common.errors import ClaimError
from octopus_check.datatypes.hook_points import HookPoint
from octopus_check.datatypes.models import ModelSource
from octopus_check.datatypes.readings import Passage
from octopus_check.datatypes.samples import Prompt
from octopus_check.evidence.combining import Direction
from octopus_check.evidence.feature_choice import stable
from octopus_check.evidence.inputs import Inputs
from octopus_check.studies.claims import Sweep
from octopus_check.studies.resolving import require_held_out
from octopus_check.studies.sweeps import MeanDifference

ROUNDING = 1e-5  # of the means' own length. A smaller difference is float32's, and not the prompts'


class FittedDirection:
    """Fitted in the sweep's prompt format, with no steering and no `system`."""

    def __init__(
        self, fit: MeanDifference, sweep: Sweep, model: ModelSource, backend: CachedBackend, inputs: Inputs
    ) -> None:
        self.fit, self.setup, self.model, self.backend = fit, sweep.setup, model, backend
        sets = {name: inputs.prompts(sweep.fitting_sets[name]) for name in (*fit.of, *fit.over)}
        judged = [prompt for prompts in sweep.prompts.values() for prompt in inputs.prompts(prompts)]
        for name, prompts in sets.items():  # loading cannot see into published files
            require_held_out(name, prompts, judged)
        self.sides = [
            [self._passage(prompt) for name in names for prompt in sets[name]] for names in (fit.of, fit.over)
        ]

    @property
    def identity(self) -> str:
        return digest("mean difference", [sorted(passage.key for passage in side) for side in self.sides])

    def at(self, hook: HookPoint) -> Direction:
        of, over = self.sides
        states = self.backend.readings.mean_state([*of, *over], hook)
        first, second = self._mean(states[: len(of)], self.fit.of), self._mean(states[len(of) :], self.fit.over)
        length = float(np.linalg.norm(first - second))
        if length <= ROUNDING * np.linalg.norm(first):
            raise ClaimError(
                f"{', '.join(self.fit.of)} and {', '.join(self.fit.over)} have the same mean activations {hook}, "
                "so their difference is no direction"
            )
        return stable(length) * unit(first - second, "the mean difference")

    def _mean(self, states: Sequence[np.typing.NDArray[np.float32]], names: Sequence[str]) -> Direction:
        """Each prompt counts once, whatever its length."""
        if not all(state.size for state in states):
            raise ClaimError(
                f"a prompt of {', '.join(names)} has no token to fit a mean difference on: "
                "a text's first token is left out, and so are attention sinks"
            )
        return np.asarray(np.mean(states, axis=0, dtype=np.float64))

    def _passage(self, prompt: Prompt) -> Passage:
        tokens = tokens_of(self.backend, self.model, self.setup, prompt)
        return Passage(self.model, tokens, len(tokens), max(len(tokens) - 1, 1) if self.fit.pool == "last" else 1)
