"""A loaded model, and the few places where we reach into it."""

import inspect
import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import AutoConfig, AutoModelForCausalLM, GenerationConfig
from transformers.utils import logging

from octopus_check.common.errors import ClaimError, explained
from octopus_check.datatypes.hook_points import HookPoint
from octopus_check.datatypes.models import ModelFacts, ModelSource, Tokens
from octopus_check.engine.fused import FUSED_ARCHITECTURES, fuse_blocks
from octopus_check.engine.packing import can_pack, pack_linear_layers
from octopus_check.engine.prompts import Tokenizer

# What `generate` falls back on where the model's generation config is silent.
LIBRARY_SAMPLING = {"temperature": 1.0, "top_k": 50, "top_p": 1.0, "min_p": 0.0, "repetition_penalty": 1.0}
UNSTATED_CONTEXT = 2048
# Not cuDNN's, which plans anew for each length that it meets, and a step of decoding always brings a new one.
SDPA_BACKENDS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
# Their attention is a causal softmax and nothing more, so ours can stand in for it. Each has a parity test.
FAST_ARCHITECTURES = frozenset(
    {"gemma", "gemma2", "gemma3_text", "gpt2", "gpt_neox", "llama", "mistral", "olmo2", "phi3", "qwen2", "qwen3"}
)


def pick_device(name: str | None) -> torch.device:
    if name in (None, "auto"):
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    with explained(f"device {name!r} cannot be used"):
        return torch.empty(1, device=name).device


def nth_device(index: int) -> str | None:
    """The GPU of local worker `index`, since Dask assigns none."""
    return f"cuda:{index % torch.cuda.device_count()}" if torch.cuda.is_available() else None


def read_facts(source: ModelSource, tokenizer: Tokenizer) -> ModelFacts:
    """The model's shape and generation defaults, without loading its weights."""
    with explained(f"cannot read the configuration of model {source.name}"):
        config = AutoConfig.from_pretrained(source.folder, trust_remote_code=source.trust_remote_code)
        try:
            generation = GenerationConfig.from_pretrained(source.folder)
        except OSError:
            generation = GenerationConfig.from_model_config(config)
        text = config.get_text_config()
        stated = {name: getattr(generation, name, None) for name in LIBRARY_SAMPLING}
        stop = generation.eos_token_id if generation.eos_token_id is not None else tokenizer.eos
        return ModelFacts(
            width=text.hidden_size,
            layers=text.num_hidden_layers,
            context=_context_length(text),
            sampling=LIBRARY_SAMPLING | {name: value for name, value in stated.items() if value is not None},
            stop=sorted({stop} if isinstance(stop, int) else set(stop or ())),
        )


def _context_length(config: Any) -> int:
    rope = getattr(config, "rope_parameters", None) or {}
    if rope.get("rope_type") == "longrope":
        # Past this length its frequencies follow the batch's longest row, so samples would depend on their batch.
        return int(rope["original_max_position_embeddings"])
    return int(getattr(config, "max_position_embeddings", None) or getattr(config, "max_seq_len", UNSTATED_CONTEXT))


def _load(source: ModelSource) -> Any:
    logging.disable_progress_bar()
    loaded: Any = AutoModelForCausalLM.from_pretrained(
        source.folder,
        dtype=getattr(torch, source.dtype),
        trust_remote_code=source.trust_remote_code,
        output_loading_info=True,
    )
    network, report = loaded
    if missing := sorted(report["missing_keys"]):
        raise ClaimError(f"model {source.name} lacks weights, which would be random: {', '.join(missing[:3])}")
    return network


class Model:
    def __init__(
        self,
        source: ModelSource,
        tokenizer: Tokenizer,
        device: torch.device,
        network: Any = None,
        *,
        stock: bool = False,
    ) -> None:
        """`network` stands in for the source's weights. Unless it is to stay `stock`, it may be changed in place."""
        with explained(f"cannot load model {source.name}"):
            self.network: Any = (_load(source) if network is None else network).to(device).eval().requires_grad_(False)
        self.path_faults: dict[str, str | None] = {}  # what each path's trial found
        self.source, self.tokenizer, self.device = source, tokenizer, device
        self.config = self.network.config.get_text_config()
        self.dtype: torch.dtype = self.network.dtype
        self.parameters = inspect.signature(self.network.forward).parameters
        if "past_key_values" not in self.parameters:
            raise ClaimError(f"model {source.name} has no key-value cache; only transformer decoders can be steered")
        # Code that comes with a model can call itself `llama`, and compute anything.
        built_in = type(self.network).__module__.startswith("transformers.models.")
        # Every shortcut is for a known architecture, so with none the model runs as transformers wrote it.
        self.architecture: str | None = self.network.config.model_type if built_in and not stock else None
        if not stock and can_pack(device, self.dtype):
            if self.architecture in FUSED_ARCHITECTURES:
                fuse_blocks(self.network.get_decoder())
            pack_linear_layers(self.network)

    @cached_property
    def blocks(self) -> nn.ModuleList:
        for module in self.network.get_decoder().modules():
            if isinstance(module, nn.ModuleList) and len(module) == self.config.num_hidden_layers:
                return module
        raise ClaimError(f"cannot find the transformer blocks of model {self.source.name}")

    def attends_plainly(self, longest: int) -> bool:
        """Whether each position sees all before it, and no more, in a text of this length."""
        window = getattr(self.config, "sliding_window", None)
        return self.architecture in FAST_ARCHITECTURES and (not window or longest < window)

    @property
    def syncs_with_host(self) -> bool:
        """Whether a step reads its positions on the host, to choose RoPE's frequencies. No graph can hold that."""
        rope = getattr(self.config, "rope_parameters", None) or {}
        kinds = [rope, *(each for each in rope.values() if isinstance(each, dict))]  # some have one for each layer type
        return any(kind.get("rope_type") in ("dynamic", "longrope") for kind in kinds)

    @contextmanager
    def running(self) -> Iterator[None]:
        """Triton and CUDA graphs work on the current GPU, wherever their tensors are, so make it the model's."""
        with torch.cuda.device(self.device.index if self.device.type == "cuda" else -1), sdpa_kernel(SDPA_BACKENDS):
            yield

    def opening_length(self, prompt: Tokens) -> int:
        """The first token, and any BOS straight after it."""
        bos = self.tokenizer.backend.bos_token_id
        return 1 + len(list(itertools.takewhile(lambda token: token == bos, prompt[1:])))

    @contextmanager
    def attention(self, registered_name: str) -> Iterator[None]:
        usual, self.config._attn_implementation = self.config._attn_implementation, registered_name
        try:
            yield
        finally:
            self.config._attn_implementation = usual

    @contextmanager
    def residual_hook(self, hook: HookPoint, change: Callable[[Tensor], Tensor]) -> Iterator[None]:
        """Pass the activations at `hook` through `change`."""

        def after(_module: nn.Module, _inputs: object, output: Any) -> Any:
            return (change(output[0]), *output[1:]) if isinstance(output, tuple | list) else change(output)

        def before(_module: nn.Module, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
            return (change(inputs[0]), *inputs[1:])

        block = self.blocks[max(hook.layer, 0)]
        with block.register_forward_hook(after) if hook.layer >= 0 else block.register_forward_pre_hook(before):
            yield

    @contextmanager
    def head_input(self, change: Callable[[Tensor], Tensor]) -> Iterator[None]:
        """Choose what the output layer sees. The model's own forward still caps or scales the logits."""
        head = self.network.get_output_embeddings()
        with head.register_forward_pre_hook(lambda _module, inputs: (change(inputs[0]),)):
            yield

    def logits(self, states: Tensor) -> Tensor:
        """The output layer, with any cap or scale that follows it, on states [1, positions, width]."""
        if self.architecture in FAST_ARCHITECTURES and getattr(self.config, "final_logit_softcapping", None) is None:
            logits: Tensor = self.network.get_output_embeddings()(states)
        else:
            one = torch.ones(1, 1, dtype=torch.long, device=self.device)
            with self.head_input(lambda _: states):
                logits = self.network(one, attention_mask=one, use_cache=False).logits
        return logits

    def padded(self, sequences: Sequence[Tokens], *, left: bool = False) -> tuple[Tensor, Tensor]:
        """Token ids [rows, longest] and their mask, which comes from lengths: a pad id may occur in a prompt."""
        longest = max(map(len, sequences))
        rows = [(0,) * (longest - len(row)) + row if left else row + (0,) * (longest - len(row)) for row in sequences]
        lengths = torch.tensor([len(row) for row in sequences], device=self.device)
        mask = torch.arange(longest, device=self.device) < lengths[:, None]
        return torch.tensor(rows, device=self.device), mask.flip(1) if left else mask
