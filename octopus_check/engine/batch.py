"""A running batch: rows join it, step together and leave it as samples."""

import math
from collections.abc import Sequence

import numpy as np
import torch

from octopus_check.engine.model import Model
from octopus_check.engine.rows import Rows
from octopus_check.engine.runners import Runner
from octopus_check.engine.steering import COSINE, EDITED, INTENDED, LOST, RATIO, VISITS, Steering
from octopus_check.engine.twins import Twins
from octopus_check.jobs import Cell, Failed, Generated, Request, Sampling, Tick

MOST_LOST = 0.25  # of the edit's squared length, to rounding


class Batch:
    def __init__(self, model: Model, runner: Runner, steering: Steering, sampling: Sampling) -> None:
        self.model, self.runner, self.steering, self.sampling = model, runner, steering, sampling
        self.stop = torch.tensor(sampling.stop, dtype=torch.long, device=model.device)
        self.samples: list[tuple[Cell, int]] = []
        self.rows: Rows
        self.counted = 0  # tokens of the present rows that earlier ticks reported

    def admit(self, requests: Sequence[Request], conditions: Sequence[int]) -> None:
        counts = [len(request.indices) for request in requests]
        condition = torch.tensor(conditions, device=self.model.device)
        logits, measured = self.runner.prefill([request.cell.prompt for request in requests], condition, counts)
        cell = torch.tensor(np.repeat(np.arange(len(counts)), counts), device=self.model.device)
        rows = Rows.start(requests, condition[cell], logits.shape[1])
        rows.advance(logits[cell], measured[cell], self.sampling, self.stop)
        self.rows = self.rows.joined(rows) if self.samples else rows
        self.samples += [(request.cell, index) for request in requests for index in request.indices]

    def step(self) -> None:
        twins = Twins.among(self._texts()) if self.runner.merges_twins else Twins()
        tokens, positions = map(twins.distinct, self.rows.last_tokens())
        with self.steering.applied(twins.distinct(self.rows.condition)) as measured:
            logits = self.runner.step(tokens, positions, twins)
        self.rows.advance(twins.spread(logits), twins.spread(measured), self.sampling, self.stop)

    def _texts(self) -> list[tuple[str, bytes]]:
        """All that decides each row's next logits."""
        drawn = zip(self.samples, self.rows.tokens.numpy(), self.rows.length[:, 0].tolist(), strict=True)
        return [(cell.key, tokens[:length].tobytes()) for (cell, _), tokens, length in drawn]

    def retire(self) -> Tick:
        alive, lengths = self.rows.alive.cpu().numpy(), self.rows.length[:, 0].cpu().numpy()
        tokens = int(lengths.sum()) - self.counted
        finished: list[Generated | Failed] = []
        if not alive.all():
            ended = np.flatnonzero(~alive)
            done = self.rows.selected(torch.tensor(ended, device=self.model.device))
            columns = zip(
                ended.tolist(), done.tokens.tolist(), done.measures.tolist(), done.finite.tolist(), strict=True
            )
            finished = [self._sample(row, drawn[: lengths[row]], *rest) for row, drawn, *rest in columns]
            order = self.runner.keep(alive)
            self.rows = self.rows.selected(torch.tensor(order, device=self.model.device))
            self.samples = [self.samples[row] for row in order]
        self.counted = int(lengths[alive].sum())
        return Tick(finished, tokens)

    def _sample(self, row: int, tokens: list[int], measures: list[float], finite: bool) -> Generated | Failed:
        cell, index = self.samples[row]
        dtype = self.model.source.dtype
        if not finite or not all(map(math.isfinite, measures)):
            return Failed(cell.key, f"non-finite activations or logits in {dtype}; use a smaller coefficient or dtype")
        if measures[VISITS] != len(tokens) * len(self.steering.layers):
            return Failed(cell.key, "steering did not take effect: the model did not run the hook at every position")
        if measures[LOST] > MOST_LOST * measures[INTENDED]:
            return Failed(cell.key, f"steering did not take effect: the change is so small that {dtype} rounds it away")
        edited = measures[EDITED]
        geometry = (measures[RATIO] / edited, measures[COSINE] / edited) if edited else (1.0, 1.0)
        text = self.model.tokenizer.text(tokens[:-1] if tokens[-1] in self.sampling.stop else tokens)
        return Generated(cell.key, index, text, tuple(tokens), *geometry)
