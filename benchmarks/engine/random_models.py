"""Models with a real checkpoint's shape and random weights, which run as the real ones would and need no download."""

import torch
from tokenizers import Tokenizer as Backend
from tokenizers import models, pre_tokenizers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

from octopus_check.core.data.models import ModelSource
from octopus_check.engine.loading.checkpoints import TransformersTokenizer
from octopus_check.engine.model.network import Model, pick_device

DEVICE = pick_device(None)
FULL_SIZE = DEVICE.type == "cuda"
SHAPES = {
    "Qwen3-1.7B": {
        "model_type": "qwen3",
        "hidden_size": 2048,
        "intermediate_size": 6144,
        "num_hidden_layers": 28,
        "num_attention_heads": 16,
        "num_key_value_heads": 8,
        "head_dim": 128,
        "vocab_size": 151936,
        "tie_word_embeddings": True,
    },
    "Llama-3.1-8B": {
        "model_type": "llama",
        "hidden_size": 4096,
        "intermediate_size": 14336,
        "num_hidden_layers": 32,
        "num_attention_heads": 32,
        "num_key_value_heads": 8,
        "head_dim": 128,
        "vocab_size": 128256,
        "max_position_embeddings": 131072,
        "rope_parameters": {
            "rope_type": "llama3",
            "rope_theta": 500000.0,
            "factor": 8.0,
            "low_freq_factor": 1.0,
            "high_freq_factor": 4.0,
            "original_max_position_embeddings": 8192,
        },
    },
}
TINY = {
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 4,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "vocab_size": 1000,
}


def random_network(shape, dtype):
    """At full size on a GPU, and tiny elsewhere. Every dtype gets the same weights, which bfloat16 holds exactly."""
    settings = SHAPES[shape] | ({} if FULL_SIZE else TINY)
    config = AutoConfig.for_model(**settings, bos_token_id=None, eos_token_id=None)
    with DEVICE:
        network = AutoModelForCausalLM.from_config(config, dtype=getattr(torch, dtype)).eval().requires_grad_(False)
    stream = torch.Generator(DEVICE).manual_seed(0)
    for weights in network.parameters():
        noise = torch.randn(weights.shape, generator=stream, device=DEVICE)
        drawn = 1 + 0.1 * noise if weights.ndim == 1 else noise / config.hidden_size**0.5
        weights.copy_(drawn.bfloat16())
    return network


def save_tokenizer(folder, words):
    backend = Backend(models.WordLevel({f"w{number}": number for number in range(words)}, "w0"))
    backend.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    PreTrainedTokenizerFast(tokenizer_object=backend).save_pretrained(folder)


def engine_model(network, folder):
    """The engine's view of `network`, which it may change in place."""
    save_tokenizer(folder, network.config.vocab_size)
    name, dtype = network.config.model_type, str(network.dtype).removeprefix("torch.")
    source = ModelSource(name, str(folder), dtype, weights="random", files="random")
    return Model(source, TransformersTokenizer(source), DEVICE, network)


def fits(shape, bytes_per_weight):
    """Whether the GPU holds the weights, with half as much again to work in."""
    billions = float(shape.rpartition("-")[2].removesuffix("B"))
    return not FULL_SIZE or 1.5e9 * billions * bytes_per_weight < torch.cuda.mem_get_info(DEVICE)[1]
