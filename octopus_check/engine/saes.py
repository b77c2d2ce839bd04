"""SAEs in every format that sae-lens reads, reduced to a hook point, a decoder and an encoder."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from octopus_check.common.errors import ClaimError, explained
from octopus_check.datatypes.hook_points import HookPoint
from octopus_check.datatypes.models import SaeFacts, SaeSource


def hub_repository(release: str, sae_id: str) -> str:
    from sae_lens.loading.pretrained_saes_directory import get_repo_id_and_folder_name

    with explained(f"cannot find SAE {release} {sae_id}"):
        repository: str = get_repo_id_and_folder_name(release, sae_id)[0]
    if "/" not in repository:
        raise ClaimError(f"SAE release {release!r} is neither in sae-lens's registry nor a hub repository (owner/name)")
    return repository


def _load(source: SaeSource) -> Any:
    # sae-lens takes seconds to import, and sweeps whose directions are cached do without it.
    from sae_lens import SAE
    from sae_lens.loading import pretrained_sae_loaders as loaders

    if source.id is not None:
        return SAE.from_pretrained(source.location, source.id, dtype="float32")
    sparsify = (Path(source.location) / "sae.safetensors").exists()
    converter = loaders.sparsify_disk_loader if sparsify else loaders.sae_lens_disk_loader
    return SAE.load_from_disk(source.location, dtype="float32", converter=converter)


class Sae:
    def __init__(self, source: SaeSource) -> None:
        with explained(f"cannot load SAE {source.name}"):
            self.network = _load(source).eval().requires_grad_(False)
        metadata = self.network.cfg.metadata
        self.hook = HookPoint.named(metadata.hook_name)
        self.output_hook = HookPoint.named(metadata.hook_name_out) if metadata.hook_name_out else self.hook
        self.centred = bool((metadata.model_from_pretrained_kwargs or {}).get("center_writing_weights"))

    def facts(self) -> SaeFacts:
        config = self.network.cfg
        # Settings such as k change the encoding as much as the weights do.
        settings = {name: value for name, value in config.to_dict().items() if name not in ("metadata", "device")}
        weights = hashlib.sha256(repr((sorted(settings.items()), self.centred)).encode())
        for _, tensor in sorted(self.network.state_dict().items()):
            weights.update(tensor.cpu().contiguous().numpy())
        encodes = config.normalize_activations != "expected_average_only_in"
        return SaeFacts(
            hook=self.hook,
            width=config.d_in,
            features=config.d_sae,
            weights=weights.hexdigest(),
            output_hook=self.output_hook,
            output_width=self.network.W_dec.shape[-1],
            encodes=encodes,
            context_size=config.metadata.context_size,
            prepend_bos=config.metadata.prepend_bos,
            model_name=config.metadata.model_name,
            neuronpedia_id=config.metadata.neuronpedia_id,
        )

    def decoder_row(self, feature: int) -> NDArray[np.float32]:
        row: NDArray[np.float32] = self.network.W_dec[feature].cpu().numpy().copy()
        return row

    def _input(self, residual: Tensor) -> Tensor:
        residual = residual.float()
        return residual - residual.mean(-1, keepdim=True) if self.centred else residual

    def encode(self, residual: Tensor) -> Tensor:
        """[..., width] -> [..., features]"""
        activations: Tensor = self.network.to(residual.device).encode(self._input(residual))
        return activations

    def variance_explained(self, parts: Sequence[Tensor]) -> float:
        """About the mean of all the parts' residuals [tokens, width]. The mean alone explains nothing."""
        inputs = self._input(torch.cat(list(parts)))
        rebuilt = torch.cat([self.network.decode(self.encode(part)) for part in parts])
        return float(1 - (rebuilt - inputs).square().sum() / (inputs - inputs.mean(0)).square().sum())

    def clamping_change(self, residual: Tensor, held: Tensor, levels: Tensor) -> Tensor:
        """What to add so that the `held` features decode at `levels`. The SAE's error term cancels, so it is kept."""
        # Each decode undoes the input scaling of the encode before it, so they come in pairs.
        clamped: Tensor = self.network.decode(torch.where(held, levels, self.encode(residual)))
        unclamped: Tensor = self.network.decode(self.encode(residual))
        return clamped - unclamped
