"""The guard's default detector for sweeps that read, which write no text to find broken."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from octopus_check.backend.queries import Query
from octopus_check.backend.readings import Values
from octopus_check.backend.services import MetricServices
from octopus_check.core.data.models import ModelSource
from octopus_check.core.data.passages import Passage
from octopus_check.core.data.requests import Edit
from octopus_check.core.data.samples import Sample
from octopus_check.metrics.model.exact import Exact

LIMIT = 2.0  # nats a token. benchmarks/metrics/damage.py measures what such steering does to text
NAME = f"a KL above {LIMIT:g} on a fixed passage"
# It is not one of a study's prompts, on which a large divergence may be the very effect that is claimed.
PASSAGE = (
    "When the meeting was over, most of the people went home, but a few of them stayed to talk about what they had "
    "heard and to decide what they should do the next day."
)
HALF = 16  # tokens. The first half is steered as a prompt, and the second as a completion


class Damage(Exact):
    """Whether the intervention wrecks the predictions of ordinary text. It costs one short text for each condition."""

    measures_damage = True

    @property
    def is_rate(self) -> bool:
        return True

    @property
    def column(self) -> str:
        """In an export, so that its recording is guarded as the sweep was."""
        return "model_is_wrecked"

    def queries(self, samples: Sequence[Sample], services: MetricServices) -> list[list[Query]]:
        @cache
        def under(model: ModelSource, edits: tuple[Edit, ...]) -> list[Query]:
            tokens = services.plain_tokens(model, PASSAGE)[: 2 * HALF][: services.context_size(edits)]
            spread = tuple(replace(edit, tokens=None) for edit in edits)  # a prompt's own tokens are not in this text
            return [Query("divergence", Passage(model, tokens, len(tokens) // 2, 1, spread), range(1, len(tokens)))]

        return [under(sample.model, sample.edits) if sample.edits else [] for sample in samples]

    def value(self, sample: Sample, found: Sequence[Values]) -> float:
        return float(bool(found) and divergence(found[0]) > LIMIT)


def divergence(by_token: Values) -> float:
    """The mean of the worse half, since steering may act on only one."""
    middle = len(by_token) // 2
    return max(float(by_token[:middle].mean()), float(by_token[middle:].mean()))
