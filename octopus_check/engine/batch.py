"""A running batch: rows join it, step together and leave it as samples."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from octopus_check.datatypes.requests import Cell, Failed, Generated, Request, Sampling, Tick
from octopus_check.engine.duplicates import DuplicateRows
from octopus_check.engine.graphs import captured
from octopus_check.engine.model import Model
from octopus_check.engine.rows import BatchRows
from octopus_check.engine.runners import Runner
from octopus_check.engine.sampler import TokenRules
from octopus_check.engine.steering import COSINE, EDITED, INTENDED, LOST, RATIO, VISITS, Steering, why_no_effect

IDLE_SHARE = 1 / 4  # of a captured step's rows may have finished before they leave, since that takes a new capture


class Batch:
    def __init__(self, model: Model, runner: Runner, steering: Steering, sampling: Sampling) -> None:
        self.model, self.runner, self.steering, self.sampling = model, runner, steering, sampling
        self.rules = TokenRules(sampling, model.config.vocab_size, model.device)
        self.samples: list[tuple[Cell, int]] = []
        self.rows: BatchRows
        self.counted = 0  # tokens of the present rows that earlier ticks reported
        self.replay: Callable[[], Tensor] | None = None  # the captured step, until rows join or leave

    def admit(self, requests: Sequence[Request], conditions: Sequence[int]) -> None:
        self.replay = None
        counts = [len(request.indices) for request in requests]
        condition = torch.tensor(conditions, device=self.model.device)
        logits, measured = self.runner.prefill([request.cell.prompt for request in requests], condition, counts)
        cell = torch.tensor(np.repeat(np.arange(len(counts)), counts), device=self.model.device)
        rows = BatchRows.start(requests, condition[cell], logits.shape[1])
        rows.advance(logits[cell], measured[cell], self.sampling, self.rules)
        self.rows = self.rows.joined(rows) if self.samples else rows
        self.samples += [(request.cell, index) for request in requests for index in request.indices]

    def advance(self) -> Tensor:
        """Run until the next visit to the host. Returns the last step's logits."""
        steps = self.runner.reserve()
        logits = (self.replay or self.step)()  # a step must have run once before it can be captured
        if steps > 1:
            self.replay = self.replay or captured(self.step, self.model.device)
            for _ in range(steps - 1):
                logits = self.replay()
        return logits

    def step(self) -> Tensor:
        duplicates = DuplicateRows.among(self._texts()) if self.runner.merges_duplicates else DuplicateRows()
        tokens, positions = map(duplicates.distinct, self.rows.last_tokens())
        with self.steering.applied(duplicates.distinct(self.rows.condition)) as measured:
            logits = self.runner.step(tokens, positions, duplicates)
        logits = duplicates.spread(logits)
        self.rows.advance(logits, duplicates.spread(measured), self.sampling, self.rules)
        return logits

    def _texts(self) -> list[tuple[str, bytes]]:
        """All that decides each row's next logits."""
        drawn = zip(self.samples, self.rows.tokens.numpy(), self.rows.length[:, 0].tolist(), strict=True)
        return [(cell.key, tokens[:length].tobytes()) for (cell, _), tokens, length in drawn]

    def retire(self) -> Tick:
        alive, lengths = self.rows.alive.cpu().numpy(), self.rows.length[:, 0].cpu().numpy()
        tokens = int(lengths.sum()) - self.counted
        finished: list[Generated | Failed] = []
        ended = np.flatnonzero(~alive)
        may_idle = self.replay is not None and self.runner.steps_left and len(ended) < IDLE_SHARE * len(alive)
        if len(ended) and not may_idle:
            self.replay = None
            done = self.rows.selected(torch.tensor(ended, device=self.model.device))
            columns = zip(
                ended.tolist(), done.tokens.tolist(), done.measures.tolist(), done.finite.tolist(), strict=True
            )
            finished = [self._sample(row, drawn[: lengths[row]], *rest) for row, drawn, *rest in columns]
            order = self.runner.keep(alive)
            self.rows = self.rows.selected(torch.tensor(order, device=self.model.device))
            self.samples = [self.samples[row] for row in order]
            lengths = lengths[alive]
        self.counted = int(lengths.sum())
        return Tick(finished, tokens)

    def _sample(self, row: int, tokens: list[int], measures: list[float], finite: bool) -> Generated | Failed:
        cell, index = self.samples[row]
        dtype = self.model.source.dtype
        if not finite or not all(map(math.isfinite, measures)):
            return Failed(cell.key, f"non-finite activations or logits in {dtype}; use a smaller coefficient or dtype")
        ran_everywhere = measures[VISITS] == len(tokens) * len(self.steering.hooks)
        if cause := why_no_effect(cell.edits, ran_everywhere, measures[INTENDED], measures[LOST], dtype):
            return Failed(cell.key, cause)
        edited = measures[EDITED]
        geometry = (measures[RATIO] / edited, measures[COSINE] / edited) if edited else (1.0, 1.0)
        text = self.model.tokenizer.text(tokens[:-1] if tokens[-1] in self.sampling.stop else tokens)
        return Generated(cell.key, index, text, tuple(tokens), *geometry)
