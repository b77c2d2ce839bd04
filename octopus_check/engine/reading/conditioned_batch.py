"""One batch of texts under one condition after another. The blocks below their edits run once for all."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cached_property, partial
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor

from octopus_check.core.data.hook_points import HookPoint
from octopus_check.core.data.models import SaeSource, Tokens
from octopus_check.core.data.requests import Edit
from octopus_check.core.errors import ClaimError
from octopus_check.engine.model.network import FAST_ARCHITECTURES, Model
from octopus_check.engine.model.passes import BatchLayout, Tap, finite
from octopus_check.engine.model.steering import INTENDED, LOST, VISITS, Steering, why_no_effect
from octopus_check.engine.saes.sae import Sae
from octopus_check.modes.base import mode_named

Edits = tuple[Edit, ...]
PROMPT, COMPLETION, OPENING, PADDING = range(4)  # what a token is, which decides the edits that it gets


def _by_role(edits: Edits) -> list[Edits]:
    def acting(phase: str) -> Edits:
        return tuple(replace(edit, positions="all") for edit in edits if edit.positions in ("all", phase))

    opening = tuple(edit for edit in acting("prompt") if mode_named(edit.mode).adds)  # it is an attention sink
    return [acting("prompt"), acting("completion"), opening, ()]


def last_untouched_block(edits: Edits, blocks: int) -> int:
    """The last block that computes what it would with no edits."""
    if not edits:
        return blocks - 1
    first = min(edit.hook for edit in edits)
    return first.block if first == HookPoint(first.block) else first.block - 1


class ConditionedBatch:
    def __init__(
        self,
        model: Model,
        layout: BatchLayout,
        texts: Sequence[tuple[Tokens, int]],
        conditions: Sequence[Edits],
        saes: Callable[[SaeSource], Sae],
    ) -> None:
        """`texts` are the layout's, each with the position at which its completion starts."""
        self.model, self.layout, self.texts, self.saes = model, layout, texts, saes
        # Elsewhere, a block may hand more than its output to later ones.
        can_skip = model.architecture in FAST_ARCHITECTURES and len(conditions) > 1
        self._resumes_after = {self._last_untouched(edits) for edits in conditions if edits and can_skip} - {-1}
        self._outputs: dict[int, Any] = {}

    def _last_untouched(self, edits: Edits) -> int:
        return max(-1, last_untouched_block(edits, len(self.model.blocks)))

    @cached_property
    def _roles(self) -> Tensor:
        roles = torch.full((self.layout.tokens.numel(),), PADDING, device=self.model.device)
        for path, (text, boundary) in zip(self.layout.paths, self.texts, strict=True):
            roles[path] = PROMPT
            roles[path[boundary:]] = COMPLETION
            roles[path[: min(boundary, self.model.opening_length(text))]] = OPENING
        return roles

    def run(self, edits: Edits, tap: Tap) -> tuple[Tensor, Tensor | None]:
        """The states [nodes, width] at `tap`, which is after every edit, and the steering's measures of each node."""
        with self._sharing(self._last_untouched(edits)):
            if not edits:
                return self.layout.nodes(tap), None
            steering = Steering(self.model, _by_role(edits), self.saes)
            with steering.over_tokens(self._roles, self.layout.indices) as measured:
                states = self.layout.nodes(tap)
        self._require_effect(edits, finite(measured, self.model), len(steering.hooks))
        return states, measured

    def _require_effect(self, edits: Edits, measured: Tensor, hooks: int) -> None:
        intended, lost = measured[:, [INTENDED, LOST]].sum(0).tolist()
        ran_everywhere = bool((measured[:, VISITS] == hooks).all())
        if cause := why_no_effect(edits, ran_everywhere, intended, lost, self.model.source.dtype):
            raise ClaimError(cause)

    @contextmanager
    def _sharing(self, untouched: int) -> Iterator[None]:
        """Resume from the latest kept output up to block `untouched`, and keep those that other conditions can use."""
        done = max((block for block in self._outputs if block <= untouched), default=-1)
        with ExitStack() as changes:
            for block in self.model.blocks[: done + 1]:  # their hooks still run
                changes.enter_context(patch.object(block, "forward", lambda *_, **__: self._outputs[done]))
            for index in self._resumes_after:
                if done < index <= untouched:
                    keep = partial(self._keep, index)
                    changes.enter_context(self.model.blocks[index].register_forward_hook(keep, prepend=True))
            yield

    def _keep(self, index: int, _block: object, _inputs: object, output: Any) -> None:
        self._outputs[index] = output
