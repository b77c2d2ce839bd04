"""The engine's work on whole dictionaries of features."""

from collections.abc import Callable, Collection, Iterator, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from octopus_check.core.data.hook_points import HookPoint, Sinks
from octopus_check.core.data.models import ModelSource, SaeSource, Tokens
from octopus_check.core.data.sae_measurements import (
    ACTIVE_ENTRY,
    FEATURE_RECORD,
    TOP_WINDOWS,
    FeatureStatistics,
    LensEnds,
    Neighbours,
    Reconstruction,
    Scored,
    Window,
)
from octopus_check.engine.model import passes
from octopus_check.engine.model.network import Model
from octopus_check.engine.model.passes import finite, in_parts
from octopus_check.engine.model.taps import States, Taps
from octopus_check.engine.reading import lens, reconstruction
from octopus_check.engine.reading.neighbours import SAME_DIRECTION, distinct, neighbours, units
from octopus_check.engine.saes.sae import Sae


def _counted(
    model: Model, windows: Sequence[Window], hooks: Collection[HookPoint], sinks: Sinks
) -> Iterator[tuple[int, Tensor, States]]:
    """In any order: a window's index, the places in its `read` that are no attention sinks, and their activations."""
    taps = Taps(model, hooks, sinks)
    for index, joined in passes.read(model, [window.tokens for window in windows], taps):
        states, ordinary = taps.apart(joined[list(windows[index].read)])
        yield index, ordinary.nonzero()[:, 0], {hook: states[hook][ordinary] for hook in hooks}


class _Running:
    def __init__(self, features: int) -> None:
        self.tokens = 0
        self.fired, self.totals = torch.zeros(features, dtype=torch.long), torch.zeros(features, dtype=torch.float64)
        self.top_values = torch.zeros(features, TOP_WINDOWS)
        self.top_windows, self.top_tokens = torch.zeros(2, features, TOP_WINDOWS, dtype=torch.int32)

    def add(self, window: int, tokens: Tensor, states: Tensor, encode: Callable[[Tensor], Tensor]) -> None:
        largest, strongest = torch.zeros(len(self.fired)), torch.zeros(len(self.fired), dtype=torch.int32)
        for own_tokens, own_states in in_parts(len(self.fired), tokens, states):
            activations = encode(own_states).clamp_(min=0)
            self.totals += activations.sum(0).cpu()
            values, places = (each.cpu() for each in activations.max(0))
            strongest = torch.where(values > largest, own_tokens[places], strongest)
            largest = largest.maximum(values)
            self.fired += activations.sign_().sum(0).long().cpu()  # much faster than count_nonzero on a CPU
        self.tokens += len(states)
        self._rank(window, largest, strongest)

    def _rank(self, window: int, largest: Tensor, strongest: Tensor) -> None:
        """The window takes the place of a feature's weakest top window, wherever it beats that."""
        weakest, places = self.top_values.min(1)
        beaten = (largest > weakest).nonzero()[:, 0]
        at = beaten, places[beaten]
        self.top_values[at], self.top_windows[at], self.top_tokens[at] = largest[beaten], window, strongest[beaten]

    def statistics(self) -> FeatureStatistics:
        records = np.empty(len(self.fired), FEATURE_RECORD)
        records["tokens"], records["total"] = self.fired.numpy(), self.totals.numpy()
        order = self.top_values.argsort(dim=1, descending=True, stable=True)
        records["top_values"] = self.top_values.gather(1, order).numpy()
        records["top_windows"] = self.top_windows.gather(1, order).numpy()
        records["top_tokens"] = self.top_tokens.gather(1, order).numpy()
        return FeatureStatistics(self.tokens, records)


@torch.inference_mode()
def statistics(
    model: Model, sae: Sae, windows: Sequence[Window], sinks: Sinks, advance: Callable[[], object]
) -> FeatureStatistics:
    running = _Running(sae.feature_count)
    for index, places, states in _counted(model, windows, [sae.hook], sinks):
        if len(places):
            tokens = torch.tensor(windows[index].tokens, dtype=torch.int32)[list(windows[index].read)]
            running.add(index, tokens[places.cpu()], states[sae.hook], sae.encode)
        advance()
    return running.statistics()


@torch.inference_mode()
def active(model: Model, sae: Sae, windows: Sequence[Window], sinks: Sinks) -> Iterator[tuple[int, NDArray[np.void]]]:
    for index, places, states in _counted(model, windows, [sae.hook], sinks):
        parts = in_parts(sae.feature_count, states[sae.hook], places)
        yield index, np.concatenate([_entries(sae.encode(inputs), own) for inputs, own in parts])


def _entries(activations: Tensor, places: Tensor) -> NDArray[np.void]:
    rows, features = (activations > 0).nonzero().T
    entries = np.empty(len(rows), ACTIVE_ENTRY)
    entries["token"], entries["feature"] = places[rows].cpu().numpy(), features.cpu().numpy()
    entries["value"] = activations[rows, features].cpu().numpy()
    return entries


@torch.inference_mode()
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

    def statistics(
        self,
        source: ModelSource,
        sae: SaeSource,
        windows: Sequence[Window],
        sinks: Sinks,
        advance: Callable[[], object],
    ) -> FeatureStatistics:
        return statistics(self.model(source), self.sae(sae), windows, sinks, advance)

    def active(
        self, source: ModelSource, sae: SaeSource, windows: Sequence[Window], sinks: Sinks
    ) -> Iterator[tuple[int, NDArray[np.void]]]:
        return active(self.model(source), self.sae(sae), windows, sinks)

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
