"""What is read from the unsteered model: residuals and SAE activations."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from octopus_check.common.errors import ClaimError
from octopus_check.datatypes.features import Window
from octopus_check.datatypes.hook_points import HookPoint
from octopus_check.datatypes.models import Tokens
from octopus_check.datatypes.readings import Sinks
from octopus_check.engine import passes
from octopus_check.engine.hooks import attached
from octopus_check.engine.layouts import width_at
from octopus_check.engine.model import Model
from octopus_check.engine.parts import finite, in_parts
from octopus_check.engine.saes import Sae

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
        ordinary = torch.ones(len(joined), dtype=torch.bool, device=joined.device)
        for hook, largest in self.sinks:
            ordinary &= states[hook].norm(dim=-1) <= largest
        return states, ordinary


def states_at(model: Model, texts: Sequence[Tokens], hooks: Iterable[HookPoint]) -> Iterator[tuple[int, States]]:
    """(index, the activations [length, width] at each hook point), in any order."""
    taps = Taps(model, hooks)
    for batch in passes.read(model, texts, [0] * len(texts), taps):
        yield from ((index, taps.apart(joined)[0]) for index, joined in batch)


@torch.inference_mode()
def residuals(model: Model, texts: Sequence[Tokens], hook: HookPoint) -> Iterator[tuple[int, Tensor]]:
    """(index, the activations [length, width] at `hook`), in any order."""
    yield from ((index, states[hook]) for index, states in states_at(model, texts, [hook]))


def typical_norm(model: Model, texts: Sequence[Tokens], hook: HookPoint) -> float:
    # The first position's norm is many times any other's, so it is left out, and the median is taken.
    return float(torch.cat([states[1:].norm(dim=-1) for _, states in residuals(model, texts, hook)]).median())


class Counted(NamedTuple):
    """The tokens of a window that are read and are no attention sinks."""

    window: int
    places: Tensor  # in its `read`
    states: States


def counted(
    model: Model, windows: Sequence[Window], hooks: Collection[HookPoint], sinks: Sinks
) -> Iterator[list[Counted]]:
    """In batches, in any order."""
    taps = Taps(model, hooks, sinks)

    def of(index: int, joined: Tensor) -> Counted:
        states, ordinary = taps.apart(joined[list(windows[index].read)])
        return Counted(index, ordinary.nonzero()[:, 0], {hook: states[hook][ordinary] for hook in hooks})

    for batch in passes.read(model, [window.tokens for window in windows], [0] * len(windows), taps):
        yield [of(*each) for each in batch]


@torch.inference_mode()
def mean_activations(
    model: Model, sae: Sae, texts: Sequence[Sequence[Window]], sinks: Sinks
) -> Iterator[tuple[int, NDArray[np.float32]]]:
    """(index, each feature's mean activation over the tokens that count in a text's windows), in any order."""
    features = sae.network.cfg.d_sae
    yield from ((index, np.zeros(features, np.float32)) for index, own in enumerate(texts) if not own)
    owners = [index for index, own in enumerate(texts) for _ in own]
    begun: defaultdict[int, list[Tensor]] = defaultdict(list)
    for batch in counted(model, [window for own in texts for window in own], [sae.hook], sinks):
        for each in batch:
            begun[owners[each.window]].append(each.states[sae.hook])
        if done := [index for index, own in begun.items() if len(own) == len(texts[index])]:
            yield from zip(done, _means(sae, [torch.cat(begun.pop(index)) for index in done]), strict=True)


def _means(sae: Sae, texts: list[Tensor]) -> NDArray[np.float32]:
    features, device = sae.network.cfg.d_sae, texts[0].device
    lengths = torch.tensor([len(states) for states in texts], device=device)
    totals = torch.zeros(len(texts), features, device=device)
    for states, owners in in_parts(features, torch.cat(texts), torch.repeat_interleave(lengths)):
        totals.index_add_(0, owners, sae.encode(states))
    return (totals / lengths.clamp(min=1)[:, None]).cpu().numpy()


@torch.inference_mode()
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
