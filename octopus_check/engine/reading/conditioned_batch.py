"""One batch of texts under one condition after another. The blocks below their edits run once for all."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple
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


class SteeredPass(NamedTuple):
    """A pass of a batch under its edits, which runs as far as it is asked."""

    # The states [nodes, width] at a tap after every edit, and the steering's measures of each node.
    run: Callable[[Tap], tuple[Tensor, Tensor | None]]
    last_block: int | None  # that has an edit
    unsteered: Tensor | None  # the output layer's input with no edits, where a probe needs it


def acting(edits: Edits, phase: str) -> Edits:
    """For a pass in which each token has a condition of its own, and counts as a prompt."""
    own = (edit for edit in edits if edit.positions in ("all", phase))
    return tuple(replace(edit, positions="all") if edit.positions == "completion" else edit for edit in own)


def _by_role(edits: Edits) -> list[Edits]:
    opening = tuple(edit for edit in acting(edits, "prompt") if mode_named(edit.mode).adds)  # it is an attention sink
    return [acting(edits, "prompt"), acting(edits, "completion"), opening, ()]


def last_edited_block(edits: Iterable[Edit]) -> int | None:
    return max((edit.hook.block for edit in edits), default=None)


def require_steered(model: Model, edits: Edits, measured: Tensor, hooks: int) -> None:
    intended, lost = finite(measured, model)[:, [INTENDED, LOST]].sum(0).tolist()
    ran_everywhere = bool((measured[:, VISITS] == hooks).all())
    if cause := why_no_effect(edits, ran_everywhere, intended, lost, model.source.dtype):
        raise ClaimError(cause)


@contextmanager
def resuming(model: Model, block: int, output: Callable[[], Any]) -> Iterator[None]:
    """Skip the blocks up to this one, whose output is known. Their hooks still run."""
    with ExitStack() as changes:
        for skipped in model.blocks[: block + 1]:
            changes.enter_context(patch.object(skipped, "forward", lambda *_, **__: output()))
        yield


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
        steering = Steering(self.model, _by_role(edits), self.saes) if edits else None
        with self._sharing(self._last_untouched(edits)):
            if steering is None:
                return self.layout.nodes(tap), None
            with steering.over_tokens(self._roles) as measured:
                states = self.layout.nodes(tap)
        require_steered(self.model, edits, measured, len(steering.hooks))
        return states, measured

    @contextmanager
    def _sharing(self, untouched: int) -> Iterator[None]:
        """Resume from the latest kept output up to block `untouched`, and keep those that other conditions can use."""
        done = max((block for block in self._outputs if block <= untouched), default=-1)
        with resuming(self.model, done, lambda: self._outputs[done]), ExitStack() as changes:
            for index in self._resumes_after:
                if done < index <= untouched:
                    keep = partial(self._keep, index)
                    changes.enter_context(self.model.blocks[index].register_forward_hook(keep, prepend=True))
            yield

    def _keep(self, index: int, _block: object, _inputs: object, output: Any) -> None:
        self._outputs[index] = output
