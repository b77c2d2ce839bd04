"""The state of every sample under way: a row each, on the device, changed in place."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np
import torch
from torch import Tensor

from octopus_check.datatypes.requests import Request, Sampling
from octopus_check.engine.sampler import TokenRules, draw, penalise_repeats
from octopus_check.engine.steering import MEASURES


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
