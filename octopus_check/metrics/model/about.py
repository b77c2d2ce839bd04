"""The metric `about`: how well a text fits a description in plain words. Its values are model-labelled."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import model_validator

from octopus_check.backend import embeddings
from octopus_check.backend.judges import JudgeSpec
from octopus_check.backend.services import MetricServices
from octopus_check.core.data.revisions import REVISIONS
from octopus_check.core.data.samples import Sample
from octopus_check.core.errors import ClaimError
from octopus_check.core.parsing.closed import Invalid
from octopus_check.core.parsing.settings import ModelSpec
from octopus_check.core.parsing.values import Text
from octopus_check.metrics.base import Meter, Metric
from octopus_check.metrics.detectors.fluency import why_degenerate
from octopus_check.metrics.model import similarity
from octopus_check.metrics.model.judge import value_of_reply

TOP_SCORE = 10  # of a judge


class About(Metric):
    """How well the text fits a description, from 0 to 1. Results are model-labelled."""

    key = "about"
    batched = True
    about: Text
    """A subject or an explanation, such as `cooking and recipes`."""
    reader: JudgeSpec | None = None
    """A judge to score each text. Unset, a small pinned model of English, all-mpnet-base-v2, reads it locally."""

    @model_validator(mode="after")
    def _can_be_read(self) -> Self:
        if cause := self.why_unusable(self.about):
            raise Invalid(cause, "about")
        return self

    @property
    def is_rate(self) -> bool:
        return False

    @property
    def bounds(self) -> tuple[float, float]:
        return 0.0, 1.0

    @property
    def reader_name(self) -> str:
        return self.reader.model.id.name if self.reader else embeddings.MODEL

    def identity(self) -> object:
        if self.reader is None:
            return super().identity(), embeddings.MODEL, embeddings.COMMIT
        return (super().identity(), REVISIONS["judges"]) if self.reader.endpoint else super().identity()

    def models(self) -> Sequence[ModelSpec]:
        """The default reader has no version to record, since its commit is part of the identity."""
        return [self.reader.model] if self.reader and not self.reader.endpoint else []

    def is_opaque(self) -> bool:
        return bool(self.reader and self.reader.endpoint)

    def note(self) -> str:
        limit = "" if self.reader else ", which can take a near subject for the same one"
        return f"what a text is about is model-labelled, by {self.reader_name}{limit}"

    def why_unreadable(self, text: str) -> str | None:
        """Why `scores` would refuse this text. It needs no model."""
        return None if self.reader else self._refusal(text, similarity.why_unreadable(text))

    def why_unusable(self, explanation: str) -> str | None:
        """The same for an explanation."""
        if not similarity.WORD.search(similarity.plain(explanation)):
            return f"{explanation!r} has no words to say what a text is about"
        return None if self.reader else self._refusal(explanation, similarity.why_unusable(explanation))

    def _refusal(self, text: str, cause: str | None) -> str | None:
        shown = text if len(text) <= 60 else f"{text[:60]}…"
        return cause and f"{self.reader_name} cannot read {shown!r}: {cause}. Set `reader` to a judge that can"

    def scores(
        self, explanations: Sequence[str], texts: Sequence[str], services: MetricServices
    ) -> NDArray[np.float64]:
        """[explanations, texts], by this metric's reader. A blank text is about nothing, and scores 0."""
        for cause in filter(None, (*map(self.why_unusable, explanations), *map(self.why_unreadable, texts))):
            raise ClaimError(cause)
        if self.reader is None:
            return similarity.scores(explanations, texts, services.embeddings)
        found = np.zeros((len(explanations), len(texts)))
        if (written := [column for column, text in enumerate(texts) if text.strip()]) and explanations:
            questions = [_question(each, texts[column]) for each in explanations for column in written]
            replies = services.ask_judge(self.reader, questions)
            values = [value_of_reply(reply, (0, TOP_SCORE), self.reader_name) for reply in replies]
            found[:, written] = np.reshape(values, (len(explanations), -1)) / TOP_SCORE
        return found

    def measure(self, samples: Sequence[Sample], meter: Meter) -> Sequence[float]:
        texts = ["" if self._is_wreckage(sample) else sample.text for sample in samples]
        for sample, cause in zip(samples, map(self.why_unreadable, texts), strict=True):
            if cause and sample.prompt:
                raise ClaimError(f"{cause}, or leave out the prompt {sample.prompt[:80]!r}")
        values: list[float] = self.scores([self.about], texts, meter.services)[0].tolist()
        return values

    def _is_wreckage(self, sample: Sample) -> bool:
        """Steering can end in a loop in any script. The guard discounts that as it does an empty completion."""
        return not sample.encoded and bool(self.why_unreadable(sample.text) and why_degenerate(sample.text.strip()))


def _question(explanation: str, text: str) -> str:
    question = (
        f"Here is a text. It may start or end in the middle of a sentence.\n\n<text>\n{text}\n</text>\n\n"
        f"Here is a description of a subject, or of some kind of word or phrase.\n\n"
        f"<description>\n{explanation}\n</description>\n\n"
        f"How clearly is the text about that subject, or does it hold such a word or phrase? "
        f"Answer with one number from 0 (not at all) to {TOP_SCORE} (beyond doubt)."
    )
    return question.encode(errors="replace").decode()  # a lone surrogate, which JSON can hold, has no encoding
