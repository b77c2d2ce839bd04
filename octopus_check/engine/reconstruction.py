"""Measures how well an SAE reconstructs a model, at its own place and in other blocks."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from octopus_check.datatypes.models import Tokens
from octopus_check.datatypes.readings import OUTSIZED
from octopus_check.datatypes.reconstruction import Reconstruction
from octopus_check.engine.model import Model
from octopus_check.engine.parts import in_parts
from octopus_check.engine.reading import states_at
from octopus_check.engine.saes import Sae


def variance_explained(sae: Sae, inputs: Tensor, outputs: Tensor) -> float:
    """The share of the variance about the mean. The mean alone explains nothing."""
    rebuilt = torch.cat([sae.reconstruct(part) for (part,) in in_parts(sae.network.cfg.d_sae, inputs)])
    target = sae.target(outputs)
    return float(1 - (rebuilt - target).square().sum() / (target - target.mean(0)).square().sum())


def _without_sinks(inputs: Tensor, outputs: Tensor) -> tuple[Tensor, Tensor]:
    norms = torch.stack([inputs.norm(dim=-1), outputs.norm(dim=-1)])
    ordinary = (norms <= OUTSIZED * norms.median(1, keepdim=True).values).all(0)
    return inputs[ordinary], outputs[ordinary]


def _shuffled(states: Tensor) -> Tensor:
    return states.mean(0) + (states - states.mean(0)).roll(1, -1)


@torch.inference_mode()
def reconstruction(model: Model, sae: Sae, texts: Sequence[Tokens], layers: Sequence[int]) -> Reconstruction:
    """How well the SAE reconstructs the texts at its place in those of `layers` that have it, which hold its own.

    First positions are left out.
    """
    pairs = {
        layer: (replace(sae.hook, layer=layer), replace(sae.output_hook, layer=layer))
        for layer in layers
        if sae.hook.place == "resid_post" or (layer >= 0) == sae.hook.inside_block
    }
    found = [states for _, states in states_at(model, texts, [hook for pair in pairs.values() for hook in pair])]
    by_layer = {
        layer: _without_sinks(*(torch.cat([states[hook][1:] for states in found]) for hook in pair))
        for layer, pair in pairs.items()
    }
    own = by_layer.pop(sae.hook.layer)
    return Reconstruction(
        layer=sae.hook.layer,
        explained=variance_explained(sae, *own),
        shuffled=variance_explained(sae, *map(_shuffled, own)),
        elsewhere=[(layer, variance_explained(sae, *pair)) for layer, pair in by_layer.items()],
        place=sae.output_hook.place,
        transcodes=sae.hook != sae.output_hook,
    )
