"""A model's files, as its facts and as a network on its device."""

import tempfile
import warnings
import weakref
from pathlib import Path
from typing import Any

import torch
from accelerate import init_empty_weights
from safetensors import safe_open
from torch import nn
from transformers import (
    MODEL_FOR_CAUSAL_LM_MAPPING,
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    AutoTokenizer,
    GenerationConfig,
)
from transformers.utils import logging

from octopus_check.core.data.models import ModelFacts, ModelSource
from octopus_check.core.data.tokenizer import PromptTokenizer
from octopus_check.core.errors import ClaimError, explained
from octopus_check.engine.loading import devices
from octopus_check.engine.model import packing

UNSTATED_CONTEXT = 2048
# transformers lists them only as models of images and text, but on text alone they are plain decoders.
VISION_WRAPPERS = frozenset({"mistral3"})
SEVERAL_STREAMS = frozenset({"gemma3n", "gemma3n_text"})
HALVES = {"BF16": torch.bfloat16, "F16": torch.float16}


class TransformersTokenizer(PromptTokenizer):
    def __init__(self, source: ModelSource) -> None:
        with explained(f"cannot load the tokenizer of model {source.name}"):
            backend = AutoTokenizer.from_pretrained(source.folder, trust_remote_code=source.trust_remote_code)
        super().__init__(source.name, backend)


def read_config(source: ModelSource) -> Any:
    with explained(f"cannot read the configuration of model {source.name}"):
        config = AutoConfig.from_pretrained(source.weights_folder, trust_remote_code=source.trust_remote_code)
    kind = config.model_type
    if kind in SEVERAL_STREAMS:
        raise ClaimError(
            f"model {source.name} cannot be steered: Gemma 3n passes several residual streams from block to block"
        )
    is_own_code = source.trust_remote_code and "AutoModelForCausalLM" in getattr(config, "auto_map", {})
    if not (is_own_code or type(config) in MODEL_FOR_CAUSAL_LM_MAPPING or kind in VISION_WRAPPERS):
        raise ClaimError(f"model {source.name} cannot be steered: transformers has no causal language model of {kind}")
    return config


def read_facts(source: ModelSource, tokenizer: TransformersTokenizer) -> ModelFacts:
    """The model's shape and EOS tokens, without loading its weights."""
    config = read_config(source)
    with explained(f"cannot read the configuration of model {source.name}"):
        folders = [each for each in (source.folder, source.weights_folder) if _has_generation_config(each)]
        generation = (
            GenerationConfig.from_pretrained(folders[0]) if folders else GenerationConfig.from_model_config(config)
        )
        text = config.get_text_config()
        stop = generation.eos_token_id if generation.eos_token_id is not None else tokenizer.eos
        return ModelFacts(
            width=text.hidden_size,
            layers=text.num_hidden_layers,
            context=_context_length(text),
            stop=sorted({stop} if isinstance(stop, int) else set(stop or ())),
        )


def _has_generation_config(folder: str) -> bool:
    return (Path(folder) / "generation_config.json").is_file()


def _context_length(config: Any) -> int:
    rope = getattr(config, "rope_parameters", None) or {}
    if rope.get("rope_type") == "longrope":
        # Past this length its frequencies follow the batch's longest row, so samples would depend on their batch.
        return int(rope["original_max_position_embeddings"])
    return int(getattr(config, "max_position_embeddings", None) or getattr(config, "max_seq_len", UNSTATED_CONTEXT))


def _auto_class(config: Any) -> Any:
    return AutoModelForImageTextToText if config.model_type in VISION_WRAPPERS else AutoModelForCausalLM


class ModelLoader:
    def __init__(self, source: ModelSource, device: torch.device, any_gpu: bool) -> None:
        """With `any_gpu`, a model that is too large for `device` may take the other GPUs too."""
        self.source, self.device, self.any_gpu = source, device, any_gpu
        self.config, self.dtype = read_config(source), getattr(torch, source.dtype)
        self.kind = _auto_class(self.config)
        with init_empty_weights(include_buffers=False):
            self.skeleton = self.kind.from_config(
                self.config, dtype=self.dtype, trust_remote_code=source.trust_remote_code
            )
        self.skeleton.tie_weights()

    def load(self) -> Any:
        try:
            network = self._from_pretrained(self.dtype, self._placement())
        except (RuntimeError, MemoryError) as error:
            if not devices.is_out_of_memory(error):
                raise
            raise devices.too_little_memory(self.device, "the weights", self.source) from error
        self._warn_if_offloaded(network)
        if self.source.adapter:
            from octopus_check.engine.loading import adapters  # peft takes time to import

            adapters.attach(network, self.source)
            if self.dtype == torch.float32 and not is_spread(network):  # 16 bits would round a small change away
                adapters.merge(network)
        return network

    def load_for_packing(self) -> Any:
        """A float32 network whose linear layers, which must then be packed, keep a 16-bit checkpoint's own weights."""
        is_quantised = getattr(self.config, "quantization_config", None) is not None
        if self.source.adapter or self.source.trust_remote_code or is_quantised or not (half := self._stored_half()):
            return self.load()
        network = self._from_pretrained(half, {})  # maps the files, and copies nothing
        stored = {layer: layer.weight.detach() for layer in network.modules() if type(layer) in packing.LINEAR_KINDS}
        for layer in stored:
            del layer.weight
        network.float()
        for layer, weight in stored.items():
            layer.weight = nn.Parameter(weight, requires_grad=False)
        network.config.dtype = self.dtype
        self._restore_constants(network)
        return network

    def _restore_constants(self, network: Any) -> None:
        """Those that a model works out for itself, such as Gemma's scale of its embedding, were rounded to 16 bits."""
        saved = network.state_dict()
        for name, exact in self.skeleton.named_buffers():
            if name not in saved:
                network.get_buffer(name).copy_(exact)

    def _stored_half(self) -> torch.dtype | None:
        kinds = set()
        for path in Path(self.source.weights_folder).glob("model*.safetensors"):
            with safe_open(path, "pt") as file:
                kinds |= {file.get_slice(name).get_dtype() for name in file.keys()}  # noqa: SIM118
        floats = [kind for kind in kinds if "F" in kind]
        return HALVES.get(floats[0]) if len(floats) == 1 else None

    def _placement(self) -> dict[str, Any]:
        return devices.placement(self.skeleton.num_parameters() * self.dtype.itemsize, self.device, self.any_gpu)

    def _from_pretrained(self, dtype: torch.dtype | None, placement: dict[str, Any]) -> Any:
        logging.disable_progress_bar()
        offload = tempfile.TemporaryDirectory(prefix="octopus-check-") if "max_memory" in placement else None
        network, report = self.kind.from_pretrained(
            self.source.weights_folder,
            dtype=dtype,
            trust_remote_code=self.source.trust_remote_code,
            output_loading_info=True,
            offload_folder=offload and offload.name,
            **placement,
        )
        if offload:
            weakref.finalize(network, offload.cleanup)
        if missing := sorted(report["missing_keys"]):
            raise ClaimError(f"model {self.source.name} lacks weights, which would be random: {', '.join(missing[:3])}")
        return network

    def _warn_if_offloaded(self, network: Any) -> None:
        if slow := sorted(_places(network) & {"cpu", "disk"} - {self.device.type}):
            warnings.warn(
                f"model {self.source.name} does not fit {self.device}, so part of it runs slowly from the "
                f"{' and the '.join(slow)}; {devices.memory_advice(self.source.dtype)}",
                stacklevel=1,
            )


def _places(network: Any) -> set[str]:
    return {str(place) for place in getattr(network, "hf_device_map", {}).values()}


def is_spread(network: Any) -> bool:
    """Whether accelerate moves weights or activations between devices as the network runs."""
    return len(places := _places(network)) > 1 or "disk" in places
