"""What each mode of edit adds to the activations, looked up for each row in tables on the device."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from octopus_check.datatypes.requests import Edit
from octopus_check.engine.saes import Sae

ENCODED_VALUES = 2**24  # SAE activations at a time, if memory allows; a clamp holds a few copies of them

Edits = list[list[Edit]]  # for each condition
Change = Callable[[Tensor, Tensor], Tensor]  # activations [rows, positions, width], condition [rows] -> what to add
# The SAE's inputs and the activations that it writes to, each [tokens, its width], condition [tokens] -> what to add
EncodedChange = Callable[[Tensor, Tensor, Tensor], Tensor]


def adding(edits: Edits, width: int, device: torch.device) -> Change:
    sums = [sum((edit.vectors[0] for edit in own), np.zeros(width, np.float32)) for own in edits]
    table = torch.tensor(np.stack(sums), device=device)
    return lambda _states, condition: table[condition, None]


def ablating(edits: Edits, width: int, device: torch.device) -> Change:
    rank = max(sum(len(edit.vectors) for edit in own) for own in edits)
    bases, shares = np.zeros((len(edits), rank, width), np.float32), np.zeros((len(edits), 1, rank), np.float32)
    for row, own in enumerate(edits):
        for column, (vector, share) in enumerate((v, edit.levels[0]) for edit in own for v in edit.vectors):
            bases[row, column], shares[row, 0, column] = vector, share
    basis_table, share_table = torch.tensor(bases, device=device), torch.tensor(shares, device=device)
    wholes = [[[sum(edit.levels[0] for edit in own if not len(edit.vectors))]] for own in edits]
    whole_table = torch.tensor(wholes, device=device, dtype=torch.float32)

    def change(states: Tensor, condition: Tensor) -> Tensor:
        basis = basis_table[condition]
        along = ((states @ basis.mT) * share_table[condition]) @ basis
        return along.addcmul_(states, whole_table[condition]).neg_()

    return change


def clamping(edits: Edits, sae: Sae, device: torch.device) -> EncodedChange:
    count = sae.network.cfg.d_sae
    held = [{f: level for edit in own for f, level in zip(edit.features, edit.levels, strict=True)} for own in edits]
    # Short rows are padded with a feature past the last, which is then cut off.
    padded = [[*own.items(), *[(count, 0.0)] * (max(map(len, held)) - len(own))] for own in held]
    features = torch.tensor([[feature for feature, _ in own] for own in padded], device=device)
    levels = torch.tensor([[level for _, level in own] for own in padded], device=device, dtype=torch.float32)

    def change(inputs: Tensor, _outputs: Tensor, condition: Tensor) -> Tensor:
        wanted = levels.new_full((len(inputs), count + 1), torch.nan)
        wanted = wanted.scatter_(1, features[condition], levels[condition])[:, :count]
        return sae.clamping_change(inputs, ~wanted.isnan(), wanted)

    return change


def reconstructing(edits: Edits, sae: Sae, device: torch.device) -> EncodedChange:
    shares = torch.tensor([[sum(edit.levels[0] for edit in own)] for own in edits], device=device, dtype=torch.float32)

    def change(inputs: Tensor, outputs: Tensor, condition: Tensor) -> Tensor:
        return shares[condition] * (sae.reconstruct(inputs) - sae.target(outputs))

    return change


def in_parts(change: EncodedChange, sae: Sae, encoded_values: int) -> EncodedChange:
    tokens = max(1, encoded_values // sae.network.cfg.d_sae)

    def bounded(*columns: Tensor) -> Tensor:
        return torch.cat([change(*part) for part in zip(*(each.split(tokens) for each in columns), strict=True)])

    return bounded
