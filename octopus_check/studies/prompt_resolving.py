"""From prompt sets as they are written to the prompts that sweeps run."""

from collections.abc import Mapping
from functools import partial

from octopus_check.common.digests import digest
from octopus_check.common.errors import ClaimError
from octopus_check.datatypes.samples import Prompt
from octopus_check.parsing.closed import Invalid, located
from octopus_check.parsing.references import PublishedFile
from octopus_check.parsing.yaml_file import YamlFile
from octopus_check.studies.claims import named_sets
from octopus_check.studies.prompt_files import read_prompts
from octopus_check.studies.prompts import BuiltInSet, PromptFile, RewordedSet, TemplateSet, WrittenSet
from octopus_check.studies.resolved_sweeps import Prompts
from octopus_check.studies.spaces import PromptSpace, space_of


class DerivedFile(PublishedFile):
    """A published set, cut short or reworded. Its `sha256` names it in fingerprints and locks; `source` is fetched."""

    source: PublishedFile
    rewordings: tuple[str, ...]
    first: int  # 0 for all

    @classmethod
    def of(cls, file: PublishedFile, rewordings: tuple[str, ...] = (), first: int = 0) -> "DerivedFile":
        if isinstance(file, DerivedFile):
            return cls.of(file.source, (*file.rewordings, *rewordings), file.first)
        names = tuple(sorted(set(rewordings)))
        sha256 = file.sha256[:32] + digest(file.sha256, names, *filter(None, [first]))
        return cls(url=file.url, sha256=sha256, source=file, rewordings=names, first=first)

    def derived(self, prompts: tuple[Prompt, ...]) -> tuple[Prompt, ...]:
        return PromptSpace(_start(prompts, self.first or None, self.name), self.rewordings).drawn(0)


def _start(prompts: tuple[Prompt, ...], first: int | None, name: str) -> tuple[Prompt, ...]:
    if first and first > len(prompts):
        raise ClaimError(f"`first` is {first}, but {name} has only {len(prompts)} prompts")
    return prompts[:first]


def resolved_sets(
    file: YamlFile, written: Mapping[str, WrittenSet], inherited: Mapping[str, Prompts], seed: int
) -> dict[str, Prompts]:
    """A file's sets, over those of its study."""
    sets = dict(inherited)
    for name, each in written.items():
        sets[name] = located(file, ("prompts", name), partial(_resolved, each, sets, seed))
    return sets


def _resolved(written: WrittenSet, known: Mapping[str, Prompts], seed: int) -> Prompts:
    if isinstance(written, tuple):
        return written
    try:
        if isinstance(written, TemplateSet):
            return PromptSpace(written.resolved(), written.rewordings, written.sample).drawn(seed)
        return _reworded(_plain(written, known), written.rewordings, seed)
    except ClaimError as error:
        raise Invalid(str(error), *written.given("file")) from error


def _plain(written: PromptFile | BuiltInSet | RewordedSet, known: Mapping[str, Prompts]) -> Prompts:
    if isinstance(written, BuiltInSet):
        return written.prompts
    if isinstance(written, PromptFile):
        return _of_file(written)
    if isinstance(written.set, tuple):
        return written.set
    try:
        return named_sets([written.set], known)[written.set]
    except Invalid as error:
        raise Invalid(str(error), "set") from error


def _of_file(written: PromptFile) -> Prompts:
    if isinstance(written.file, PublishedFile):
        return DerivedFile.of(written.file, first=written.first) if written.first else written.file
    return _start(read_prompts(written.file.path), written.first, written.file.name)


def _reworded(prompts: Prompts, rewordings: tuple[str, ...], seed: int) -> Prompts:
    if not rewordings:
        return prompts
    if isinstance(prompts, PublishedFile):
        return DerivedFile.of(prompts, rewordings)
    assert isinstance(prompts, tuple)  # a recording's own units are never a named set
    return space_of(prompts).with_rewordings(rewordings).drawn(seed)
