"""A pytest plugin for a baseline: torch keeps all its threads, whatever else runs."""

import os

os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # as the product sets it before it imports torch

from octopus_check.engine.loading import cores

cores.FreeCores.count = lambda _self: os.cpu_count()
