"""The decode loop: admit what fits, step, retire, and shrink when memory runs out."""

from collections.abc import Callable, Iterator, Sequence

import torch

from octopus_check.core.data.models import SaeSource
from octopus_check.core.data.requests import Cell, Request, Tick
from octopus_check.core.options import EnginePath
from octopus_check.engine.decoding import memory
from octopus_check.engine.decoding.batch import Batch
from octopus_check.engine.decoding.paths import choose_path, runner_for
from octopus_check.engine.decoding.prefill import most_prefill_tokens
from octopus_check.engine.decoding.runners import FastRunner
from octopus_check.engine.decoding.scheduler import Scheduler
from octopus_check.engine.loading import devices
from octopus_check.engine.loading.cores import inference
from octopus_check.engine.model.network import Model
from octopus_check.engine.model.steering import ENCODED_VALUES, Steering
from octopus_check.engine.saes.sae import Sae

REFILL_SHARE = 4  # new rows wait until a quarter of the batch is free, since each group costs an attention call
WORK_SHARE = 4  # clamps take at most a quarter of the memory, and so do the fast path's passes over prompts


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
        encoders = {edit.sae for edits in conditions.values() for edit in edits if edit.sae}
        for sae in encoders:  # on the device before its memory is counted
            saes(sae).network.to(model.device)
        usable = memory.usable_bytes(model.device)
        encoded_values = min(ENCODED_VALUES, usable // WORK_SHARE // memory.encoding_bytes(1)) if encoders else 0
        self.steering = Steering(model, list(conditions.values()), saes, encoded_values)
        self.scheduler = Scheduler(requests)
        prompts = [request.cell.prompt for request in requests]
        longest = max(map(len, prompts)) + self.sampling.max_new_tokens
        with model.running():
            self.path = choose_path(model, path, prompts, self.sampling.max_new_tokens)
        self.fast = self.path != "plain"
        self._divide_memory(usable - memory.encoding_bytes(encoded_values), longest)
        self.most_rows = memory.MOST_ROWS.get(model.device.type, memory.MOST_ROWS["cpu"])
        self.batch = self._empty_batch()
        self.joining: list[Request] = []

    def _divide_memory(self, usable: int, longest: int) -> None:
        """Between rows, and the fast path's passes over prompts. One sample is tried even if it seems not to fit."""
        estimate, prompt = memory.MemoryEstimate(self.model, self.sampling), longest - self.sampling.max_new_tokens
        per_token = estimate.prefill(self.fast).of(prompt) // prompt
        self.prefill_tokens = min(usable // WORK_SHARE // per_token, most_prefill_tokens(self.model.device))
        reserved = max(self.prefill_tokens, prompt) * per_token if self.fast else 0
        self.footprint, self.step_bytes = estimate.footprint(self.fast, longest), estimate.step(longest)
        self.budget = max(usable - reserved, self.footprint.of(1, longest))

    def _empty_batch(self) -> Batch:
        runner = runner_for(self.path, self.model, self.steering, self.sampling.max_new_tokens)
        if isinstance(runner, FastRunner):
            runner.prefill_tokens = self.prefill_tokens
        return Batch(self.model, runner, self.steering, self.sampling)

    def run(self) -> Iterator[Tick]:
        while self.scheduler or self.batch.samples:
            if (tick := self._tick()) is None:
                self._shrink()
            else:
                yield tick

    def _tick(self) -> Tick | None:
        """None if memory ran out. The error holds the failed step's tensors, so it ends here."""
        try:
            with inference(), self.model.running():
                if not self._admit():
                    self.batch.advance()
                return self.batch.retire()
        except (RuntimeError, MemoryError) as error:
            if not devices.is_out_of_memory(error):
                raise
            return None

    def _admit(self) -> bool:
        running, runner = len(self.batch.samples), self.batch.runner
        held = int(memory.FAST_CACHE_COPIES * runner.bytes) + running * self.step_bytes
        room, budget = self.most_rows - running, self.budget - held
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
            raise devices.too_little_memory(self.model.device, "one sample", self.model.source)
        self.most_rows, self.joining, self.batch = rows // 2, [], self._empty_batch()
        self.scheduler.put_back(unfinished)
        if self.model.device.type == "cuda":
            torch.cuda.empty_cache()  # cuBLAS cannot use what torch's allocator keeps
