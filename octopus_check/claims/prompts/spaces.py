"""A prompt set after loading, and its space: a product of named dimensions, whose prompts are made on demand."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from octopus_check.claims.prompts.columns import Columns
from octopus_check.claims.prompts.rewordings import AS_WRITTEN, require_rewordable, reworded
from octopus_check.claims.prompts.templates import Template
from octopus_check.core import limits
from octopus_check.core.data.samples import Prompt
from octopus_check.core.digests import digest
from octopus_check.core.errors import ClaimError
from octopus_check.core.parsing.references import PublishedFile

Choices = tuple[int, ...]  # one for each dimension
PROMPT, REWORDING = "prompt", "rewording"  # the dimensions that are not slots
SAMPLE = 256  # fillings, unless the template says otherwise


class Dimension(NamedTuple):
    """Choice 0 is the simplest: the first that is listed, or no rewording."""

    name: str
    size: int


@dataclass(frozen=True, eq=False)
class ListedPrompts:
    """Stands where a template would, with one dimension."""

    prompts: tuple[Prompt, ...]
    repeats: int = 0  # the rows of their file that were left out

    @property
    def sizes(self) -> dict[str, int]:
        return {PROMPT: len(self.prompts)}

    def numbers(self, choices: Sequence[int]) -> dict[str, int]:
        return {PROMPT: choices[0]}

    def choices(self, numbers: Mapping[str, int]) -> Choices:
        return (numbers[PROMPT],)

    @cached_property
    def labels(self) -> dict[str, list[str]]:
        return {PROMPT: [prompt.text for prompt in self.prompts]}

    def prompt(self, choices: Sequence[int]) -> Prompt:
        return self.prompts[choices[0]]


@dataclass(frozen=True, eq=False)
class PromptSpace:
    """A template's slots, or the members of a list, times the rewordings, which are then the last dimension."""

    source: Template | ListedPrompts
    rewordings: tuple[str, ...] = ()
    sample: int = SAMPLE  # the most fillings that a sweep takes. A list is always taken whole

    @property
    def template(self) -> Template | None:
        return self.source if isinstance(self.source, Template) else None

    @cached_property
    def dimensions(self) -> tuple[Dimension, ...]:
        own = [Dimension(name, size) for name, size in self.source.sizes.items()]
        if self.rewordings:
            own.append(Dimension(REWORDING, 1 + len(self.rewordings)))
        return tuple(own)

    @property
    def size(self) -> int:
        """The number of choices. Two may give one prompt, as where a rewording changes nothing."""
        return math.prod(dimension.size for dimension in self.dimensions)

    @cached_property
    def as_written(self) -> "PromptSpace":
        return replace(self, rewordings=())

    @property
    def is_sampled(self) -> bool:
        """Whether a sweep takes only some of it."""
        return self.template is not None and self.as_written.size > self.sample

    def with_rewordings(self, rewordings: Iterable[str]) -> "PromptSpace":
        return replace(self, rewordings=tuple(dict.fromkeys((*self.rewordings, *rewordings))))

    def all_choices(self) -> Iterator[Choices]:
        return itertools.product(*(range(dimension.size) for dimension in self.dimensions))

    def prompt(self, choices: Sequence[int]) -> Prompt:
        own, rewording = self._split(choices)
        prompt = self.source.prompt(own)
        return reworded(prompt, rewording) if rewording else prompt

    def labels(self, choices: Sequence[int]) -> dict[str, str]:
        """Each dimension's choice in words."""
        own, rewording = self._split(choices)
        labels = {name: self.source.labels[name][number] for name, number in self.source.numbers(own).items()}
        return labels | {REWORDING: rewording or AS_WRITTEN} if self.rewordings else labels

    def _split(self, choices: Sequence[int]) -> tuple[Sequence[int], str | None]:
        if not self.rewordings:
            return choices, None
        return choices[:-1], (None, *self.rewordings)[choices[-1]]

    def sampled(self, count: int, seed: int) -> list[Choices]:
        """Different choices, drawn uniformly. `count` must not exceed the size."""
        return _sampled(self.dimensions, count, seed)

    def drawn(self, seed: int) -> "PromptSet":
        """What a sweep runs: all of a small space or a uniform sample of a large one, each with its rewordings."""
        if seed not in self._drawn:
            self._drawn[seed] = self._draw(seed)
        return self._drawn[seed]

    @cached_property
    def _drawn(self) -> dict[int, "PromptSet"]:
        return {}

    def _draw(self, seed: int) -> "PromptSet":
        self._verify_size()
        written = self.as_written
        chosen = written.sampled(self.sample, seed) if self.is_sampled else written.all_choices()
        originals = [written.prompt(choices) for choices in chosen]
        require_rewordable(originals, self.rewordings)
        others = [reworded(prompt, rewording) for prompt in originals for rewording in self.rewordings]
        return PromptSet(_distinct(originals, others), self, seed)

    def _verify_size(self) -> None:
        """Before any prompt is made, which for so many would be slow."""
        originals, wordings = self.sample if self.is_sampled else self.as_written.size, 1 + len(self.rewordings)
        if originals * wordings > limits.SWEEP_CELLS:
            fewer = "Lower `sample`" if self.template else "Take fewer prompts"
            raise ClaimError(
                f"{originals:,} prompts in {wordings} wordings are over the limit of {limits.SWEEP_CELLS:,} cells a "
                f"sweep. {fewer}, or use fewer `rewordings`"
            )


@dataclass(frozen=True)
class PublishedPrompts:
    """A file of prompts on the web, perhaps cut short, reworded or read by other columns."""

    file: PublishedFile
    first: int | None = None
    rewordings: tuple[str, ...] = ()
    columns: Columns | None = None

    @property
    def is_derived(self) -> bool:
        return bool(self.first or self.rewordings or self.columns)

    @cached_property
    def sha256(self) -> str:
        """Names it in fingerprints and locks."""
        pin, more = self.file.sha256, filter(None, [self.first, self.columns and self.columns.identity])
        return pin[:32] + digest(pin, self.rewordings, *more) if self.is_derived else pin

    def taken_from(self, prompts: tuple[Prompt, ...]) -> "PromptSet":
        """`prompts` are all that the file has."""
        listed = PromptSet.of_rows(prompts, self.first, self.file.name)
        return listed.space.with_rewordings(self.rewordings).drawn(0) if self.is_derived else listed


@dataclass(frozen=True)
class PromptSet:
    """The prompts that a sweep runs, and the space that they were drawn from.

    Judging from the lock needs no texts. So a set that is published, or is a recording's own, lists no prompts and has
    an empty space: `Inputs.fetched` gives it with both.
    """

    listed: tuple[Prompt, ...] = ()
    space: PromptSpace = field(default=PromptSpace(ListedPrompts(())), compare=False)
    seed: int | None = field(default=None, compare=False)  # with which it was drawn, unless it is a plain list
    published: PublishedPrompts | None = None

    @classmethod
    def of(cls, prompts: Iterable[Prompt]) -> "PromptSet":
        listed = tuple(prompts)
        return cls(listed, PromptSpace(ListedPrompts(listed)))

    @classmethod
    def of_rows(cls, rows: Sequence[Prompt], first: int | None, name: str) -> "PromptSet":
        """Those of the file with this name, each once. `first` counts what is left."""
        prompts = _distinct((), rows)
        if first and first > len(prompts):
            raise ClaimError(f"`first` is {first}, but {name} has only {len(prompts)} prompts")
        return cls(prompts[:first], PromptSpace(ListedPrompts(prompts[:first], len(rows) - len(prompts))))

    @property
    def repeats(self) -> int:
        """How many rows of its whole file were left out, since an earlier one has their prompt."""
        return self.space.source.repeats if isinstance(self.space.source, ListedPrompts) else 0

    @property
    def is_listed(self) -> bool:
        return not self.published

    @property
    def rewordings(self) -> tuple[str, ...]:
        return (self.published or self.space).rewordings

    @cached_property
    def is_whole_template(self) -> bool:
        """Whether it is all that a template stands for, which is more than one prompt."""
        template = self.space.template
        if template is None or not template.has_own_words or self.space.is_sampled:
            return False
        return len(self.space.as_written.drawn(0).listed) > 1

    def at_seed(self, seed: int) -> "PromptSet":
        return self.space.drawn(seed) if self.space.is_sampled and seed != self.seed else self

    def reworded(self, rewordings: tuple[str, ...], seed: int) -> "PromptSet":
        if not rewordings:
            return self
        if self.published:
            names = tuple(sorted({*self.rewordings, *rewordings}))
            return PromptSet(published=replace(self.published, rewordings=names))
        return self.space.with_rewordings(rewordings).drawn(seed)


def _sampled(dimensions: Sequence[Dimension], count: int, seed: int) -> list[Choices]:
    """Drawn by hashing, which no library's version changes. A larger sample starts with the smaller."""
    chosen: dict[Choices, None] = {}
    draws = itertools.count()
    while len(chosen) < count:
        draw = next(draws)
        chosen[tuple(int(digest(seed, draw, name), 16) % size for name, size in dimensions)] = None
    return list(chosen)


def _distinct(originals: Sequence[Prompt], others: Sequence[Prompt]) -> tuple[Prompt, ...]:
    by_id: dict[str, Prompt] = {}
    for prompt in originals:
        first = by_id.setdefault(prompt.id, prompt)
        if (first.answers, first.foils) != (prompt.answers, prompt.foils):
            raise ClaimError(f"two fillings give {prompt.text[:80]!r}, with different answers or foils")
        if first.source != prompt.source:
            raise ClaimError(f"two fillings give {prompt.text[:80]!r}, with different sources")
    for prompt in others:
        by_id.setdefault(prompt.id, prompt)
    return tuple(by_id.values())
