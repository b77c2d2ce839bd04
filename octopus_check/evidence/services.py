"""What a metric may ask about the sweep whose samples it measures."""

from collections.abc import Callable, Mapping

from octopus_check.backend.activations import Activations
from octopus_check.backend.runtime import Runtime
from octopus_check.backend.services import MetricServices, SweepTraits
from octopus_check.backend.texts import Texts
from octopus_check.datatypes.samples import Prompt, Sample, prompt_id
from octopus_check.evidence.edits import sae_of
from octopus_check.parsing.sae_spec import SaeSpec


class SweepServices(MetricServices):
    def __init__(self, runtime: Runtime, sweep: SweepTraits, prompts: Callable[[], Mapping[str, Prompt]]) -> None:
        """`prompts` is called only to measure, since a published set is not at hand when the lock is read."""
        super().__init__(runtime)
        self.sweep, self._prompts = sweep, prompts
        self._activations: dict[SaeSpec | None, Activations] = {}

    def prompt(self, sample: Sample) -> Prompt:
        return sample.asked or self._prompts().get(prompt_id(sample.prompt)) or super().prompt(sample)

    def activations(self, sae: SaeSpec | None) -> Activations:
        if sae not in self._activations:
            runtime, setup = self._runtime, self.sweep.setup
            assert setup.model is not None
            model = runtime.sources.model_of(setup.model)
            # A sweep's `layer` says where it steers, which need not be where the SAE reads.
            source = sae_of(setup.with_sae(sae or setup.sae), runtime, model)
            self._activations[sae] = Activations(Texts(runtime.backend, model, setup, self.sweep.system), source)
        return self._activations[sae]
