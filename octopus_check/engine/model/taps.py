"""Taps on a model's hook points, and the test that a change at one reaches the output."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from octopus_check.core.data.hook_points import HookPoint, Sinks
from octopus_check.core.data.models import Tokens
from octopus_check.core.errors import ClaimError
from octopus_check.engine.loading.cores import inference
from octopus_check.engine.model import passes
from octopus_check.engine.model.hooks import attached
from octopus_check.engine.model.layouts import width_at
from octopus_check.engine.model.network import Model
from octopus_check.engine.model.passes import finite

States = dict[HookPoint, Tensor]
_VERIFIED: WeakKeyDictionary[Model, set[HookPoint]] = WeakKeyDictionary()


class Taps:
    """Several hook points in one pass, joined along their width."""

    def __init__(self, model: Model, hooks: Iterable[HookPoint], sinks: Sinks = ()) -> None:
        self.model, self.sinks = model, sinks
        self.hooks = sorted({*hooks, *(hook for hook, _ in sinks)})

    @contextmanager
    def __call__(self, catch: Callable[[Tensor], Tensor]) -> Iterator[None]:
        seen: list[Tensor] = []

        def keep(states: Tensor) -> Tensor:
            if len(seen) + 1 == len(self.hooks):
                return catch(torch.cat([*seen, states], -1) if seen else states)
            seen.append(states.clone())
            return states

        with ExitStack() as attachments:
            for hook in self.hooks:
                attachments.enter_context(attached(self.model, hook, keep))
            yield

    def apart(self, joined: Tensor) -> tuple[States, Tensor]:
        """The activations [tokens, width] at each hook point, and which tokens are no attention sinks."""
        widths = [width_at(self.model.config, hook) for hook in self.hooks]
        states = dict(zip(self.hooks, finite(joined.float(), self.model).split(widths, -1), strict=True))
        return states, ordinary_tokens(states, self.sinks)


def ordinary_tokens(states: States, sinks: Sinks) -> Tensor:
    """Which tokens are no attention sinks."""
    ordinary = torch.ones_like(next(iter(states.values()))[:, 0], dtype=torch.bool)
    for hook, largest in sinks:
        ordinary &= states[hook].norm(dim=-1) <= largest
    return ordinary


def states_at(model: Model, texts: Sequence[Tokens], hooks: Iterable[HookPoint]) -> Iterator[tuple[int, States]]:
    """(index, the activations [length, width] at each hook point), in any order."""
    taps = Taps(model, hooks)
    return ((index, taps.apart(joined)[0]) for index, joined in passes.read(model, texts, taps))


@inference()
def residuals(model: Model, texts: Sequence[Tokens], hook: HookPoint) -> Iterator[tuple[int, Tensor]]:
    """(index, the activations [length, width] at `hook`), in any order."""
    yield from ((index, states[hook]) for index, states in states_at(model, texts, [hook]))


@inference()
def verify_hook_point(model: Model, hook: HookPoint) -> None:
    """Refuse a model that ignores a change made at `hook`."""
    if hook in _VERIFIED.setdefault(model, set()):
        return
    probe = partial(passes.Padded(model, [(1, 2, 3)]).nodes, model.head_input)
    plain = probe()
    with attached(model, hook, lambda states: states.flip(-1)):
        changed = probe()
    if torch.equal(plain, changed):
        raise ClaimError(f"steering does not take effect: a change {hook} never reaches the output")
    _VERIFIED[model].add(hook)
