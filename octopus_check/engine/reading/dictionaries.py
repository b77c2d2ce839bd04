"""The engine's work on whole dictionaries of features."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import islice

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from octopus_check.core.data.hook_points import HookPoint, Sinks
from octopus_check.core.data.models import ModelSource, SaeSource, Tokens
from octopus_check.core.data.sae_measurements import (
    ACTIVE_ENTRY,
    Active,
    LensEnds,
    Neighbours,
    Neurons,
    Reconstruction,
    Scored,
    Window,
)
from octopus_check.engine.loading.cores import inference
from octopus_check.engine.model import passes
from octopus_check.engine.model.network import Model
from octopus_check.engine.model.passes import finite, in_parts
from octopus_check.engine.model.taps import States, Taps
from octopus_check.engine.reading import lens, reconstruction
from octopus_check.engine.reading.neighbours import SAME_DIRECTION, distinct, neighbours, units
from octopus_check.engine.saes.sae import Sae

ENCODED_TOGETHER = 64  # windows
ENCODED_VALUES = 2**26  # held at a time. With fewer, an SAE of 131,072 features spends half its time reading weights


def _counted(
    model: Model, windows: Sequence[Window], hooks: Collection[HookPoint], sinks: Sinks
) -> Iterator[tuple[int, Tensor, States]]:
    """In any order: a window's index, the places in its `read` that are no attention sinks, and their activations."""
    taps = Taps(model, hooks, sinks)
    for index, joined in passes.read(model, [window.tokens for window in windows], taps):
        states, ordinary = taps.apart(joined[list(windows[index].read)])
        yield index, ordinary.nonzero()[:, 0], {hook: states[hook][ordinary] for hook in hooks}


@inference()
def active(
    model: Model, encoder: Sae | Neurons, windows: Sequence[Window], sinks: Sinks
) -> Iterator[tuple[int, Active]]:
    """Windows are encoded together, since a short one would leave a wide SAE's product waiting for its weights."""
    counted = _counted(model, windows, [encoder.hook], sinks)
    while group := list(islice(counted, ENCODED_TOGETHER)):
        states = torch.cat([own[encoder.hook] for _, _, own in group])
        if isinstance(encoder, Neurons):
            entries = _entries([states[:, list(encoder.units)]])
        else:
            parts = math.ceil(len(states) * encoder.feature_count / ENCODED_VALUES)
            entries = _entries(map(encoder.encode, states.tensor_split(max(parts, 1))))
        ends = np.cumsum([len(places) for _, places, _ in group])
        by_window = np.split(entries, np.searchsorted(entries["token"], ends[:-1]))
        for (index, places, _), end, own in zip(group, ends, by_window, strict=True):
            own["token"] = places.cpu().numpy()[own["token"] - (end - len(places))]
            yield index, Active(len(places), own)


def _entries(parts: Iterable[Tensor]) -> NDArray[np.void]:
    """Of activations [tokens, features], with the tokens numbered across the parts."""
    found, done = [], 0
    for activations in parts:
        flat = activations.flatten()
        # On a CPU, numpy finds them several times as fast.
        at = torch.from_numpy(np.flatnonzero(flat.numpy() > 0)) if flat.is_cpu else (flat > 0).nonzero()[:, 0]
        found.append(entries := np.empty(len(at), ACTIVE_ENTRY))
        rows, entries["feature"] = np.divmod(at.cpu().numpy(), activations.shape[1])
        entries["token"], entries["value"] = rows + done, flat[at].cpu().numpy()
        done += len(activations)
    return np.concatenate(found)


@inference()
def errors(
    model: Model, sae: Sae, windows: Sequence[Window], sinks: Sinks
) -> Iterator[tuple[int, NDArray[np.float32]]]:
    for index, _, states in _counted(model, windows, [sae.hook, sae.output_hook], sinks):
        target = sae.target(states[sae.output_hook])
        error = fired = target.new_zeros(())
        for part, wanted in in_parts(sae.feature_count, states[sae.hook], target):
            error = error + (sae.reconstruct(part) - wanted).square().sum()
            fired = fired + sae.encode(part).count_nonzero()
        mean = target.sum(0) / max(len(target), 1)
        sums = torch.stack([target.new_tensor(len(target)), error, (target - mean).square().sum(), fired])
        yield index, finite(torch.cat([sums, mean]), model).cpu().numpy()


class FeatureEngine:
    """It implements `backend.protocol.FeatureBackend`, on the models and SAEs that the engine holds."""

    def __init__(self, model: Callable[[ModelSource], Model], sae: Callable[[SaeSource], Sae]) -> None:
        self.model, self.sae = model, sae

    def reconstruction(
        self, source: ModelSource, sae: SaeSource, sequences: Sequence[Tokens], layers: Sequence[int]
    ) -> Reconstruction:
        return reconstruction.reconstruction(self.model(source), self.sae(sae), sequences, layers, sae.hook is not None)

    def active(
        self, source: ModelSource, sae: SaeSource | Neurons, windows: Sequence[Window], sinks: Sinks
    ) -> Iterator[tuple[int, Active]]:
        return active(self.model(source), sae if isinstance(sae, Neurons) else self.sae(sae), windows, sinks)

    def errors(
        self, source: ModelSource, sae: SaeSource, windows: Sequence[Window], sinks: Sinks
    ) -> Iterator[tuple[int, NDArray[np.float32]]]:
        return errors(self.model(source), self.sae(sae), windows, sinks)

    def lens_ends(self, source: ModelSource, sae: SaeSource, features: Sequence[int], count: int) -> Iterator[LensEnds]:
        return lens.ends(self.model(source), self.sae(sae), features, count)

    def lens_ranks(
        self, source: ModelSource, sae: SaeSource, feature: int, texts: Sequence[str]
    ) -> tuple[dict[str, int], int]:
        return lens.ranks(self.model(source), self.sae(sae), feature, texts)

    def nearest(self, sae: SaeSource, direction: NDArray[np.float64], count: int) -> list[Scored[int]]:
        decoder = self._decoder(sae)
        cosines = decoder @ torch.from_numpy(direction).to(decoder) / decoder.norm(dim=-1)
        values, features = cosines.nan_to_num(0, 0, 0).topk(min(count, len(decoder)))
        return list(zip(features.tolist(), values.tolist(), strict=True))

    def neighbours(self, sae: SaeSource, direction: NDArray[np.float64], count: int) -> Neighbours:
        return neighbours(torch.from_numpy(direction)[None], units(self._decoder(sae)), count)

    def all_neighbours(self, sae: SaeSource, other: SaeSource, count: int) -> Neighbours:
        return neighbours(distinct(units(self._decoder(sae))), distinct(units(self._decoder(other))), count)

    def share_directions(self, sae: SaeSource, other: SaeSource) -> bool:
        first, second = self._decoder(sae).cpu(), self._decoder(other).cpu()
        if first.shape != second.shape:
            return False
        cosines = torch.einsum("fw,fw->f", first, second) / (first.norm(dim=-1) * second.norm(dim=-1))
        return bool((cosines[cosines.isfinite()] > SAME_DIRECTION).all())

    def _decoder(self, sae: SaeSource) -> Tensor:
        decoder: Tensor = self.sae(sae).network.W_dec
        return decoder
