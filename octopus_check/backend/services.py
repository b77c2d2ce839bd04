"""What a metric may ask of the run that it is part of."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from octopus_check.backend import embeddings, judges, reference_model
from octopus_check.backend.memo import ItemT, ValueT
from octopus_check.backend.queries import Query, QueryReader
from octopus_check.backend.readings import Values
from octopus_check.backend.runtime import Runtime
from octopus_check.backend.saes.activations import Activations
from octopus_check.backend.texts import Texts
from octopus_check.core.data.models import ModelSource, Tokens
from octopus_check.core.data.requests import Edit, Exchange
from octopus_check.core.data.samples import Prompt, Sample
from octopus_check.core.errors import ClaimError
from octopus_check.core.parsing.sae_spec import SaeSpec
from octopus_check.core.parsing.settings import ModelSpec, Setup


@dataclass(frozen=True)
class SweepTraits:
    """What decides whether a sweep can give a metric."""

    setup: Setup = field(default_factory=Setup)
    generates: bool = True
    recorded: bool = False
    system: str | None = None
    takes_features: bool = False  # one at a time, so that each cell has its own


class MetricServices:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self.sweep = runtime, SweepTraits()

    def prompt(self, sample: Sample) -> Prompt:
        return sample.asked or Prompt.of(sample.prompt)

    def activations(self, sae: SaeSpec | None) -> Activations:
        """On the sweep's model, of this SAE or else the sweep's."""
        raise ClaimError("only the samples of a sweep can be encoded")

    def read(self, queries: Sequence[Sequence[Query]]) -> list[list[Values]]:
        """The values of each sample's queries, from the cache or from shared passes of the model."""
        values = iter(QueryReader(self._runtime.backend).values([query for own in queries for query in own]))
        return [[next(values) for _ in own] for own in queries]

    def plain_tokens(self, model: ModelSource, text: str) -> Tokens:
        """With no template, but with BOS or not as the sweep's raw prompts are."""
        backend = self._runtime.backend
        raw = Setup.raw(backend.prompt_format(model, self.sweep.setup).bos)
        [encoded] = Texts(backend, model, raw).encoded([Prompt.of(text)])
        return encoded.tokens

    def context_size(self, edits: Iterable[Edit]) -> int | None:
        """The most tokens that all the edits' SAEs can take."""
        sizes = (self._runtime.backend.sae_facts(edit.sae).context_size for edit in edits if edit.sae)
        return min(filter(None, sizes), default=None)

    def require_consent(self, consent: str, action: str) -> None:
        self._runtime.options.require(consent, action)

    def cached(
        self,
        owner: str,
        label: str,
        texts: Sequence[ItemT],
        key: Callable[[ItemT], tuple[object, ...]],
        compute: Callable[[list[ItemT]], Iterable[tuple[int, bytes]]],
    ) -> list[bytes]:
        """A value for each text. `compute` gets those that the cache lacks, and yields (index, value)."""
        return self._runtime.memo.each(owner, label, texts, key, compute)

    def cached_value(self, owner: str, key: tuple[object, ...], compute: Callable[[], Any]) -> Any:
        return self._runtime.memo.value(owner, key, compute)

    def remembered(
        self, key: Hashable, items: Sequence[ItemT], compute: Callable[[list[ItemT]], Iterable[ValueT]]
    ) -> list[ValueT]:
        """As `cached`, but only in this run's memory. `compute` gives its values in order."""
        return self._runtime.memo.remembered(key, items, compute)

    def mean_nll(self, model: ModelSource, exchanges: Sequence[Exchange]) -> list[float]:
        return self._runtime.backend.mean_nll(model, exchanges)

    def ask_judge(self, judge: judges.JudgeSpec, questions: Sequence[str]) -> list[str]:
        return judges.ask_whole(judge, questions, self._runtime)

    def surprisals(self, samples: Sequence[Sample], charitably: bool) -> Iterator[list[reference_model.Token]]:
        read = reference_model.read_charitably if charitably else reference_model.read
        return read(samples, self._runtime)

    def embeddings(self, texts: Sequence[str]) -> NDArray[np.int8]:
        return embeddings.embed(texts, self._runtime)

    def model_version(self, model: ModelSpec) -> str:
        return self.local_model_version(model) or self._runtime.sources.model_of(model).files

    def local_model_version(self, model: ModelSpec) -> str | None:
        return self._runtime.sources.local_version(model)

    def sae_version(self, sae: SaeSpec) -> str:
        return self._runtime.sources.sae_of(sae).version

    def local_sae_version(self, sae: SaeSpec) -> str | None:
        return self._runtime.sources.local_sae_version(sae)
