"""Which samples start next. Bookkeeping only, with no torch."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass

from octopus_check.core.data.requests import Request


@dataclass(frozen=True)
class Prefill:
    """Bytes that a forward pass over one prompt works in."""

    position: int = 0
    pair: int = 0  # of positions, for attention's mask and scores

    def of(self, length: int) -> int:
        return self.position * length + self.pair * length**2


@dataclass(frozen=True)
class Footprint:
    """Bytes that a sample holds while it is under way."""

    row: int
    prompt_position: int
    shares_prompt: bool
    prefill: Prefill = Prefill()  # for each cell, on a path that reads all prompts at once

    def rows_within(self, budget: int, prompt_length: int) -> int:
        budget -= self.prefill.of(prompt_length)
        prompt = self.prompt_position * prompt_length
        return (budget - prompt) // self.row if self.shares_prompt else budget // (self.row + prompt)

    def of(self, rows: int, prompt_length: int) -> int:
        prompts = self.prompt_position * prompt_length * (1 if self.shares_prompt else rows)
        return rows * self.row + prompts + self.prefill.of(prompt_length)


def _kind(request: Request) -> tuple[int, int]:
    """Requests of one kind are alike enough, in prompt length and row count, that padding wastes little."""
    return (len(request.cell.prompt) // 64).bit_length(), (len(request.indices) // 16).bit_length()


class Scheduler:
    def __init__(self, requests: Iterable[Request]) -> None:
        ordered = sorted(
            requests, key=lambda request: (_kind(request), len(request.cell.prompt), request.cell.prompt), reverse=True
        )
        self.queue = deque((_kind(request), request) for request in ordered if request.indices)

    def __bool__(self) -> bool:
        return bool(self.queue)

    def take(self, rows: int, budget: int, footprint: Footprint) -> list[Request]:
        """The next kv_cache: requests of one kind, with at most `rows` rows and `budget` bytes."""
        taken: list[Request] = []
        first_kind, longest = self.queue[0][0], len(self.queue[0][1].cell.prompt)
        while self.queue and self.queue[0][0] == first_kind:
            room = min(rows, footprint.rows_within(budget, longest))
            if room < 1:
                break
            kind, request = self.queue.popleft()
            if len(request.indices) > room:
                self.queue.appendleft((kind, Request(request.cell, request.indices[room:])))
            taken.append(Request(request.cell, request.indices[:room]))
            rows -= len(taken[-1].indices)
            budget -= footprint.of(len(taken[-1].indices), longest)
        return taken

    def put_back(self, requests: Iterable[Request]) -> None:
        cells = {}
        indices: dict[str, list[int]] = {}
        for request in (*requests, *(request for _, request in self.queue)):
            cells[request.cell.key] = request.cell
            indices.setdefault(request.cell.key, []).extend(request.indices)
        self.queue = Scheduler(Request(cells[key], tuple(own)) for key, own in indices.items()).queue
