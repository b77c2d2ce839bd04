"""A sweep that reads: each cell is one prompt's text, to be measured under the cell's intervention."""

from collections.abc import Mapping
from functools import cached_property

from octopus_check.backend.cells import require_context
from octopus_check.backend.runtime import Runtime
from octopus_check.common.errors import ClaimError
from octopus_check.datatypes.models import Tokens
from octopus_check.datatypes.samples import Point, Prompt, Sample
from octopus_check.datatypes.texts import EncodedText
from octopus_check.evidence.inputs import Inputs
from octopus_check.evidence.live import ModelSweep
from octopus_check.evidence.origin import Origin
from octopus_check.studies.resolved_sweeps import Sweep


class ReadSweep(ModelSweep):
    def __init__(self, sweep: Sweep, prompts: Mapping[str, Prompt], runtime: Runtime, inputs: Inputs) -> None:
        super().__init__(sweep, prompts, runtime, inputs)
        encoded = self.texts.encoded(list(prompts.values()))
        self._texts = dict(zip(prompts, encoded, strict=True))
        for key, prompt in prompts.items():
            self._require_room(prompt, self._texts[key])
            self._require_distinct_foils(prompt, self._texts[key])

    def _require_room(self, prompt: Prompt, text: EncodedText) -> None:
        length, context = text.prompt_length + max(map(len, (text.answer, *text.foils))), self._context
        if length > context:
            raise ClaimError(
                f"the text {prompt.text[:60]!r} of sweep {self.sweep.name!r} has {length} tokens, which exceeds the "
                f"context length of {self.model.name}, {context} tokens; shorten it or split it"
            )

    @cached_property
    def _context(self) -> int:
        return self.runtime.backend.facts(self.model).context

    def _require_distinct_foils(self, prompt: Prompt, text: EncodedText) -> None:
        if text.answer in text.foils:
            foil = prompt.foils[text.foils.index(text.answer)]
            raise ClaimError(
                f"the foil {foil!r} of {prompt.text[:80]!r} has the same tokens as the answer {prompt.answer!r} in "
                f"model {self.model.name}, so the answer could never lead"
            )

    def tokens(self, prompt: str) -> Tokens:
        return self._texts[prompt].tokens

    def key(self, point: Point) -> object:
        text, edits = self._texts[point.prompt], self.edits.at(point.coefficient, point.direction)
        read = text.tokens, text.prompt_length, text.own, text.foils, frozenset(edit.key for edit in edits)
        return self.model.weights, self.model.dtype, read, self.edits.feature(point.direction), point.prompt

    def samples(self, point: Point, size: int | None) -> list[Sample]:
        prompt, text = self.prompts[point.prompt], self._texts[point.prompt]
        edits, later = self.edits.at(point.coefficient, point.direction), max(map(len, (text.answer, *text.foils)))
        require_context(self.runtime.backend, edits, prompt, text.prompt_length, later, "Shorten the answer")
        sample = Sample(
            prompt.text,
            text.text,
            where="a text that is read",
            model=self.model,
            asked=prompt,
            feature=self.edits.feature(point.direction),
            encoded=text,
            edits=edits,
        )
        return [sample]

    @cached_property
    def origin(self) -> Origin:
        joined = sum(_continues_a_word(self.prompts[key], text) for key, text in self._texts.items())
        first_words = sum(text.starts_with_own_word for text in self._texts.values())
        return self._origin(generates=False, stop=(), joined_answers=joined, first_words=first_words)


def _continues_a_word(prompt: Prompt, text: EncodedText) -> bool:
    """It may be meant, but more often a spreadsheet has dropped the answer's space. Cased scripts use spaces."""
    if not prompt.answer:
        return False
    boundary = len(text.text) - len(prompt.answer)
    last, first = text.text[boundary - 1 : boundary], prompt.answer[0]
    return all(letter.lower() != letter.upper() for letter in (last, first))
