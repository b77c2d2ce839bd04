"""SAEs in every format, reduced to a hook point, a decoder and an encoder."""

import hashlib
import itertools
import json
import struct
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from octopus_check.core.data.hook_points import HookPoint
from octopus_check.core.data.models import SaeFacts, SaeSource, StoredDecoder
from octopus_check.core.floats import STORED_AS
from octopus_check.engine.saes import hook_names, hub_registry, sae_loader

BLOCK_ROWS = 1024
ZIP_HEADER = struct.Struct("<26xHH")  # it ends with the lengths of the name and the extra field, which follow it
BATCH = 64


def _safetensors_spans(path: Path) -> list[range]:
    with path.open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        data_start = file.tell()
    offsets = (tensor["data_offsets"] for name, tensor in header.items() if name != "__metadata__")
    return [range(data_start + start, data_start + stop) for start, stop in offsets]


def _zip_spans(path: Path) -> Iterator[range]:
    """`torch.save` and `numpy.savez` both write a zip file, with an uncompressed member for each tensor."""
    with path.open("rb") as file, zipfile.ZipFile(file) as archive:
        for member in archive.infolist():
            if member.compress_type == zipfile.ZIP_STORED:
                file.seek(member.header_offset)
                start = member.header_offset + ZIP_HEADER.size + sum(ZIP_HEADER.unpack(file.read(ZIP_HEADER.size)))
                yield range(start, start + member.file_size)


def _spans(name: str, path: Path) -> list[range]:
    """The bytes of each tensor, perhaps after a header of its own."""
    if name.endswith(".safetensors"):
        return _safetensors_spans(path)
    return list(_zip_spans(path)) if zipfile.is_zipfile(path) else []


def _candidates(name: str, path: Path, features: int, width: int, divisor: float) -> Iterator[StoredDecoder]:
    for span, dtype, transposed in itertools.product(_spans(name, path), STORED_AS, (False, True)):
        offset = span.stop - features * width * np.dtype(STORED_AS[dtype]).itemsize
        if offset >= span.start:
            yield StoredDecoder(name, offset, dtype, features, width, transposed, divisor)


def _holds(candidate: StoredDecoder, path: Path, decoder: NDArray[np.float32]) -> bool:
    """Every value is compared, since directions go into cache keys. The first row rules most candidates out."""
    edges = [0, *range(1, len(decoder), BLOCK_ROWS), len(decoder)]
    with np.errstate(all="ignore"):  # bytes that are read as the wrong dtype overflow
        return all(
            np.array_equal(candidate.rows(path, start, stop), decoder[start:stop])
            for start, stop in itertools.pairwise(edges)
        )


def find_decoder(decoder: NDArray[np.float32], files: Mapping[str, Path], divisor: float) -> StoredDecoder | None:
    """None if the files are compressed, or if the loader computes the decoder from them."""
    features, width = decoder.shape
    for name, path in files.items():
        for candidate in _candidates(name, path, features, width, divisor):
            if _holds(candidate, path, decoder):
                return candidate
    return None


def _encoding_fault(config: Any, hook: HookPoint) -> str | None:
    if config.architecture() == "temporal":
        return "is temporal: a token's features depend on all earlier tokens, and here each token is encoded alone"
    if config.normalize_activations == "expected_average_only_in":
        return "expects rescaled inputs, and its files do not hold the factor"
    if hook.place == "z" and (config.metadata.model_from_pretrained_kwargs or {}).get("fold_value_biases"):
        return "reads heads whose value biases TransformerLens had moved elsewhere, which the model's own still have"
    return None


class Sae:
    def __init__(self, source: SaeSource) -> None:
        self._loaded = sae_loader.load(source)
        self.network = self._loaded.network
        metadata = self.network.cfg.metadata
        self.hook, self.output_hook = hook_names.hook_points(metadata)
        self.centred = bool((metadata.model_from_pretrained_kwargs or {}).get("center_writing_weights"))

    def facts(self) -> SaeFacts:
        config = self.network.cfg
        # Settings such as k change the encoding as much as the weights do.
        settings = {name: value for name, value in config.to_dict().items() if name not in ("metadata", "device")}
        if self.output_hook != self.hook:  # an edit's key has only the place that it writes to
            settings["input"] = self.hook.key
            settings["output"] = self.output_hook.key
        if config.metadata.groupmax:
            settings["activation"] = "groupmax"
        weights = hashlib.sha256(repr((sorted(settings.items()), self.centred)).encode())
        for _, tensor in sorted(self.network.state_dict().items()):
            weights.update(tensor.cpu().contiguous().numpy())
        return SaeFacts(
            hook=self.hook,
            width=config.d_in,
            features=config.d_sae,
            weights=weights.hexdigest(),
            output_hook=self.output_hook,
            output_width=self.network.W_dec.shape[-1],
            encoding_fault=self._loaded.encoding_fault or _encoding_fault(config, self.hook),
            context_size=config.metadata.context_size,
            prepend_bos=config.metadata.prepend_bos,
            model_name=hub_registry.hub_name(config.metadata.model_name),
            neuronpedia_id=config.metadata.neuronpedia_id,
            decoder=find_decoder(self.network.W_dec.cpu().numpy(), self._loaded.files, self._loaded.input_scale),
        )

    @property
    def feature_count(self) -> int:
        return int(self.network.cfg.d_sae)

    def decoder_row(self, feature: int) -> NDArray[np.float32]:
        row: NDArray[np.float32] = self.network.W_dec[feature].cpu().numpy().copy()
        return row

    def _as_trained(self, states: Tensor, hook: HookPoint) -> Tensor:
        """TransformerLens can centre all that is written to the residual stream."""
        states = states.float()
        return states - states.mean(-1, keepdim=True) if self.centred and hook.in_stream else states

    def encode(self, inputs: Tensor) -> Tensor:
        """[..., width] -> [..., features]"""
        activations: Tensor = self.network.to(inputs.device).encode(self._as_trained(inputs, self.hook))
        return activations

    def reconstruct(self, inputs: Tensor) -> Tensor:
        """Its estimate of `target`. Unlike a decoding, it includes a transcoder's skip connection."""
        rebuilt: Tensor = self.network.to(inputs.device)(self._as_trained(inputs, self.hook))
        return rebuilt

    @property
    def has_skip(self) -> bool:
        return hasattr(self.network, "W_skip")

    def without_features(self, inputs: Tensor) -> Tensor:
        """What the bias and any skip connection give alone."""
        active = self.encode(inputs)
        rest: Tensor = self.network.decode(torch.zeros_like(active)) - self.network.decode(active)
        return self.reconstruct(inputs) + rest

    def target(self, outputs: Tensor) -> Tensor:
        """The activations at `output_hook`, as it was trained to give them."""
        return self._as_trained(outputs, self.output_hook)

    def contribution(self, inputs: Tensor, weights: Tensor) -> Tensor:
        """What the features write, each times its weight [..., features]."""
        whole: Tensor = self.network.decode(self.encode(inputs))
        # Each decode undoes the input scaling of the encode before it, so they come in pairs.
        rest: Tensor = self.network.decode(self.encode(inputs) * (1 - weights))
        return whole - rest

    def clamping_change(self, residual: Tensor, held: Tensor, levels: Tensor) -> Tensor:
        """What to add so that the `held` features decode at `levels`. The SAE's error term cancels, so it is kept."""
        # Each decode undoes the input scaling of the encode before it, so they come in pairs.
        clamped: Tensor = self.network.decode(torch.where(held, levels, self.encode(residual)))
        unclamped: Tensor = self.network.decode(self.encode(residual))
        return clamped - unclamped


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
