"""Samples from the cache, generated where it lacks them."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from octopus_check.backend.cache import Cache
from octopus_check.backend.protocol import GenerationBackend
from octopus_check.core.data.models import ModelSource
from octopus_check.core.data.requests import Cell, Failed, Generated, Request, Tick
from octopus_check.core.digests import digest
from octopus_check.core.errors import ClaimError, explained
from octopus_check.core.options import Options
from octopus_check.core.progress import progress_bar

REMEMBERED_CELLS = 256  # many claims read the same cells, and reading checks every sample
logger = logging.getLogger(__name__)


def largest(wanted: Sequence[tuple[Cell, int]]) -> list[tuple[Cell, int]]:
    """Each cell once, with the most samples that are wanted of it."""
    most: dict[str, tuple[Cell, int]] = {}
    for cell, count in wanted:
        if count > most.get(cell.key, (cell, 0))[1]:
            most[cell.key] = cell, count
    return list(most.values())


@dataclass
class Spent:
    samples: int = 0
    tokens: int = 0
    seconds: float = 0.0


class Generation:
    def __init__(self, options: Options, cache: Cache, backend: Callable[[], GenerationBackend]) -> None:
        self.options, self.cache, self.backend = options, cache, backend
        self.spent = Spent()
        self.refresh()

    def refresh(self) -> None:
        self.failures: dict[str, ClaimError] = {}  # by cell; never cached, since a later run may have more luck
        self.samples = lru_cache(REMEMBERED_CELLS)(self._read)

    def missing(self, wanted: Sequence[tuple[Cell, int]]) -> list[Request]:
        """What the cache lacks of each cell's first samples, with each cell once."""
        lacking = ((cell, set(range(count)) - self.cache.indices(cell.key)) for cell, count in largest(wanted))
        return [Request(cell, tuple(sorted(indices))) for cell, indices in lacking if indices]

    def fill(self, wanted: Sequence[tuple[Cell, int]]) -> None:
        """Generate what is missing. What goes wrong is noted by cell, and raised when that cell is read."""
        from filelock import FileLock

        by_model: dict[ModelSource, list[tuple[Cell, int]]] = {}
        for cell, count in wanted:
            if cell.key not in self.failures:
                by_model.setdefault(cell.model, []).append((cell, count))
        for model, own in by_model.items():
            if not self.missing(own):
                continue
            # Processes with the same plan (pytest-xdist's workers) take turns, so the later ones find it done.
            turn = self.cache.folder / "turns" / digest(sorted({(cell.key, count) for cell, count in own}))
            try:
                with explained(f"cannot write to the cache folder {self.cache.folder}"), FileLock(turn):
                    self._generate(model, self.missing(own))
            except ClaimError as error:
                self.failures |= {cell.key: error for cell, _ in own}
        self.cache.mark_used({cell.key for cell, _ in wanted})

    def _generate(self, model: ModelSource, requests: list[Request]) -> None:
        if not requests:
            return
        budgets = {request.cell.key: request.cell.sampling.max_new_tokens for request in requests}
        total = sum(budgets[request.cell.key] * len(request.indices) for request in requests)
        logger.info("generating up to %d tokens in %d cells with %s", total, len(requests), model.name)
        with explained(f"generation with model {model.name} failed"):
            ticks = self.ticks(model, requests)
            with progress_bar(self.options.progress, f"sampling {Path(model.name).name}", total, "tokens") as bar:
                started, before = time.perf_counter(), self.spent.seconds
                for tick in ticks:
                    samples = [each for each in tick.finished if isinstance(each, Generated)]
                    failed = [each for each in tick.finished if isinstance(each, Failed)]
                    self.failures |= {each.cell: ClaimError(each.cause) for each in failed}
                    if samples:
                        self.cache.add_samples(model.name, samples)
                    self.spent.samples += len(samples)
                    self.spent.tokens += sum(len(sample.tokens) for sample in samples)
                    self.spent.seconds = before + time.perf_counter() - started
                    unused = sum(budgets[sample.cell] - len(sample.tokens) for sample in samples)
                    bar.update(min(tick.tokens + unused, total - bar.n))

    def ticks(self, model: ModelSource, requests: list[Request]) -> Iterator[Tick]:
        """Samples as they are made, without caching them."""
        return self.backend().generate(model, requests)

    def _read(self, cell_key: str, count: int) -> tuple[Generated, ...]:
        samples = self.cache.samples(cell_key, count)
        if len(samples) < count:
            failure = self.failures.get(cell_key)
            raise ClaimError(str(failure or "the cache lacks samples of this sweep; run it first")) from failure
        return tuple(samples)
