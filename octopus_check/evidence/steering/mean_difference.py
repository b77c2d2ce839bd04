"""The difference-of-means baseline: a direction that is fitted on two sets of prompts."""

from collections.abc import Mapping

import numpy as np

from octopus_check.backend.cached import CachedBackend
from octopus_check.backend.readings import Values
from octopus_check.backend.texts import Texts
from octopus_check.claims.prompts.first_words import REMEDY, varying_the_first_word
from octopus_check.claims.sweeps.interventions import MeanDifference
from octopus_check.claims.sweeps.resolving import require_held_out
from octopus_check.claims.sweeps.sweep import Sweep
from octopus_check.core.data.encoded_text import EncodedText
from octopus_check.core.data.geometry import Direction, unit
from octopus_check.core.data.hook_points import HookPoint
from octopus_check.core.data.models import ModelSource
from octopus_check.core.data.passages import Passage
from octopus_check.core.digests import digest
from octopus_check.core.errors import ClaimError
from octopus_check.evidence.inputs import Inputs
from octopus_check.evidence.steering.feature_choice import stable

ROUNDING = 1e-5  # of the means' own length. A smaller difference is float32's, and not the prompts'


class FittedDirection:
    """Fitted in the sweep's prompt format, with no steering and no `system`."""

    def __init__(
        self, fit: MeanDifference, sweep: Sweep, model: ModelSource, backend: CachedBackend, inputs: Inputs
    ) -> None:
        self.fit, self.model, self.backend = fit, model, backend
        sets = {name: inputs.fetched(sweep.fitting_sets[name]) for name in (*fit.of, *fit.over)}
        judged = [prompt for prompts in sweep.prompts.values() for prompt in inputs.prompts(prompts)]
        for name, prompts in sets.items():  # loading cannot see into published files
            require_held_out(name, prompts.listed, judged)
        texts = Texts(backend, model, sweep.setup)
        self.sides = [
            [text for name in names for text in texts.encoded(sets[name].listed)] for names in (fit.of, fit.over)
        ]
        self._contrasted = ", ".join(varying_the_first_word(sets)) if fit.pool == "mean" else ""
        if self._contrasted and any(text.starts_with_own_word for side in self.sides for text in side):
            raise self._misses_first_word(f"no BOS stands before it. {REMEDY}")
        self._passages = {text: self._runs(text) for side in self.sides for text in side}

    def identity(self, hook: HookPoint) -> str:
        keys = [sorted([each.key for each in self._passages[text]] for text in side) for side in self.sides]
        sinks = [] if hook.streams == (hook,) else ["sinks of the residual stream"]
        return digest("mean difference", keys, *sinks)

    def _misses_first_word(self, cause: str) -> ClaimError:
        return ClaimError(
            f"the prompts of {self._contrasted} differ in their first word, which a mean difference would leave out, "
            f"since {cause}"
        )

    def _require_first_words(self, hook: HookPoint) -> None:
        texts = (text for side in self.sides for text in side if self._contrasted and text.own)
        firsts = [Passage(self.model, text.tokens[: text.own[0] + 1], 0, text.own[0]) for text in texts]
        if not all(state.size for state in self.backend.readings.mean_state(firsts, hook)):
            raise self._misses_first_word("the model makes it an attention sink. Put words before it")

    def at(self, hook: HookPoint) -> Direction:
        self._require_first_words(hook)
        passages = [passage for own in self._passages.values() for passage in own]
        states = dict(zip(passages, self.backend.readings.mean_state(passages, hook), strict=True))
        of, over = (np.mean([self._state(text, states) for text in side], axis=0) for side in self.sides)
        length = float(np.linalg.norm(of - over))
        if length <= ROUNDING * np.linalg.norm(of):
            raise ClaimError(
                f"{', '.join(self.fit.of)} and {', '.join(self.fit.over)} have the same mean activations {hook}, "
                "so their difference is no direction"
            )
        return stable(length) * unit(of - over, "the mean difference")

    def _runs(self, text: EncodedText) -> list[Passage]:
        """A passage for each run of the tokens that count. In a chat, the template's words lie between them."""
        chosen = text.own if self.fit.pool == "mean" else [len(text.tokens) - 1]
        positions = np.array([position for position in chosen if position], dtype=int)
        runs = np.split(positions, np.flatnonzero(np.diff(positions) > 1) + 1)
        return [Passage(self.model, text.tokens[: run[-1] + 1], 0, int(run[0])) for run in runs if run.size]

    def _state(self, text: EncodedText, states: Mapping[Passage, Values]) -> Direction:
        runs = [passage for passage in self._passages[text] if states[passage].size]
        if not runs:
            raise ClaimError(
                f"the prompt {text.text[:80]!r} has no token to fit a mean difference on: "
                "a text's first token is left out, and so are special tokens and attention sinks"
            )
        lengths = [len(passage.tokens) - passage.start for passage in runs]
        return np.asarray(np.average([states[passage].astype(float) for passage in runs], axis=0, weights=lengths))
