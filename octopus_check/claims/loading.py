"""Reads studies and claims, and checks all that can be checked without evidence. It runs no code from them."""

import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from octopus_check.checks.base import Check, require_rate
from octopus_check.checks.fairness import fair_differences
from octopus_check.checks.for_all import ForAll
from octopus_check.checks.populations import verify_population
from octopus_check.checks.selections import Selection
from octopus_check.checks.thresholds import verify_thresholds
from octopus_check.claims.claim import Claim, ClaimCheck, members, named_sets
from octopus_check.claims.documents import ClaimFile, Description, StudyFile
from octopus_check.claims.guarding import with_reading_guarded, with_thinking_guarded, without_self_guarding
from octopus_check.claims.measurable import verify_measurable, verify_unbiased
from octopus_check.claims.prompts.spaces import PromptSet
from octopus_check.claims.prompts.written import resolved_sets
from octopus_check.claims.sweeps.resolving import SweepResolver
from octopus_check.claims.sweeps.spec import SweepSpec
from octopus_check.claims.sweeps.sweep import Sweep
from octopus_check.claims.variation import Variation
from octopus_check.claims.varying import CheckVariants, VariantClaims, require_claim_axes_used, with_first_options
from octopus_check.core import limits
from octopus_check.core.errors import ClaimError, unexpected
from octopus_check.core.files import read_text, shown
from octopus_check.core.options import Options
from octopus_check.core.parsing import yaml_file
from octopus_check.core.parsing.closed import Invalid, located
from octopus_check.core.parsing.references import FileContext, Publication, PublishedFile
from octopus_check.core.parsing.settings import Setup
from octopus_check.core.parsing.yaml_file import YamlFile
from octopus_check.core.study_files import STUDY_FILE, claim_files, study_files
from octopus_check.metrics.base import Metric, MetricRegistry

DocumentT = TypeVar("DocumentT", bound=StudyFile)
# Markers that pytest acts on would let a study's tags skip a check or excuse its failure.
RESERVED_TAGS = {"skip", "skipif", "xfail", "parametrize", "usefixtures", "filterwarnings", "timeout", "flaky"}


def verify_search_size(claim: Claim, check: Check) -> None:
    if not isinstance(check, ForAll):
        return
    sweep, sets = claim.sweep_of(check.selection), claim.sets_of(check.selection).values()
    prompts = sum(_searched(check, each, exact=not sweep.generates) for each in sets)
    if excess := sweep.excess(prompts, len(claim.pick(check.selection).coefficients)):
        raise Invalid(
            f"its search would run {excess}. Raise `failing_below`, lower `search`, or make the sweep smaller"
        )


def _searched(check: ForAll, prompts: PromptSet, exact: bool) -> int:
    space = prompts.space
    if not space.is_sampled:
        return len(prompts.listed)
    wordings = 1 + len(space.rewordings)
    draws = check.draws(space.as_written.size, wordings, space.sample, 1 - check.confidence, exact)
    return space.size if draws is None else draws * wordings + check.search


@dataclass(frozen=True)
class Study:
    """The settings in force in a folder."""

    setup: Setup = field(default_factory=Setup)
    prompts: dict[str, PromptSet] = field(default_factory=dict)
    metrics: dict[str, Metric] = field(default_factory=dict)
    published: dict[str, PublishedFile] = field(default_factory=dict)
    tags: tuple[str, ...] = ()
    family: Path | None = None
    description: Description = field(default_factory=Description)

    def read(self, file: YamlFile, kind: type[DocumentT]) -> tuple[DocumentT, "Study"]:
        """Validate a file, and apply its settings over these."""
        data = {} if file.data is None else file.data
        published = self.published
        if isinstance(data, dict) and data.get("published"):
            published = (
                published | located(file, (), lambda: Publication.under("published", data["published"], None)).pinned()
            )
        document = located(
            file, (), lambda: kind.model_validate(data, context=FileContext(file.path.parent, published))
        )
        setup, tags = self.setup.overridden(document), (*self.tags, *document.tags)
        prompts = resolved_sets(file, document.prompts, self.prompts, setup.seed)
        metrics = self.metrics | document.metrics
        registry = MetricRegistry(metrics)
        for name in document.metrics:
            located(file, ("metrics", name), partial(registry.fingerprint, name))
        located(file, (), partial(_verify_tags, document.tags))
        family = self.family
        if document.given("correction"):
            family = None if document.correction == "none" else file.path if kind is ClaimFile else file.path.parent
        description = located(file, (), partial(self._described, document))
        return document, Study(setup, prompts, metrics, published, tags, family, description)

    def _described(self, document: StudyFile) -> Description:
        if not isinstance(document, ClaimFile):
            return self.description.overridden(document.title, document.source, document.meanings)
        if document.title:
            raise Invalid("a title belongs in octopus.yaml; a claim has its sentence, `claim`", "title")
        return self.description.overridden(None, None, document.meanings)


def _verify_tags(tags: tuple[str, ...]) -> None:
    if reserved := RESERVED_TAGS.intersection(tags):
        raise Invalid(f"{min(reserved)!r} has a meaning of its own to pytest; choose another tag", "tags")


def _read(path: Path) -> YamlFile:
    return yaml_file.parse(path, read_text(path, limits.YAML_BYTES))


class Loader:
    """Reads each file once."""

    def __init__(self, options: Options | None = None) -> None:
        self._variation = Variation()
        if options and options.seed is not None:
            self._variation = Variation(rerun=options.seed, replaces_recordings=options.evidence == "live")
        self._studies: dict[Path, Study] = {}
        self._claims: dict[Path, Claim] = {}
        self._families: dict[Path, int] = {}

    def study(self, folder: Path) -> Study:
        if not (paths := study_files(folder)):
            raise ClaimError(f"{shown(folder)} is not in a study: there is no {STUDY_FILE} in or above it")
        study = Study()
        for path in paths:
            if path not in self._studies:
                self._studies[path] = study.read(_read(path), StudyFile)[1]
            study = self._studies[path]
        return study

    def claim(self, path: Path) -> Claim:
        if path not in self._claims:
            self._claims[path] = self.from_file(_read(path))
        return self._claims[path]

    def from_data(self, path: Path, document: dict[str, Any]) -> Claim:
        """A claim that is written in Python, as if it were the file at `path`."""
        return self.from_file(YamlFile(path, document))

    def sweep(self, folder: Path, keys: dict[str, Any], **settings: Any) -> Sweep:
        """A sweep that belongs to no claim. `settings` are keys of an octopus.yaml, over those of the folder."""
        file = YamlFile(folder / "<sweep>", settings)
        _, study = self.study(folder).read(file, StudyFile)
        parse = partial(SweepSpec.model_validate, context=FileContext(folder, study.published))
        specs = {name: located(file, (), partial(parse, own)) for name, own in _with_its_match(keys).items()}
        resolver = SweepResolver(specs, study.setup, study.prompts, MetricRegistry(study.metrics), self._variation)
        return located(file, (), partial(resolver.sweep, "sweep"))

    def from_file(self, file: YamlFile) -> Claim:
        document, study = self.study(file.path.parent).read(file, ClaimFile)
        own = {name: metric for check in document.checks for name, metric in check.own_metrics().items()}
        folder = study_files(file.path.parent)[-1].parent
        registry = MetricRegistry(study.metrics | own)
        axes = [*document.vary, *(axis for check in document.checks for axis in check.vary)]
        setup = with_first_options(study.setup, axes)
        stated = Claim(file, document, folder, setup, registry, study.prompts, study.tags, study.family)
        stated.description, stated.variation = study.description, self._variation
        claims = VariantClaims(stated)
        for written in _written_checks(claims.written):
            for claim_check in CheckVariants(written, claims.under).checks():
                _add_check(claim_check)
        located(file, (), partial(require_claim_axes_used, claims.written))
        return claims.written

    def claims(self, path: Path) -> Iterator[tuple[Path, Claim | ClaimError]]:
        """Each claim file at or below `path`, with its claim or with what is wrong with it."""
        for file in claim_files(path):
            try:
                outcome: Claim | ClaimError = self.claim(file)
            except ClaimError as error:
                outcome = error
            except KeyboardInterrupt:
                raise
            except BaseException as error:  # another package's check runs code of its own on loading
                outcome = ClaimError(f"{shown(file)}: {unexpected(error)}")
                outcome.__cause__ = error
            yield file, outcome

    def below(self, paths: Iterable[Path]) -> dict[Path, Claim | ClaimError]:
        """The same for several paths, each of which must hold some claim."""
        found: dict[Path, Claim | ClaimError] = {}
        for path in paths:
            if not (own := dict(self.claims(path))):
                cause = "holds no claims: they are YAML files in or below a folder with an octopus.yaml"
                raise ClaimError(f"{shown(path)} {cause if path.exists() else 'does not exist'}")
            found |= own
        return found

    def family_size(self, claim: Claim) -> int:
        """The number of checks that share the error rate, whichever of them a run selects."""
        claim = claim.written
        if claim.family is None or claim.family == claim.file.path:
            return len(claim.checks) if claim.family else 1
        if claim.family not in self._families:
            found = dict(self.claims(claim.family))
            if broken := [path for path, each in found.items() if isinstance(each, ClaimError)]:
                raise ClaimError(f"`correction` needs to count the study's checks, and {shown(broken[0])} is invalid")
            self._families[claim.family] = sum(len(each.checks) for each in found.values() if isinstance(each, Claim))
        return max(self._families[claim.family], len(claim.checks))


def _with_its_match(keys: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Outside a claim there is no sweep to name, so `match` may give that sweep's steering keys."""
    if not isinstance(keys.get("match"), dict):
        return {"sweep": keys}
    shared = {key: keys[key] for key in ("prompts", "samples", "generate", *Setup.model_fields) if key in keys}
    return {"matched": shared | keys["match"], "sweep": keys | {"match": "matched"}}


def _written_checks(claim: Claim) -> Iterator[ClaimCheck]:
    names: list[str] = []
    for index, check in enumerate(claim.document.checks):
        keys = ("checks", index, check.key)
        names.append(located(claim.file, keys, partial(_name, claim, check, names)))
        written = ClaimCheck(claim, check, names[-1], keys)
        _verify_names(written)
        guarded = without_self_guarding(check, claim.registry)
        located(claim.file, keys, partial(require_rate, claim, guarded.coherence, "coherence"))
        yield replace(written, check=guarded)


def _add_check(claim_check: ClaimCheck) -> None:
    claim = claim_check.claim
    try:
        _verify_check(claim_check)
    except ClaimError as error:
        if claim.variant_of is None:
            raise
        raise ClaimError(f"{error} (in the variant {claim.variation.suffix})") from error
    claim_check = replace(
        claim_check, check=with_reading_guarded(with_thinking_guarded(claim_check.check, claim.registry), claim)
    )
    for holder in {claim, claim.written}:
        holder.checks.append(claim_check)
    for selection in claim_check.check.selections().values():
        claim.sweep_of(selection).measured.extend(claim_check.check.metrics().values())


def _name(claim: Claim, check: Check, earlier: Iterable[str]) -> str:
    taken = set(earlier)
    if check.name is None:
        taken |= {other.name for other in claim.document.checks if other.name}
        names = (check.default_name + (f"-{count}" if count > 1 else "") for count in range(1, len(taken) + 2))
        return next(name for name in (re.sub(r"::+|[\[\]]", "_", name) for name in names) if name not in taken)
    name = " ".join(check.name.split())
    if "::" in name or "[" in name or not name.isprintable():
        raise Invalid("a name cannot hold `::`, `[` or control characters, which pytest ids reserve", "name")
    if name in taken:
        raise Invalid(f"another check of this claim is named {name!r}", "name")
    return name


def _verify_selection(claim: Claim, selection: Selection) -> None:
    claim.pick(selection)
    sweep, sets = claim.sweep_of(selection), claim.sets_of(selection)
    if all(prompts.is_listed for prompts in (*sets.values(), *sweep.prompts.values())):
        for name, prompts in sets.items():
            if not members({name: prompts}) <= members(sweep.prompts):
                raise Invalid(outside_the_sweep(name, sweep), "prompts")


def outside_the_sweep(name: str, sweep: Sweep) -> str:
    return f"sweep {sweep.name!r} does not run the prompts of {name!r}. Valid choices: {', '.join(sweep.prompts)}"


def _verify_names(claim_check: ClaimCheck) -> None:
    """What is the same in every variant."""
    claim, check = claim_check.claim, claim_check.check
    for role, selection in check.selections().items():
        located(claim.file, (*claim_check.keys, *filter(None, [role])), partial(_verify_selection, claim, selection))
        if selection.choose:
            keys = (*claim_check.keys, *filter(None, [role]), "choose")
            located(claim.file, keys, partial(_verify_selection, claim, selection.candidates))
    for key, metric in (check.metrics() | {"coherence": check.coherence}).items():
        located(claim.file, (*claim_check.keys, key), partial(claim.registry.fingerprint, metric))
    located(claim.file, claim_check.keys, partial(_verify_tags, check.tags))


def _verify_check(claim_check: ClaimCheck) -> None:
    claim, check = claim_check.claim, claim_check.check
    located(claim.file, claim_check.keys, partial(_verify_texts, claim, check))
    located(claim.file, claim_check.keys, partial(verify_population, check, claim))
    located(claim.file, claim_check.keys, partial(verify_measurable, claim, check))
    located(claim.file, claim_check.keys, partial(verify_unbiased, claim, check))
    located(claim.file, claim_check.keys, partial(check.verify, claim))
    located(claim.file, claim_check.keys, partial(fair_differences, check, claim, claim.stated))
    for _, metric in check.reads():
        located(claim.file, claim_check.keys, partial(verify_thresholds, check, claim.registry, metric))
    located(claim.file, claim_check.keys, partial(verify_search_size, claim, check))


def _verify_texts(claim: Claim, check: Check) -> None:
    """Those that it reads with no sweep, or has the SAE encode."""
    named_sets(check.prompt_sets, claim.prompt_sets)
    for (one, first), (other, second) in itertools.pairwise(check.selections().items() if check.encodes else ()):
        if claim.sweep_of(first).setup != claim.sweep_of(second).setup:
            raise Invalid(f"`{one}` and `{other}` must have the same model, SAE, prompt format and sampling", other)
