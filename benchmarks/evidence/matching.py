"""How often `matches` takes chance for a counterpart, and how many counterparts it keeps, on small trained SAEs.

python -m benchmarks.evidence.matching FOLDER    # the SAEs are trained once, and kept there
"""

import sys
from pathlib import Path

import numpy as np
import torch
from sae_lens import TopKTrainingSAEConfig
from safetensors.torch import load_file
from transformers import AutoModel

from benchmarks.common import SAE, SMOLLM, row
from benchmarks.engine.trainers import GPT2, PYTHIA, Buffer, rows_of, with_sae_lens
from octopus_check.backend.reference_text import reference_text
from octopus_check.engine.reading.neighbours import distinct, neighbours, units
from octopus_check.stats.matching import NEAREST, Recurs, chance_level, chance_levels, recurring

LAYERS = {PYTHIA: 3, GPT2: 6, SMOLLM: 18}
FEATURES, ACTIVE, STEPS = 1024, 16, 800
ALPHA = 0.05


@torch.no_grad()
def states_of(model):
    """On the reference text, without attention sinks, centred and with a variance of 1."""
    network = AutoModel.from_pretrained(model, dtype=torch.float32)
    parts = rows_of(model, reference_text(), 64).split(16)
    states = torch.cat(
        [network(part, output_hidden_states=True).hidden_states[LAYERS[model] + 1][:, 1:] for part in parts]
    )
    states = states.flatten(0, 1)
    states = states[states.norm(dim=1) < 3 * states.norm(dim=1).median()]
    return (states - states.mean(0)) / (states - states.mean(0)).std()


def trained(folder, model):
    """Two seeds on the model's activations, and two on Gaussian noise of the same covariance, which has no features."""
    paths = {
        (data, seed): folder / f"{Path(model).name}-{data}-{seed}" for data in ("real", "noise") for seed in (1, 2)
    }
    if not all(path.exists() for path in paths.values()):
        real = states_of(model)
        values, axes = torch.linalg.eigh(real.T.cov())
        for (data, seed), path in paths.items():
            torch.manual_seed(seed)
            states = real if data == "real" else torch.randn_like(real) * values.clamp(min=0).sqrt() @ axes.T
            config = TopKTrainingSAEConfig(d_in=real.shape[1], d_sae=FEATURES, k=ACTIVE)
            with_sae_lens(path, model, f"blocks.{LAYERS[model]}.hook_resid_post", Buffer(states, {}), config, STEPS)
    return paths


def directions_of(path):
    return distinct(units(load_file(Path(path) / "sae_weights.safetensors")["W_dec"]))


def resampled(directions):
    """As many, drawn with their mean and covariance."""
    centred = directions - directions.mean(0)
    return units(directions.mean(0) + torch.randn(len(centred), len(centred)) @ centred / len(centred) ** 0.5)


def flipped(directions):
    """Mirrored along a random half of their principal axes. It keeps their covariance and every cosine among them."""
    axes = torch.linalg.eigh(directions.T @ directions)[1]
    return directions @ axes * torch.randn(len(axes)).sign() @ axes.T


def compare(model, label, own, other):
    found = neighbours(own, other, NEAREST)
    best, level = found.cosines[:, 0], chance_levels(found, ALPHA)
    isotropic = chance_level(ALPHA, found.directions, found.width, 0, 0, 0, 0)
    covariance = chance_level(ALPHA, found.directions, found.width, found.mean, found.spread, 0, 0)
    shares = [f"{(best > each).mean():.1%}" for each in (isotropic, covariance, level)]
    close = [f"{((best > level) & kept).sum()} of {kept.sum()}" for kept in (best > 0.7, tied(found))]
    least = Recurs(recurring(found, len(own), 0.01), 1e-6, "")
    counts = recurring(found, len(own), 0.7)
    row(
        Path(model).name,
        label,
        *shares,
        f"{np.median(level):.2f}",
        *close,
        bool(least.shown(ALPHA)),
        counts["matched"],
        counts["at_most"],
    )


def tied(found):
    """A weak cosine with a runner-up just behind it."""
    best, second = found.cosines[:, :2].T
    return (best > 0.3) & (best < 0.35) & (best - second < 0.01)


def main(folder, *models):
    row(
        "model",
        "against",
        "isotropic",
        "covariance",
        "ours",
        "median level",
        "above 0.7",
        "weak ties",
        "any share holds",
        "recur at 0.7",
        "at most",
    )
    for model in models or LAYERS:
        saes = {key: directions_of(path) for key, path in trained(Path(folder), model).items()}
        own, other = saes["real", 1], saes["real", 2]
        torch.manual_seed(0)
        compare(model, "isotropic directions", own, units(torch.randn_like(other)))
        compare(model, "the same mean and covariance", own, resampled(other))
        compare(model, "another seed, mirrored", own, flipped(other))
        compare(model, "an SAE of noise", own, saes["noise", 2])
        compare(model, "two SAEs of noise", saes["noise", 1], saes["noise", 2])
        compare(model, "another seed", own, other)
        if model == SMOLLM:
            compare(model, "the bundled SAE, mirrored", own, flipped(directions_of(SAE)))
            compare(model, "the bundled SAE", own, directions_of(SAE))


if __name__ == "__main__":
    main(*sys.argv[1:])
