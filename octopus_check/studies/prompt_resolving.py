"""From prompt sets as they are written to the prompts that sweeps run."""

from collections.abc import Mapping
from functools import partial

from octopus_check.common.digests import digest
from octopus_check.common.errors import ClaimError
from octopus_check.datatypes.samples import Prompt
from octopus_check.parsing.closed import Invalid, located
from octopus_check.parsing.references import PublishedFile
from octopus_check.parsing.yaml_file import YamlFile
from octopus_check.studies.claims import Prompts, named_sets
from octopus_check.studies.prompts import BuiltInSet, PromptFile, RewordedSet, TemplateSet, WrittenSet, read_prompts
from octopus_check.studies.spaces import PromptSpace, space_of


class RewordedFile(PublishedFile):
    """A published set with rewordings. Its `sha256` names it in fingerprints and locks, and `source` is fetched."""

    source: PublishedFile
    rewordings: tuple[str, ...]

    @classmethod
    def of(cls, file: PublishedFile, rewordings: tuple[str, ...]) -> "RewordedFile":
        if isinstance(file, RewordedFile):
            return cls.of(file.source, (*file.rewordings, *rewordings))
        names = tuple(sorted(set(rewordings)))
        return cls(url=file.url, sha256=file.sha256[:32] + digest(file.sha256, names), source=file, rewordings=names)

    def reworded(self, prompts: tuple[Prompt, ...]) -> tuple[Prompt, ...]:
        return PromptSpace(prompts, self.rewordings).drawn(0)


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
        return written.file if isinstance(written.file, PublishedFile) else read_prompts(written.file.path)
    if isinstance(written.set, tuple):
        return written.set
    try:
        return named_sets([written.set], known)[written.set]
    except Invalid as error:
        raise Invalid(str(error), "set") from error


def _reworded(prompts: Prompts, rewordings: tuple[str, ...], seed: int) -> Prompts:
    if not rewordings:
        return prompts
    if isinstance(prompts, PublishedFile):
        return RewordedFile.of(prompts, rewordings)
    assert isinstance(prompts, tuple)  # a recording's own units are never a named set
    return space_of(prompts).with_rewordings(rewordings).drawn(seed)
