"""The Python API, over which the pytest plugin and the command line are thin shells."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any, Self

from octopus_check.backend import judges
from octopus_check.backend.readings import READING
from octopus_check.backend.runtime import Runtime
from octopus_check.claims.claim import Claim, ClaimCheck
from octopus_check.claims.inline import inline_sweep
from octopus_check.claims.loading import Loader, Study
from octopus_check.claims.prompts.spaces import PromptSet, PromptSpace
from octopus_check.claims.rounds import LAST_LOOK, Schedule, sweeps_of
from octopus_check.claims.sweeps.sweep import Sweep
from octopus_check.core.data.encoded_text import marked
from octopus_check.core.data.passages import Attributions
from octopus_check.core.data.samples import Point, Prompt, Sample
from octopus_check.core.errors import ClaimError
from octopus_check.core.files import Where, absolute
from octopus_check.core.options import Options
from octopus_check.core.parsing.closed import Invalid, located
from octopus_check.core.parsing.providers import provider_versions
from octopus_check.core.parsing.python_values import plain
from octopus_check.core.parsing.references import LocalFile
from octopus_check.evidence.attribution import attributions
from octopus_check.evidence.needs import Need
from octopus_check.evidence.origin import Origin
from octopus_check.evidence.rules.one_difference import differences
from octopus_check.evidence.rules.shared_samples import require_distinct_cells
from octopus_check.evidence.saes.sae_features import SaeFeatures
from octopus_check.evidence.store import Store
from octopus_check.evidence.sweep_evidence import SamplesByCell
from octopus_check.evidence.view import View
from octopus_check.metrics.detectors.coherence import reasons
from octopus_check.metrics.model.activations import firings_of
from octopus_check.metrics.text.lemmas import nouns
from octopus_check.report.page.data import PageData
from octopus_check.report.page.gathering.builder import build_page_data
from octopus_check.run import judging, planning
from octopus_check.run.export import write_recording
from octopus_check.run.json_report import Report
from octopus_check.run.outlines import claim_outline, study_outlines
from octopus_check.run.results import Result
from octopus_check.run.runner import CheckRunner
from octopus_check.run.sweep_rows import MetricChoice, SweepResult, sweep_result

PACKAGES = ("octopus-check", "torch", "transformers", "sae-lens", "spacy", "numpy", "scipy")


def _compares_local_prompts(claim_check: ClaimCheck) -> bool:
    selections = claim_check.check.selections().values()
    sets = [prompts for each in selections for prompts in claim_check.claim.sets_of(each).values()]
    sets += [prompts for sweep in sweeps_of(claim_check) for prompts in sweep.prompts.values()]
    needs_a_model = any(sweep.is_counted_by_model for sweep in sweeps_of(claim_check))
    return len(selections) > 1 and not needs_a_model and not any(prompts.published for prompts in sets)


def _verify(view: View) -> None:
    sweeps = sweeps_of(view.claim_check)
    recordings = [file for sweep in sweeps for file in sweep.spec.files]
    try:
        if all(map(view.store.is_recorded, sweeps)) and all(isinstance(file, LocalFile) for file in recordings):
            differences(view)  # a recording's rows can state its model, sampling and norms
        require_distinct_cells(view)
    except ClaimError as error:
        raise Invalid(str(error)) from error  # so that it gets the check's file and line


def verify_comparisons(store: Store, checks: Sequence[ClaimCheck]) -> None:
    problems = []
    for claim_check in checks:
        if _compares_local_prompts(claim_check):
            try:
                located(claim_check.claim.file, claim_check.keys, partial(_verify, View(store, claim_check, LAST_LOOK)))
            except ClaimError as error:
                problems.append(str(error))
    if problems:
        raise ClaimError("\n".join(problems))


class Session:
    """Judges claims. It loads a model once, and only if the cache lacks some sample."""

    def __init__(self, options: Options | None = None) -> None:
        self.options = options or Options()
        self.runtime = Runtime(self.options)
        self._runner = CheckRunner(self.runtime)
        self.views = self._runner.views

    @property
    def loader(self) -> Loader:
        return self._runner.loader

    @property
    def store(self) -> Store:
        return self._runner.store

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.runtime.close()

    def refresh(self) -> None:
        """Read all files again, so that a long-lived session never judges what has since been edited."""
        self._runner.refresh()

    # Studies and claims

    def study(self, folder: Where) -> Study:
        """The settings in force in a folder."""
        return self.loader.study(absolute(folder))

    def define_claim(self, path: Where, document: dict[str, Any]) -> Claim:
        """A claim that is written in Python, as if it were the file at `path`."""
        return self.loader.from_data(absolute(path), plain(document))

    def claims(self, *paths: Where) -> tuple[list[Claim], list[Result]]:
        """The valid claims at or below the paths, and an `error` for each invalid file."""
        found = self.loader.below(map(absolute, paths))
        errors = {path: each for path, each in found.items() if isinstance(each, ClaimError)}
        broken = [judging.broken_file(path, error, self.options.traceback) for path, error in errors.items()]
        return [each for each in found.values() if isinstance(each, Claim)], broken

    # Verdicts

    def runs(self, claim_check: ClaimCheck) -> bool:
        return self._runner.runs(claim_check)

    def run(self, *paths: Where, updating: bool = False) -> Report:
        """Judge every check at or below the paths. `updating` says that `update_locks` follows."""
        self.refresh()
        if updating:
            self.begin_update()
        claims, broken = self.claims(*paths)
        checks = [claim_check for claim in claims for claim_check in claim.checks]
        not_checked = [judging.check_id(claim_check) for claim_check in checks if not self.runs(claim_check)]
        return self.report([*broken, *self.judge(list(filter(self.runs, checks)))], not_checked, claims)

    def report(
        self, results: Sequence[Result], not_checked: Sequence[str] = (), claims: Sequence[Claim] = ()
    ) -> Report:
        """Each of `claims` gets a finding, even with no result. By default they are the claims of the results."""
        ids = {result.id for result in results}
        judged = (claim_check.claim.written for claim_check in self.views if judging.check_id(claim_check) in ids)
        claims = list(dict.fromkeys(claims or judged))
        spent = self.runtime.generation.spent
        return Report(
            generated_samples=spent.samples,
            generated_tokens=spent.tokens,
            generation_seconds=round(spent.seconds, 3),
            texts_read=self.runtime.memo.computed[READING],
            checks=list(results),
            not_checked=list(not_checked),
            seed=self.options.seed,
            studies=study_outlines(claims),
            claims=[claim_outline(claim, self.runs) for claim in claims],
            versions={name: each.version for name in PACKAGES for each in metadata.distributions(name=name)}
            | provider_versions(),
        )

    def judge(self, checks: Sequence[ClaimCheck], *, advise: bool = True) -> list[Result]:
        """Judge checks together, so that their cells share batches."""
        return self._runner.judge(checks, advise=advise)

    def schedule(self, claim_check: ClaimCheck) -> Schedule:
        return self._runner.schedule(claim_check)

    def plan(self, checks: Sequence[ClaimCheck]) -> tuple[list[planning.Planned], planning.Cost]:
        """What each check would cost and could detect, and the cost of all."""
        return planning.plan(self._runner, checks)

    def validate(self, checks: Sequence[ClaimCheck]) -> None:
        """Refuse the unfair comparisons that local files show."""
        verify_comparisons(self.store, checks)

    def needs(self, claim_check: ClaimCheck) -> list[Need]:
        """What a check that has been judged read at its last look."""
        return self.views[claim_check][-1].needs()

    def begin_update(self) -> None:
        """Measure all that is judged from now on, for `update_locks`."""
        self._runner.begin_update()

    def update_locks(self) -> list[Path]:
        """Write fresh tallies of all checks judged so far into their studies' locks, and return those."""
        return self._runner.update_locks()

    def page_data(self, ids: Mapping[ClaimCheck, str] | None = None) -> PageData:
        """Charts and samples of judged checks (by default all), each with the id that its result has."""
        return build_page_data(
            self.views, {each: judging.check_id(each) for each in self.views} if ids is None else ids
        )

    # Samples, with no verdict

    def sweep(self, study: Where, *, metrics: MetricChoice = None, **keys: Any) -> SweepResult:
        """Run a sweep under the settings of the `study` folder. `keys` are those of a sweep in a claim file.

        `metrics` are names, or True for all of the study's. By default it measures those that need only the text,
        or with `generate=False` those that the model's pass gives.
        """
        self.refresh()
        keys, prompts = inline_sweep(keys, self.study(study).prompts)
        sweep = self.define_sweep(study, keys, prompts=prompts)
        return sweep_result(self.store, sweep, metrics)

    def define_sweep(self, study: Where, keys: dict[str, Any], **settings: Any) -> Sweep:
        """A sweep that has not been run. `settings` are keys of an octopus.yaml, over the study's."""
        return self.loader.sweep(absolute(study), keys, **settings)

    def prompts(self, prompts: PromptSet) -> tuple[Prompt, ...]:
        """The prompts of one of a study's sets. A published one is fetched."""
        return self.store.inputs.prompts(prompts)

    def space_of(self, prompts: PromptSet) -> PromptSpace:
        """For a large template, that is more than its sweeps run."""
        return self.store.inputs.fetched(prompts).space

    def prompts_of(self, sweep: Sweep) -> dict[str, Prompt]:
        """All that a sweep runs, by their ids."""
        return self.store.prompts(sweep)

    def is_recorded(self, sweep: Sweep) -> bool:
        """Whether its samples come from a recording, in this session's evidence mode."""
        return self.store.is_recorded(sweep)

    def guiding_store(self) -> Store:
        """Evidence for the trials of a search, which give no verdict."""
        return Store(self.runtime, only_guides=True)

    def samples(self, sweep: Sweep, points: Iterable[Point] | None = None, size: int | None = None) -> SamplesByCell:
        """The first `size` samples of some cells, or else the whole sweep. What the cache lacks is generated."""
        return self.store.samples(sweep, points, size)

    def tokens(self, sweep: Sweep, prompts: Sequence[str]) -> dict[str, list[str]]:
        """What the model is given for each of these prompt ids, token by token, with BOS and any template."""
        return self.store.source(sweep).pieces(prompts)

    def origin(self, sweep: Sweep) -> Origin:
        """How a sweep's samples are made: its layers, its norms, and the features that it drew."""
        return self.store.source(sweep).origin

    def values(self, sweep: Sweep, metric: str, samples: Sequence[Sample] | None = None) -> list[float]:
        """The metric's value for each of some samples of the sweep, or else for all."""
        return self.store.values(sweep, metric, samples)

    def attributions(self, sweep: Sweep, *, against_foils: bool) -> Attributions:
        """For a sweep that reads and replaces all of a kind: each part's effect on the answer, by the gradient."""
        return attributions(self.store, sweep, against_foils=against_foils)

    def reasons(self, sweep: Sweep, metric: str, samples: Sequence[Sample]) -> list[str | None]:
        """Why the metric's detector flags each sample as broken, where it does."""
        return reasons(self.store.meter(sweep, samples), metric)

    def is_measurable(self, sweep: Sweep, metric: str) -> bool:
        """Whether the sweep and its prompts can give the metric."""
        return self.store.is_measurable(sweep, metric)

    def marked(self, sweep: Sweep, metric: str, samples: Sequence[Sample]) -> list[str]:
        """Each sample's text, with the tokens on which the metric's features fire marked as `«ocean|60.2»`."""
        found = firings_of(self.store.meter(sweep, samples), metric)
        return [marked(sample.text, firings) for sample, firings in zip(samples, found, strict=True)]

    def export(self, claim: Claim, sweep: Sweep, path: Where, metrics: MetricChoice = None) -> SweepResult:
        """Write a claim's sweep as a recording, with the values of `metrics` as in `sweep`."""
        return write_recording(self.store, claim, sweep, absolute(path), metrics)

    def features(self, study: Where) -> SaeFeatures:
        """The features of the study's SAE."""
        return SaeFeatures(self.study(study).setup, self.runtime)

    def noun_counts(self, samples: Sequence[Sample]) -> Counter[str]:
        """In how many of the samples each noun lemma occurs."""
        found = nouns([sample.text for sample in samples], self.store.services)
        return Counter(lemma for lemmas in found for lemma in lemmas)

    def ask(self, judge: judges.JudgeSpec, questions: Sequence[str]) -> list[str]:
        """A judge's reply to each question, even where it was cut off."""
        return judges.ask(judge, questions, self.runtime)
