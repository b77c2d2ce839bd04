"""Measures how well an SAE reconstructs a model, at its own place and in other blocks."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import torch
from torch import Tensor

from octopus_check.core.data.hook_points import HookPoint
from octopus_check.core.data.models import Tokens
from octopus_check.core.data.passages import OUTSIZED
from octopus_check.core.data.sae_measurements import Reconstruction
from octopus_check.core.errors import ClaimError
from octopus_check.engine.loading.cores import inference
from octopus_check.engine.model.layouts import width_at
from octopus_check.engine.model.network import Model
from octopus_check.engine.model.passes import in_parts
from octopus_check.engine.model.taps import States, ordinary_tokens, states_at
from octopus_check.engine.saes.sae import Sae

Estimator = Callable[[Sae, Tensor], Tensor]
STREAM_PLACES = ("attn_out", "resid_mid", "mlp_out", "resid_post")
NEAREST = 0.95  # the share of the tokens that their centre is the mean of


def _errors(sae: Sae, inputs: Tensor, target: Tensor, estimate: Estimator = Sae.reconstruct) -> Tensor:
    parts = in_parts(sae.feature_count, inputs, target)
    return torch.cat([(estimate(sae, part) - wanted).square().sum(-1) for part, wanted in parts])


def variance_explained(sae: Sae, inputs: Tensor, outputs: Tensor) -> float:
    """The share of the variance about the mean. The mean alone explains nothing."""
    target = sae.target(outputs)
    return float(1 - _errors(sae, inputs, target).sum() / (target - target.mean(0)).square().sum())


def _centre(states: Tensor) -> Tensor:
    """The mean, without the farthest tokens. One that they had moved would make the others look easy to explain."""
    distances = (states - states.mean(0)).norm(dim=-1)
    return states[distances.topk(max(1, int(NEAREST * len(states))), largest=False).indices].mean(0)


def typical_share(sae: Sae, inputs: Tensor, outputs: Tensor, estimate: Estimator = Sae.reconstruct) -> float:
    """The median, over the tokens, of the share of a token's squared deviation that is explained."""
    target = sae.target(outputs)
    return float(1 - (_errors(sae, inputs, target, estimate) / (target - _centre(target)).square().sum(-1)).median())


def shuffled(states: Tensor) -> Tensor:
    centre = _centre(states)
    return centre + (states - centre).roll(1, -1)


def _hooks(sae: Sae, layer: int) -> tuple[HookPoint, ...]:
    """Where it would read and write in that layer, and then where attention sinks show."""
    reads, writes = replace(sae.hook, layer=layer), replace(sae.output_hook, layer=layer)
    return reads, writes, *writes.streams


def _ordinary(states: States, streams: Sequence[HookPoint]) -> Tensor:
    """Which tokens are no attention sinks, by the typical norm of these very tokens."""
    limits = tuple((stream, OUTSIZED * float(states[stream].norm(dim=-1).median())) for stream in streams)
    return ordinary_tokens(states, limits)


def ordinary_pair(sae: Sae, states: States, layer: int) -> tuple[Tensor, Tensor]:
    """Its inputs and its outputs in that layer, without attention sinks."""
    reads, writes, *streams = _hooks(sae, layer)
    ordinary = _ordinary(states, streams)
    return states[reads][ordinary], states[writes][ordinary]


def later_states(model: Model, texts: Sequence[Tokens], hooks: Collection[HookPoint]) -> States:
    """Of every position but the first."""
    found = [states for _, states in states_at(model, texts, hooks)]
    return {hook: torch.cat([states[hook][1:] for states in found]) for hook in set(hooks)}


def measured(sae: Sae, states: States, layers: Sequence[int]) -> Reconstruction:
    inputs, outputs = ordinary_pair(sae, states, sae.hook.layer)
    features = sae.feature_count
    firings = torch.stack([sae.encode(part).count_nonzero(0) for (part,) in in_parts(features, inputs)]).sum(0)
    others = [layer for layer in layers if layer != sae.hook.layer]
    return Reconstruction(
        layer=sae.hook.layer,
        place=sae.output_hook.place,
        explained=variance_explained(sae, inputs, outputs),
        typical=typical_share(sae, inputs, outputs),
        shuffled=typical_share(sae, shuffled(inputs), shuffled(outputs)),
        elsewhere=[(layer, typical_share(sae, *ordinary_pair(sae, states, layer))) for layer in others],
        l0=int(firings.sum()) / len(inputs),
        live=int(firings.count_nonzero()),
        features=features,
        tokens=len(inputs),
        skip_alone=typical_share(sae, inputs, outputs, Sae.without_features) if sae.has_skip else None,
    )


def with_its_place(sae: Sae, layers: Sequence[int]) -> list[int]:
    """Layer -1 has only the embedding and the input of block 0."""
    return [layer for layer in layers if sae.hook.place == "resid_post" or (layer >= 0) == sae.hook.inside_block]


def _other_places(model: Model, sae: Sae) -> Iterator[HookPoint]:
    """Those of its block for which its place could have been mistaken."""
    if sae.hook == sae.output_hook and sae.hook.in_stream and sae.hook.layer >= 0:
        for hook in (HookPoint(sae.hook.layer, place) for place in STREAM_PLACES if place != sae.hook.place):
            with suppress(ClaimError):  # the architecture lacks it
                width_at(model.config, hook)
                yield hook


@inference()
def reconstruction(
    model: Model, sae: Sae, texts: Sequence[Tokens], layers: Sequence[int], is_placed_by_study: bool
) -> Reconstruction:
    """How well the SAE reconstructs the texts at its place in those of `layers` that have it, which hold its own."""
    layers, others = with_its_place(sae, layers), list(_other_places(model, sae)) if is_placed_by_study else []
    states = later_states(model, texts, [*others, *(hook for layer in layers for hook in _hooks(sae, layer))])
    ordinary = _ordinary(states, sae.hook.streams)
    beside = [(hook.place, typical_share(sae, states[hook][ordinary], states[hook][ordinary])) for hook in others]
    return replace(measured(sae, states, layers), beside=beside)
