"""How far one unit of a feature's activation moves the model's activations."""

from collections.abc import Iterator, Sequence

import torch

from octopus_check.engine.saes import Sae

BATCH = 64


def decoder_norms(sae: Sae, features: Sequence[int], typical_norm: float) -> Iterator[float]:
    """Decoded, and not read from the decoder's rows: some SAEs rescale their rows, or each token by its norm."""
    width = sae.network.cfg.d_in
    token = torch.linspace(-1, 1, width)
    token *= typical_norm / token.norm()
    for start in range(0, len(features), BATCH):
        own = list(features[start : start + BATCH])
        # A decode undoes the scaling of the encode before it. The last row stays 0, and decodes to the bias.
        activations = torch.zeros_like(sae.encode(token.expand(len(own) + 1, width)))
        activations[range(len(own)), own] = 1
        decoded = sae.network.decode(activations)
        yield from (decoded[:-1] - decoded[-1]).norm(dim=-1).tolist()
