"""A runtime for plans. It runs no study's texts through a model, and imports no torch once a model has been seen."""

import logging
from collections.abc import Iterable, Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NoReturn, cast

import numpy as np
from numpy.typing import NDArray

from octopus_check.backend.cache import Cache
from octopus_check.backend.cached import CachedBackend
from octopus_check.backend.memo import Memo
from octopus_check.backend.protocol import Backend, Tokenizer
from octopus_check.backend.runtime import Runtime
from octopus_check.core.data.hook_points import HookPoint
from octopus_check.core.data.models import ModelFacts, ModelSource, SaeFacts, SaeSource
from octopus_check.core.data.sae_measurements import Reconstruction
from octopus_check.core.errors import ClaimError

DEFERRED = ("read", "embed", "features", "decoder_norms")  # of the back end
logger = logging.getLogger(__name__)


class NeedsModel(ClaimError):
    """The answer takes work with the weights that is particular to a claim, such as the fit of a direction."""


class PlanningRuntime(Runtime):
    """Its tokens may differ from a run's, so nothing that it works out is saved."""

    def __init__(self, real: Runtime) -> None:
        super().__init__(real.options)
        self._real, self.sources = real, real.sources
        self.memo = Memo(_Unsaved(real.cache), None)
        self.backend = _PlanningBackend(self, real.backend)

    @cached_property
    def engine(self) -> Backend:
        return cast(Backend, _WithoutPasses(self._real))


class _Unsaved(Cache):
    def __init__(self, saved: Cache) -> None:
        super().__init__(Path(saved.folder))
        self._saved, self._added = saved, dict[str, bytes]()

    def memos(self, keys: Iterable[str]) -> dict[str, bytes]:
        wanted = set(keys)
        added = {key: self._added[key] for key in wanted if key in self._added}
        return added | self._saved.memos(wanted - added.keys())

    def add_memos(self, owner: str, values: dict[str, bytes]) -> None:
        self._added |= values


class _PlanningBackend(CachedBackend):
    """What belongs to a model or an SAE, whatever the claim, is found once by the real back end and saved."""

    def __init__(self, runtime: PlanningRuntime, real: CachedBackend) -> None:
        super().__init__(lambda: runtime.engine, runtime.memo, runtime.sources.sae_of)
        self._real = real

    def facts(self, model: ModelSource) -> ModelFacts:
        return self._real.facts(model)

    def bos(self, model: ModelSource) -> int | None:
        return self._real.bos(model)

    def require_adapted(self, model: ModelSource) -> None:
        """It would load the weights, so it is left to the run."""

    def width_at(self, model: ModelSource, hook: HookPoint) -> int:
        return self._real.width_at(model, hook)

    def residual_norm(self, model: ModelSource, hook: HookPoint) -> float:
        return self._real.residual_norm(model, hook)

    def sae_facts(self, sae: SaeSource) -> SaeFacts:
        return self._real.sae_facts(sae)

    def reconstruction(self, model: ModelSource, sae: SaeSource) -> Reconstruction:
        return self._real.reconstruction(model, sae)

    def directions(self, sae: SaeSource, features: Sequence[int]) -> list[NDArray[np.float64]]:
        return self._real.directions(sae, features)


class _WithoutPasses:
    def __init__(self, real: Runtime) -> None:
        self._real, self.tokenizer = real, cache(self._tokenizer)

    def __getattr__(self, name: str) -> Any:
        return self._refuse() if name in DEFERRED else getattr(self._real.engine, name)

    def _refuse(self) -> NoReturn:
        raise NeedsModel("a plan does not run the model")

    def _tokenizer(self, model: ModelSource) -> Tokenizer:
        pass
        from octopus_check.backend.file_tokenizer import FileTokenizer
        from octopus_check.core.data.tokenizer import PromptTokenizer

        if not model.trust_remote_code:
            try:
                return PromptTokenizer(model.name, FileTokenizer(model))
            except Exception as error:  # tokenizers raises no narrower kind
                logger.debug("the tokenizer of %s needs transformers: %s", model.name, error)
        return self._real.engine.tokenizer(model)
