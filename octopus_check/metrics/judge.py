"""Metrics that ask a language model. Their results are model-labelled."""

import re
from collections.abc import Sequence
from typing import Self

from pydantic import model_validator

from octopus_check.errors import ClaimError
from octopus_check.lab.judges import JudgeSpec, ask, without_thinking
from octopus_check.metrics.base import Meter, Metric
from octopus_check.samples import Sample
from octopus_check.syntax.closed import Invalid
from octopus_check.syntax.values import Number, Text

LEAD = r"[\s*_\"'`#]*(?:(?:answer|score|rating)\s*:[\s*_\"'`]*)?"
# The answer must stand alone: "No doubt it does" and "3 or 4" are no answers.
ALONE = r"(?=[*_\"'`]*[ \t]*(?:$|[.,;:!](?!\d)|\n|\(|[-–—] ))"
YES_OR_NO = re.compile(rf"{LEAD}(yes|no){ALONE}", re.IGNORECASE)
SCORE = re.compile(rf"{LEAD}(-?\d+(?:\.\d+)?)(?:\s*(?:/|out of)\s*(\d+))?{ALONE}", re.IGNORECASE)


class Judge(Metric, JudgeSpec):
    """A model answers a yes/no question about each completion, or scores it. Results are model-labelled."""

    key = "judge"
    batched = True
    judge: Text
    """The question."""
    score: tuple[Number, Number] | None = None
    """The lowest and highest score, to ask for a number and not yes or no."""

    @model_validator(mode="after")
    def _ordered_scale(self) -> Self:
        if self.score and self.score[0] >= self.score[1]:
            raise Invalid("give the lowest score first", "score")
        return self

    @property
    def is_rate(self) -> bool:
        return self.score is None

    def note(self) -> str:
        return f"These results are model-labelled, by {self.model.id.name}."

    def question(self, sample: Sample) -> str:
        form = "one number from {:g} to {:g}".format(*self.score) if self.score else "one word, Yes or No"
        return (
            f"Here is a reply that was written to the request {sample.prompt!r}.\n\n"
            f"<reply>\n{sample.text}\n</reply>\n\n"
            f"Question about the reply: {self.judge}\nAnswer with {form}."
        )

    def parse(self, reply: str) -> float:
        answer = without_thinking(reply)
        if self.score is None:
            if found := YES_OR_NO.match(answer):
                return found[1].lower() == "yes"
        elif found := SCORE.match(answer):
            low, high = self.score
            if low <= float(found[1]) <= high and float(found[2] or high) == high:
                return float(found[1])
        expected = "a score from {:g} to {:g}".format(*self.score) if self.score else "yes or no"
        raise ClaimError(f"the judge {self.model.id.name} replied {reply[:200]!r}, which is not {expected}")

    def measure(self, samples: Sequence[Sample], meter: Meter) -> Sequence[float]:
        return [self.parse(reply) for reply in ask(self, [self.question(sample) for sample in samples], meter.lab)]
