"""A running batch: rows join it, step together and leave it as samples."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import cache

import numpy as np
import torch
from torch import Tensor

from octopus_check.core.data.requests import Cell, Failed, Generated, Request, Sampling, Tick
from octopus_check.engine.decoding.runners import DuplicateRows, Runner
from octopus_check.engine.decoding.sampler import TokenRules, draw, penalise_repeats
from octopus_check.engine.model.network import Model
from octopus_check.engine.model.steering import (
    COSINE,
    EDITED,
    INTENDED,
    LOST,
    MEASURES,
    RATIO,
    VISITS,
    Steering,
    why_no_effect,
)

IDLE_SHARE = 1 / 4  # of a captured step's rows may have finished before they leave, since that takes a new capture


def captured(step: Callable[[], Tensor], device: torch.device) -> Callable[[], Tensor]:
    """`step`, for as long as it would work on the same tensors. Capturing does not run it.

    The steering hooks' operations are captured with the rest, and their count of visits proves it for each sample.
    """
    if device.type != "cuda":
        return step
    graph = torch.cuda.CUDAGraph()
    # A failed capture does not leave its stream, so the outer context does.
    with torch.cuda.stream(torch.cuda.current_stream(device)), torch.cuda.graph(graph, stream=_stream(device)):
        output = step()

    def replay() -> Tensor:
        graph.replay()
        return output

    return replay


@cache
def _stream(device: torch.device) -> torch.cuda.Stream:
    """One for each device, since cuBLAS keeps a workspace for every stream that it has seen."""
    return torch.cuda.Stream(device)


@dataclass
class BatchRows:
    condition: Tensor  # [rows], into the steering tables
    prompt_length: Tensor  # [rows, 1]
    length: Tensor  # [rows, 1], tokens drawn so far
    tokens: Tensor  # [rows, max_new_tokens + 1]; a finished row that idles on writes past its length
    uniforms: Tensor  # [rows, max_new_tokens]
    seen: Tensor  # [rows, vocabulary] under a repetition penalty, else [rows, 0]
    measures: Tensor  # [rows, MEASURES]
    finite: Tensor  # [rows]
    alive: Tensor  # [rows]

    @classmethod
    def start(cls, requests: Sequence[Request], condition: Tensor, vocabulary: int) -> "BatchRows":
        sampling, device = requests[0].cell.sampling, condition.device
        samples = [(request.cell, index) for request in requests for index in request.indices]
        count = len(samples)
        seen = torch.zeros(count, vocabulary * (sampling.repetition_penalty != 1), dtype=torch.bool)
        if seen.numel():
            for row, (cell, _) in enumerate(samples):
                seen[row, list(cell.prompt)] = True
        return cls(
            condition=condition,
            prompt_length=torch.tensor([[len(cell.prompt)] for cell, _ in samples], device=device),
            length=torch.zeros(count, 1, dtype=torch.long, device=device),
            tokens=torch.zeros(count, sampling.max_new_tokens + 1, dtype=torch.long, device=device),
            uniforms=torch.tensor(np.stack([cell.uniforms(index) for cell, index in samples]), device=device),
            seen=seen.to(device),
            measures=torch.zeros(count, MEASURES, device=device),
            finite=torch.ones(count, dtype=torch.bool, device=device),
            alive=torch.ones(count, dtype=torch.bool, device=device),
        )

    def joined(self, other: "BatchRows") -> "BatchRows":
        return BatchRows(*(torch.cat([getattr(self, f.name), getattr(other, f.name)]) for f in fields(self)))

    def selected(self, index: Tensor) -> "BatchRows":
        return BatchRows(*(getattr(self, f.name)[index] for f in fields(self)))

    def last_tokens(self) -> tuple[Tensor, Tensor]:
        """Each row's newest token and its position, both [rows, 1]."""
        return self.tokens.gather(1, self.length - 1), self.prompt_length + self.length - 1

    def advance(self, logits: Tensor, measured: Tensor, sampling: Sampling, rules: TokenRules) -> None:
        """Draw each row's next token, with no transfer to the host."""
        if self.seen.numel():
            logits = penalise_repeats(logits.float(), self.seen, sampling.repetition_penalty)
        logits = rules.suppress(logits, self.length)
        uniforms = self.uniforms.gather(1, self.length.clamp(max=sampling.max_new_tokens - 1))[:, 0]
        tokens, finite = draw(logits, uniforms, sampling)
        self.tokens.scatter_(1, self.length, tokens[:, None])
        if self.seen.numel():
            self.seen.scatter_(1, tokens[:, None], True)
        self.measures += torch.where(self.alive[:, None], measured, 0)
        self.finite &= finite | ~self.alive
        self.length += self.alive[:, None]
        self.alive &= finite & (tokens[:, None] != rules.stop).all(1) & (self.length[:, 0] < sampling.max_new_tokens)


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
