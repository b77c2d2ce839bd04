"""A sweep's samples and their values, from its recording or from the model."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial

from octopus_check.backend.queries import Query
from octopus_check.backend.runtime import Runtime
from octopus_check.backend.saes.activations import Activations
from octopus_check.backend.services import MetricServices, SweepTraits
from octopus_check.backend.texts import Texts
from octopus_check.claims.claim import ClaimCheck
from octopus_check.claims.measurable import require_measurable, traits_of
from octopus_check.claims.rounds import LAST_LOOK, size_at, sweeps_of
from octopus_check.claims.sweeps.sweep import Sweep
from octopus_check.core.data.samples import Point, Prompt, Sample, prompt_id
from octopus_check.core.digests import digest
from octopus_check.core.errors import ClaimError, Outcomes
from octopus_check.core.parsing.closed import Invalid
from octopus_check.core.parsing.sae_spec import SaeSpec
from octopus_check.evidence.inputs import Inputs
from octopus_check.evidence.origin import fingerprint
from octopus_check.evidence.recordings.blanks import reporting_columns
from octopus_check.evidence.sources.base import Source
from octopus_check.evidence.sources.generated import GeneratedSweep
from octopus_check.evidence.sources.read import ReadSweep
from octopus_check.evidence.staleness import raised_for
from octopus_check.evidence.steering.edits import sae_of
from octopus_check.metrics.base import Meter, Metric

logger = logging.getLogger(__name__)
SamplesByCell = dict[Point, list[Sample]]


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


def flattened(cells: SamplesByCell) -> list[Sample]:
    return [sample for samples in cells.values() for sample in samples]


class SweepEvidence:
    def __init__(self, runtime: Runtime) -> None:
        self.runtime, self.mode, self.inputs = runtime, runtime.options.evidence, Inputs(runtime.options.cache)
        self.services = MetricServices(runtime)
        self._sources = Outcomes[Sweep, Source]()
        self._prompts = Outcomes[Sweep, dict[str, Prompt]]()
        self._services: dict[tuple[Sweep, bool], MetricServices] = {}

    def samples(self, sweep: Sweep, points: Iterable[Point] | None = None, size: int | None = None) -> SamplesByCell:
        """The first `size` samples of some cells, or else the whole sweep. What the cache lacks is generated."""
        source, size = self.source(sweep), size or size_at(sweep, LAST_LOOK)
        chosen = sweep.points(sweep.coefficients, sorted(self.prompts(sweep))) if points is None else list(points)
        if wanted := source.wanted(chosen, size):
            self.runtime.generation.fill(wanted)
        return {point: source.samples(point, size) for point in chosen}

    def values(self, sweep: Sweep, metric: Metric | str, samples: Sequence[Sample] | None = None) -> list[float]:
        """The metric's value for each of some samples of the sweep, or else for all, in the order of `samples`."""
        chosen = flattened(self.samples(sweep)) if samples is None else samples
        self.require_measurable(sweep, metric, chosen, as_evidence=False)
        with reporting_columns(sweep, metric, chosen):
            return list(self.meter(sweep, chosen).values(metric)) if chosen else []

    def require_measurable(
        self, sweep: Sweep, metric: Metric | str, samples: Sequence[Sample] = (), *, as_evidence: bool = True
    ) -> None:
        """Loading checks this too, but sees neither published prompts nor the metrics of reports and exports."""
        # The units that `id` names have no answers or fields for a metric to ask about.
        one_of_each = {sample.prompt: sample for sample in samples[: 1 if sweep.spec.id else None]}.values()
        prompts = map(self.services_of(sweep).prompt, one_of_each)
        try:
            require_measurable(sweep, metric, self.is_recorded(sweep), prompts, as_evidence=as_evidence)
        except Invalid as error:
            raise ClaimError(str(error)) from error

    def queries(self, sweep: Sweep, metric: str, samples: Sequence[Sample]) -> list[list[Query]]:
        """What the metric will ask of the model's passes, for each sample."""
        self.require_measurable(sweep, metric, samples, as_evidence=False)
        leaves = sweep.registry.leaves(metric, of_answer=True)
        by_leaf = [leaf.queries(samples, self.services_of(sweep)) for leaf in leaves]
        return [[query for own in by_leaf for query in own[index]] for index in range(len(samples))]

    def meter(self, sweep: Sweep, samples: Sequence[Sample]) -> Meter:
        return Meter(sweep.registry, self.services_of(sweep), samples)

    def services_of(self, sweep: Sweep) -> MetricServices:
        key = sweep, self.is_recorded(sweep)
        if key not in self._services:
            self._services[key] = SweepServices(self.runtime, traits_of(*key), partial(self.prompts, sweep))
        return self._services[key]

    def services_of_check(self, claim_check: ClaimCheck) -> MetricServices:
        """For a fact's metrics. Loading has seen to it that they mean the same in all of the check's sweeps."""
        return next(map(self.services_of, sweeps_of(claim_check)), self.services)

    def is_measurable(self, sweep: Sweep, metric: Metric | str, *, as_evidence: bool = True) -> bool:
        try:
            prompts = self.prompts(sweep).values()
            require_measurable(sweep, metric, self.is_recorded(sweep), prompts, as_evidence=as_evidence)
        except Invalid:
            return False
        return True

    def prompts(self, sweep: Sweep) -> dict[str, Prompt]:
        return self._prompts.of(sweep, partial(self._listed_prompts, sweep))

    def _listed_prompts(self, sweep: Sweep) -> dict[str, Prompt]:
        listed = [prompt for prompts in sweep.prompts.values() for prompt in self.inputs.prompts(prompts)]
        by_id = {prompt.id: prompt for prompt in listed}
        if len(by_id) < len(listed):
            raise Invalid(f"the prompt sets of sweep {sweep.name!r} share a prompt, which would count as two")
        sweep.verify_size(len(listed))
        return by_id

    def is_recorded(self, sweep: Sweep) -> bool:
        return bool(sweep.spec.recorded) and self.mode != "live"

    def is_at_hand(self, sweep: Sweep) -> bool:
        """Whether it is a recording that can be read with no download."""
        published = [prompts.published.file for prompts in sweep.prompts.values() if prompts.published]
        files = [*sweep.spec.files, *published]
        return self.is_recorded(sweep) and all(map(self.inputs.is_at_hand, files))

    def fingerprint(self, sweep: Sweep) -> str:
        stated, shape = fingerprint(sweep, self.inputs.bytes_digest), sweep.spec.shape(self.inputs.text_digest)
        beside = ([shape] if shape else []) + [*raised_for(sweep)]
        return digest(stated, *beside) if beside else stated

    def recorded_files(self, sweep: Sweep) -> dict[str, str]:
        return {self.inputs.label(file): self.inputs.text_digest(file) for file in sweep.spec.files}

    def source(self, sweep: Sweep) -> Source:
        return self._sources.of(sweep, partial(self._open, sweep))

    def _open(self, sweep: Sweep) -> Source:
        prompts = self.prompts(sweep)
        if not self.is_recorded(sweep):
            return (GeneratedSweep if sweep.generates else ReadSweep)(sweep, prompts, self.runtime, self.inputs)
        logger.info("reading sweep %r from %s", sweep.name, ", ".join(self.recorded_files(sweep)))
        return self.inputs.recording(sweep, prompts)
