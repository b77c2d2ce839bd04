"""The decode loop: admit what fits, step, retire, and shrink when memory runs out."""

from collections.abc import Callable, Iterator, Sequence

import torch

from octopus_check.common.errors import ClaimError
from octopus_check.common.options import EnginePath
from octopus_check.datatypes.models import SaeSource
from octopus_check.datatypes.requests import Cell, Request, Tick
from octopus_check.engine import memory
from octopus_check.engine.batch import Batch
from octopus_check.engine.model import Model
from octopus_check.engine.paths import choose_path, runner_for
from octopus_check.engine.saes import Sae
from octopus_check.engine.scheduler import Footprint, Scheduler
from octopus_check.engine.steering import Steering

REFILL_SHARE = 4  # new rows wait until a quarter of the batch is free, since each group costs an attention call
LOGIT_COPIES = 3


def _condition(cell: Cell) -> tuple[str, ...]:
    return tuple(edit.key for edit in cell.edits)


class Decoder:
    """Generates requests that share their sampling settings."""

    def __init__(
        self, model: Model, requests: Sequence[Request], saes: Callable[[SaeSource], Sae], path: EnginePath
    ) -> None:
        self.model, self.sampling = model, requests[0].cell.sampling
        conditions = {_condition(request.cell): request.cell.edits for request in requests}
        self.condition_rows = {key: row for row, key in enumerate(conditions)}
        self.steering = Steering(model, list(conditions.values()), saes)
        self.scheduler = Scheduler(requests)
        prompts = [request.cell.prompt for request in requests]
        longest = max(map(len, prompts)) + self.sampling.max_new_tokens
        with model.running():
            self.path = choose_path(model, path, prompts, self.sampling.max_new_tokens)
        self.fast = self.path != "plain"
        # transformers' cache is copied as it grows, so the plain path holds it twice.
        position = memory.bytes_per_position(model) * (1 if self.fast else 2)
        row = position * self.sampling.max_new_tokens + 4 * LOGIT_COPIES * model.config.vocab_size
        self.footprint = Footprint(row, position, shares_prompt=self.fast)
        self.budget = max(memory.usable_bytes(model.device), self.footprint.of(1, longest))
        self.most_rows = memory.MOST_ROWS.get(model.device.type, memory.MOST_ROWS["cpu"])
        self.batch = self._empty_batch()
        self.joining: list[Request] = []

    def _empty_batch(self) -> Batch:
        runner = runner_for(self.path, self.model, self.steering, self.sampling.max_new_tokens)
        return Batch(self.model, runner, self.steering, self.sampling)

    def run(self) -> Iterator[Tick]:
        while self.scheduler or self.batch.samples:
            try:
                with torch.inference_mode(), self.model.running():
                    if not self._admit():
                        self.batch.advance()
                    tick = self.batch.retire()
            except (RuntimeError, MemoryError) as error:
                if not memory.is_out_of_memory(error):
                    raise
                self._shrink()
            else:
                yield tick

    def _admit(self) -> bool:
        running, runner = len(self.batch.samples), self.batch.runner
        room, budget = self.most_rows - running, self.budget - runner.bytes
        crowded = room * REFILL_SHARE < self.most_rows or budget * REFILL_SHARE < self.budget
        if not self.scheduler or (running and (crowded or not runner.refills)):
            return False
        self.joining = self.scheduler.take(room, budget, self.footprint)
        if not self.joining:
            return False
        self.batch.admit(self.joining, [self.condition_rows[_condition(request.cell)] for request in self.joining])
        self.joining = []
        return True

    def _shrink(self) -> None:
        """Start the unfinished rows again in a batch of half the size. Their streams give the same samples."""
        unfinished = [*self.joining, *(Request(cell, (index,)) for cell, index in self.batch.samples)]
        rows = sum(len(request.indices) for request in unfinished)
        if rows <= 1:
            raise ClaimError(f"{self.model.device} has too little memory for one sample of {self.model.source.name}")
        self.most_rows, self.joining, self.batch = rows // 2, [], self._empty_batch()
        self.scheduler.put_back(unfinished)
