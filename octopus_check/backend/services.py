"""What a metric may ask of the run that it is part of."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from octopus_check.backend import judges, reference_model
from octopus_check.backend.runtime import Runtime
from octopus_check.datatypes.models import ModelSource
from octopus_check.datatypes.requests import Exchange
from octopus_check.datatypes.samples import Sample
from octopus_check.parsing.settings import ModelSpec


class MetricServices:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    def require_consent(self, consent: str, action: str) -> None:
        self._runtime.options.require(consent, action)

    def cached(
        self,
        owner: str,
        label: str,
        texts: Sequence[str],
        key: Callable[[str], tuple[object, ...]],
        compute: Callable[[list[str]], Iterable[tuple[int, bytes]]],
    ) -> list[bytes]:
        """A value for each text. `compute` gets those that the cache lacks, and yields (index, value)."""
        return self._runtime.memo.each(owner, label, texts, key, compute)

    def mean_nll(self, model: ModelSource, exchanges: Sequence[Exchange]) -> list[float]:
        return self._runtime.backend.mean_nll(model, exchanges)

    def ask_judge(self, judge: judges.JudgeSpec, questions: Sequence[str]) -> list[str]:
        return judges.ask_whole(judge, questions, self._runtime)

    def surprisals(self, samples: Sequence[Sample], charitably: bool) -> Iterator[list[reference_model.Token]]:
        read = reference_model.read_charitably if charitably else reference_model.read
        return read(samples, self._runtime)

    def model_version(self, model: ModelSpec) -> str:
        return self._runtime.sources.model_of(model).files

    def local_model_version(self, model: ModelSpec) -> str | None:
        return self._runtime.sources.local_version(model)
