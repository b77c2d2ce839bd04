"""A sentence encoder: one vector for each text, the mean of its tokens' last hidden states."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import AutoModel, AutoTokenizer
from transformers.utils import logging

from octopus_check.core.data.models import ModelSource
from octopus_check.core.errors import ClaimError, explained
from octopus_check.engine.loading.cores import inference
from octopus_check.engine.model.packing import can_pack, pack_linear_layers

BATCH_TOKENS = 1024


class Encoder:
    def __init__(self, source: ModelSource, device: torch.device, stock: bool) -> None:
        self.source, self._device = source, device
        logging.disable_progress_bar()
        with explained(f"cannot load model {source.name}"):
            self._tokenizer = AutoTokenizer.from_pretrained(source.folder)
            network, report = AutoModel.from_pretrained(source.folder, dtype=torch.float32, output_loading_info=True)
            self._network = network.to(device).eval()
        if missing := sorted(report["missing_keys"]):
            raise ClaimError(f"model {source.name} lacks weights, which would be random: {', '.join(missing[:3])}")
        self._network.pooler = None  # its output is not used
        if not stock and can_pack(device):
            pack_linear_layers(self._network)

    def embed(self, texts: Sequence[str]) -> Iterator[tuple[int, NDArray[np.float32]]]:
        """A batch holds texts of one length, so that nothing is padded."""
        # A text that spells out a special token, such as `<pad>`, is read as its characters.
        tokens = self._tokenizer(list(texts), split_special_tokens=True, verbose=False)["input_ids"]
        longest = self._tokenizer.model_max_length
        ordered = sorted(range(len(texts)), key=lambda index: -len(tokens[index]))
        for length, alike in itertools.groupby(ordered, key=lambda index: len(tokens[index])):
            own, rows = list(alike), max(1, BATCH_TOKENS // length)
            if length > longest:
                shown = texts[own[0]][:60]
                raise ClaimError(f"{shown!r}… has {length} tokens, and model {self.source.name} reads {longest}")
            for start in range(0, len(own), rows):
                batch = own[start : start + rows]
                yield from zip(batch, self._pooled([tokens[index] for index in batch]), strict=True)

    @inference()
    def _pooled(self, tokens: list[list[int]]) -> NDArray[np.float32]:
        with explained(f"model {self.source.name} failed"):
            states = self._network(input_ids=torch.tensor(tokens, device=self._device)).last_hidden_state
        pooled: NDArray[np.float32] = states.mean(dim=1).cpu().numpy()
        return pooled
