"""The fast path's passes over prompts. What cells have in common is computed once."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad
from torch.nn.utils.rnn import pad_sequence
from transformers import DynamicCache

from octopus_check.core.data.models import Tokens
from octopus_check.engine.decoding.kv_cache import KVCache
from octopus_check.engine.decoding.paged_cache import PagedKVCache
from octopus_check.engine.model import prefixes
from octopus_check.engine.model.network import Model
from octopus_check.engine.model.passes import Shared, can_share
from octopus_check.engine.model.prefixes import PrefixTree
from octopus_check.engine.model.steering import PromptPlaces, Steering

PREFILL_TOKENS = {"cpu": 1024}  # beyond this, a CPU's activations leave its cache
DEVICE_PREFILL_TOKENS = 16384
SHARED_CELLS = 3  # fewer do not repay a pass of their own
SHARED_CONDITIONS = 8  # a tree leaves room for so many, which share the blocks before the steered one
AnyKVCache = KVCache | PagedKVCache
Grid = list[list[int]]  # of cells


def most_prefill_tokens(device: torch.device) -> int:
    return PREFILL_TOKENS.get(device.type, DEVICE_PREFILL_TOKENS)


@dataclass(frozen=True)
class PromptPasses:
    """A pass reads a grid of cells, with one condition in each row. Rows of several cells all have the same prompts."""

    model: Model
    steering: Steering
    prompts: Sequence[Tokens]  # of each cell
    condition: Tensor  # [cells]
    budget: int  # tokens in a pass

    def run(self, new_cache: Callable[[int, Tensor], AnyKVCache]) -> tuple[Tensor, Tensor, AnyKVCache]:
        """Each cell's logits and steering measures, and a cache that holds the prompts."""
        order, logits, measures, kv_cache = [], [], [], None
        longest = max(map(len, self.prompts))
        for grid, tree in self._grids():
            cells = torch.tensor(grid, device=self.model.device).flatten()
            output, measured, (rows, paths) = self._read(grid, tree)
            layers, places = output.past_key_values.layers, (rows[:, None], pad(paths, (0, longest - paths.shape[1])))
            kv_cache = kv_cache or new_cache(len(layers), layers[0].keys)
            for index, layer in enumerate(layers):
                by_row = (each.expand(len(grid), -1, -1, -1).transpose(1, 2) for each in (layer.keys, layer.values))
                kv_cache.store(index, cells, *(each[places].transpose(1, 2) for each in by_row))
            order.append(cells)
            logits.append(output.logits[:, 0])
            measures.append(measured)
        assert kv_cache is not None
        back = torch.cat(order).argsort()
        return torch.cat(logits)[back], torch.cat(measures)[back], kv_cache

    def _grids(self) -> Iterator[tuple[Grid, PrefixTree | None]]:
        """Each with the tree of a row's prompts, if it has several."""
        alone = set(range(len(self.prompts)))
        # A GPU reads the repeats in less time than it takes to launch another pass.
        for by_prompt in self._alike() if self.model.device.type == "cpu" else []:
            if sum(map(len, by_prompt)) >= SHARED_CELLS:
                yield from self._shared_grids(by_prompt)
                alone.difference_update(*by_prompt)
        rows = [[cell] for cell in sorted(alone)]
        together = max(1, self.budget // max((len(self.prompts[cell]) for cell in alone), default=1))
        for first in range(0, len(rows), together):
            yield rows[first : first + together], None

    def _alike(self) -> list[list[list[int]]]:
        """Groups of prompts that have the same conditions. Each prompt is its cells, in the conditions' order."""
        # In a tree, one prompt that overflows float16 would take its neighbours with it.
        shares = can_share(self.model, self.prompts) and self.model.dtype != torch.float16
        conditions = self.condition.tolist()
        by_prompt: dict[Tokens, list[int]] = {}
        for cell in sorted(range(len(self.prompts)), key=lambda cell: (self.prompts[cell], conditions[cell])):
            by_prompt.setdefault(self.prompts[cell], []).append(cell)
        groups: dict[object, list[list[int]]] = {}
        for prompt, cells in by_prompt.items():
            groups.setdefault(tuple(conditions[cell] for cell in cells) if shares else prompt, []).append(cells)
        return list(groups.values())

    def _shared_grids(self, by_prompt: list[list[int]]) -> Iterator[tuple[Grid, PrefixTree | None]]:
        has_room = self.budget == most_prefill_tokens(self.model.device)  # or else the memory set the budget
        while by_prompt:
            texts = [self.prompts[cells[0]] for cells in by_prompt]
            nodes = self.budget // min(len(by_prompt[0]), SHARED_CONDITIONS)
            count = Shared.fitting(texts, nodes if has_room else nodes - len(texts[0]))
            together = max(SHARED_CELLS * has_room, 1, self.budget // prefixes.node_count(texts[:count]))
            rows = [list(row) for row in zip(*by_prompt[:count], strict=True)]
            passes = -(-len(rows) // together)
            tree = PrefixTree(texts[:count]) if count > 1 else None
            yield from ((rows[first::passes], tree) for first in range(passes))
            by_prompt = by_prompt[count:]

    def _read(self, grid: Grid, tree: PrefixTree | None) -> tuple[Any, Tensor, tuple[Tensor, Tensor]]:
        """The model's output and the steering's measures for each cell, with its row and its places in that row."""
        model, device = self.model, self.model.device
        prompts = [self.prompts[cell] for row in grid for cell in row]
        rows = torch.arange(len(grid), device=device).repeat_interleave(len(grid[0]))
        options: dict[str, Any] = {}
        if tree:
            tokens, paths = tree.tokens, pad_sequence(tree.paths, batch_first=True).repeat(len(grid), 1)
            # The model's own cache would keep only a sliding window of the row, which is longer than any prompt.
            options = {"position_ids": tree.positions, "tree": tree, "past_key_values": DynamicCache()}
        else:  # padding on the right needs no mask: no real position attends to it
            tokens, _ = model.padded(prompts[:1] if len(set(prompts)) == 1 else prompts)
            paths = torch.arange(tokens.shape[1], device=device).expand(len(prompts), -1)
        # Rows of equal tokens enter as one, and the steering hook fans it out, so the blocks before it run once.
        tokens = tokens if self.steering.fans_out else tokens.expand(len(grid), -1)
        ends = torch.tensor([[model.opening_length(each), len(each) - 1] for each in prompts], device=device)
        last = paths.gather(1, ends[:, 1:])[:, 0]
        cell, opening = (torch.arange(paths.shape[1], device=device) < ends[:, :1]).nonzero().T
        ordinary = torch.ones(len(grid), tokens.shape[1], dtype=torch.bool, device=device)
        ordinary[rows[cell], paths[cell, opening]] = False
        condition = self.condition[[row[0] for row in grid]]
        places = PromptPlaces(ordinary, rows, last, tree.positions if tree else paths[:1])
        with (
            self.steering.applied(condition, places) as measured,
            model.head_input(lambda states: states.expand(len(grid), -1, -1)[rows, last, None]),
            model.attention(prefixes.ATTENTION if options else model.config._attn_implementation),
        ):
            output = model.network(tokens, attention_mask=torch.ones_like(tokens), use_cache=True, **options)
        return output, measured, (rows, paths)
