"""Joins the parts that do model work for a session: the back end, its cache, and the sources of its models."""

import os
from contextlib import ExitStack
from functools import cached_property
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from octopus_check.backend.cache import Cache
from octopus_check.backend.cached import CachedBackend
from octopus_check.backend.delegation import Delegating
from octopus_check.backend.files.finder import Sources
from octopus_check.backend.generation import Generation
from octopus_check.backend.memo import Memo
from octopus_check.backend.protocol import Backend
from octopus_check.core.data.models import ModelSource
from octopus_check.core.errors import ClaimError, explained
from octopus_check.core.garbage import uncollected
from octopus_check.core.options import Options

if TYPE_CHECKING:
    from octopus_check.backend.cluster import DaskCluster


class Runtime:
    def __init__(self, options: Options) -> None:
        self.options, self.cache = options, Cache(options.cache)
        self.memo = Memo(self.cache, options.progress)
        self.sources = Sources(options, self.memo, lambda: self.engine)
        self.backend = CachedBackend(lambda: self.engine, self.memo, self.sources.sae_of)
        self.generation = Generation(options, self.cache, lambda: self.engine)
        self._resources = ExitStack()

    def refresh(self) -> None:
        """Look at models' and SAEs' files again. A model that is loaded stays so if they have not changed."""
        self.generation.refresh()
        self.sources.refresh()
        self.memo.forget()

    def close(self) -> None:
        self._resources.close()
        self.cache.close()

    @cached_property
    def engine(self) -> Backend:
        """The back end with no cache. Importing it takes seconds, so that waits for the first use."""
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # huge pages for torch's large buffers, on Linux
        with uncollected():
            from octopus_check.engine import Engine

        if self.options.workers or self.options.scheduler:  # the device is the workers'
            local = Engine("cpu", self.options.engine, self.sources.require_unchanged)
            return cast(Backend, Delegating(local, lambda: self._cluster))
        return Engine(self.options.device, self.options.engine, self.sources.require_unchanged)

    @cached_property
    def _cluster(self) -> "DaskCluster":
        with explained("cannot use a Dask cluster (it needs octopus-check's `cluster` extra)"):
            from octopus_check.backend.cluster import DaskCluster

        return self._resources.enter_context(DaskCluster(self.options, Runtime))

    def serve(self, method: str, arguments: dict[str, Any]) -> Any:
        """One call of a worker's back end, which checks an SAE's files against the caller's as it loads them."""
        own = {key: self._own_model(value) for key, value in arguments.items() if isinstance(value, ModelSource)}
        return attrgetter(method)(self.engine)(**arguments | own)

    def _own_model(self, model: ModelSource) -> ModelSource:
        """A worker's copy. It outlives the run, so it looks at its files again before it refuses them."""
        location = model.name if model.commit else Path(model.name)
        for _ in range(2):
            own = self.sources.model(location, model.commit, model.dtype, model.trust_remote_code)
            if own.weights == model.weights:
                return own
            self.refresh()
        raise ClaimError(f"a worker has other weights for {model.name} than this machine")
