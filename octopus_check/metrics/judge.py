"""Metrics that ask a language model. Their results are model-labelled."""

from collections.abc import Sequence
from typing import Self

from pydantic import model_validator

from octopus_check.backend.judges import JudgeSpec, without_thinking
from octopus_check.common.errors import ClaimError
from octopus_check.datatypes.revisions import REVISIONS
from octopus_check.datatypes.samples import Sample
from octopus_check.metrics.base import Meter, Metric
from octopus_check.metrics.judge_replies import Unreadable, read_score, read_yes_or_no
from octopus_check.parsing.closed import Invalid
from octopus_check.parsing.settings import ModelSpec
from octopus_check.parsing.values import Number, Text


class Judge(Metric, JudgeSpec):
    """A model answers a yes/no question about each completion, or scores it. Results are model-labelled."""

    key = "judge"
    revision = 2
    batched = True
    judge: Text
    """The question."""
    score: tuple[Number, Number] | None = None
    """The lowest and highest score. With it, the judge gives a number in place of yes or no."""

    @model_validator(mode="after")
    def _ordered_scale(self) -> Self:
        if self.score and self.score[0] >= self.score[1]:
            raise Invalid("give the lowest score first", "score")
        return self

    @property
    def is_rate(self) -> bool:
        return self.score is None

    @property
    def bounds(self) -> tuple[float, float] | None:
        return self.score

    def identity(self) -> object:
        return (super().identity(), REVISIONS["judges"]) if self.endpoint else super().identity()

    def models(self) -> Sequence[ModelSpec]:
        return [] if self.endpoint else [self.model]

    def is_opaque(self) -> bool:
        return self.endpoint is not None

    def note(self) -> str:
        return f"these results are model-labelled, by {self.model.id.name}"

    def question(self, sample: Sample) -> str:
        form = "one number from {:g} to {:g}".format(*self.score) if self.score else "one word, Yes or No"
        return (
            f"Here is a reply that was written to the request {sample.prompt!r}.\n\n"
            f"<reply>\n{sample.text}\n</reply>\n\n"
            f"Question about the reply: {self.judge}\nAnswer with {form}."
        )

    def parse(self, reply: str) -> float:
        answer = without_thinking(reply)
        try:
            return read_score(answer, *self.score) if self.score else read_yes_or_no(answer)
        except Unreadable as cause:
            expected = "a score from {:g} to {:g}".format(*self.score) if self.score else "yes or no"
            shown = answer if len(answer) <= 300 else f"{answer[:150]}…{answer[-150:]}"
            message = f"the judge {self.model.id.name} replied {shown!r}, which is not {expected}: {cause}"
            raise ClaimError(message) from None

    def measure(self, samples: Sequence[Sample], meter: Meter) -> Sequence[float]:
        questions = [self.question(sample) for sample in samples]
        return [self.parse(reply) for reply in meter.services.ask_judge(self, questions)]
