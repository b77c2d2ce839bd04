"""Joins the parts that do model work for a session: the back end, its cache, and the sources of its models."""

import os
from functools import cached_property

from octopus_check.backend.cache import Cache
from octopus_check.backend.cached import CachedBackend
from octopus_check.backend.generation import Generation
from octopus_check.backend.memo import Memo
from octopus_check.backend.protocol import Backend
from octopus_check.backend.sources import Sources
from octopus_check.common.options import Options


class Runtime:
    def __init__(self, options: Options) -> None:
        self.options, self.cache = options, Cache(options.cache)
        self.memo = Memo(self.cache, options.progress)
        self.sources = Sources(options, self.memo, lambda: self.engine)
        self.backend = CachedBackend(lambda: self.engine, self.memo)
        self.generation = Generation(options, self.cache, lambda: self.engine)

    def refresh(self) -> None:
        """Look at models' and SAEs' files again. A model that is loaded stays so if they have not changed."""
        self.generation.refresh()
        self.sources.refresh()

    def close(self) -> None:
        self.generation.close()
        self.cache.close()

    @cached_property
    def engine(self) -> Backend:
        """The back end with no cache. Importing it takes seconds, so that waits for the first use."""
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # huge pages for torch's large buffers, on Linux
        from octopus_check.engine import Engine

        return Engine(self.options.device, self.options.engine, self.sources.require_unchanged)
