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

from octopus_check.core.data.models import ModelSource, Tokens
from octopus_check.core.errors import ClaimError, explained
from octopus_check.engine.loading.checkpoints import ModelLoader, TransformersTokenizer, is_spread
from octopus_check.engine.loading.cores import on_free_cores
from octopus_check.engine.model.fused import FUSED_ARCHITECTURES, fuse_blocks
from octopus_check.engine.model.packing import can_pack, has_products, is_large, pack_linear_layers

# Not cuDNN's, which plans anew for each length that it meets, and a step of decoding always brings a new one.
SDPA_BACKENDS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
# Their attention is a causal softmax and nothing more, so ours can stand in for it. Each has a parity test.
FAST_ARCHITECTURES = frozenset(
    {"gemma", "gemma2", "gemma3_text", "gpt2", "gpt_neox", "llama", "mistral", "olmo2", "phi3", "qwen2", "qwen3"}
)
# Given no image, these only hand the text to this decoder, and its result to the output layer. Each has a parity test.
PLAIN_WRAPPERS = {"gemma3": "gemma3_text", "mistral3": "mistral"}


def pick_device(name: str | None) -> torch.device:
    if name in (None, "auto"):
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    with explained(f"device {name!r} cannot be used"):
        return torch.empty(1, device=name).device


def _architecture(config: Any) -> str:
    """Any other wrapper keeps its own name, since it may change the positions, the mask or the logits."""
    decoder = config.get_text_config().model_type
    return str(decoder if PLAIN_WRAPPERS.get(config.model_type) == decoder else config.model_type)


def _load(loader: ModelLoader, packs: bool) -> Any:
    is_tested = _architecture(loader.config) in FAST_ARCHITECTURES
    return loader.load_for_packing() if packs and is_tested and loader.dtype == torch.float32 else loader.load()


def _has_adapter_layers(network: nn.Module) -> bool:
    return any(type(module).__module__.startswith("peft.") for module in network.modules())


class Model:
    @on_free_cores()
    def __init__(
        self,
        source: ModelSource,
        tokenizer: TransformersTokenizer,
        device: torch.device,
        network: Any = None,
        *,
        stock: bool = False,
        any_gpu: bool = False,
    ) -> None:
        """`network` stands in for the source's weights. Unless it is to stay `stock`, it may be changed in place."""
        self.source, self.tokenizer, self.device = source, tokenizer, device
        packs = not stock and can_pack(device)
        with explained(f"cannot load model {source.name}"):
            network = _load(ModelLoader(source, device, any_gpu), packs) if network is None else network.to(device)
        self.network: Any = network.eval().requires_grad_(False)
        self.path_faults: dict[str, str | None] = {}  # what each path's trial found
        self.config = self.network.config.get_text_config()
        self.dtype: torch.dtype = self.network.dtype
        self.parameters = inspect.signature(self.network.forward).parameters
        if "past_key_values" not in self.parameters:
            raise ClaimError(f"model {source.name} has no key-value cache; only transformer decoders can be steered")
        is_changeable = not (stock or is_spread(network) or _has_adapter_layers(network))
        # Code that comes with a model can call itself `llama`, and compute anything.
        built_in = type(self.network).__module__.startswith("transformers.models.")
        # Every shortcut is for a known architecture, so with none the model runs as transformers wrote it.
        self.architecture: str | None = _architecture(self.network.config) if built_in and is_changeable else None
        if packs and is_changeable:
            if self.architecture in FUSED_ARCHITECTURES and has_products(self.dtype) and not is_large(network):
                fuse_blocks(self.network.get_decoder(), self.dtype)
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
        is_causal = not getattr(self.config, "use_bidirectional_attention", False)
        return self.architecture in FAST_ARCHITECTURES and is_causal and (not window or longest < window)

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
    def head_input(self, change: Callable[[Tensor], Tensor]) -> Iterator[None]:
        """Choose what the output layer sees. The model's own forward still caps or scales the logits."""
        head = self.network.get_output_embeddings()
        # Where the model is spread, accelerate moves the result on to the layer's own device.
        with head.register_forward_pre_hook(lambda _module, inputs: (change(inputs[0].to(self.device)),)):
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

    def log_probabilities(self, states: Tensor) -> Tensor:
        """[positions, vocabulary], of the token after each of the states [positions, width]."""
        logits = self.logits(states[None])[0].float()
        return torch.log_softmax(logits, -1, out=logits)

    def padded(self, sequences: Sequence[Tokens], *, left: bool = False) -> tuple[Tensor, Tensor]:
        """Token ids [rows, longest] and their mask, which comes from lengths: a pad id may occur in a prompt."""
        longest = max(map(len, sequences))
        rows = [(0,) * (longest - len(row)) + row if left else row + (0,) * (longest - len(row)) for row in sequences]
        lengths = torch.tensor([len(row) for row in sequences], device=self.device)
        mask = torch.arange(longest, device=self.device) < lengths[:, None]
        return torch.tensor(rows, device=self.device), mask.flip(1) if left else mask
