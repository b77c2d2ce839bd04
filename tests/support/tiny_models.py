"""Randomly initialised models of real architectures, small enough to run in milliseconds."""

import itertools

import torch
from tokenizers import AddedToken, Tokenizer, models, pre_tokenizers, processors
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

from tests.support import reference

WIDTH, LAYERS, LAYER, FEATURES = 32, 3, 1, 64
RESTING_ACTIVATION = 4.0
SPECIAL = ["<pad>", "<bos>", "<eos>", "<turn>", "<unk>"]
NOUNS = "cat dog soup star river engine garden music house book city tree ocean doctor school friend"
WORDS = f"user assistant system think today tell me about the a is and of to in I you it very good {NOUNS}".split()
VOCABULARY = SPECIAL + WORDS + [f"w{number}" for number in range(55)]
TEMPLATE = (
    "{{ bos_token }}{% for m in messages %} {{ m.role }} {{ m.content }} <turn>{% endfor %} assistant"
    "{% if enable_thinking is not defined or enable_thinking is not false %} think{% endif %}"
)
GROUPED = {"intermediate_size": 48, "num_key_value_heads": 2}
ARCHITECTURES = {
    "llama": GROUPED,
    "qwen3": GROUPED | {"head_dim": 16},
    "gemma2": GROUPED
    | {"head_dim": 8, "attn_logit_softcapping": 0.5, "final_logit_softcapping": 3.0, "query_pre_attn_scalar": 4},
    "gemma": GROUPED | {"head_dim": 8},
    "gemma3_text": GROUPED
    | {"head_dim": 8, "layer_types": ["sliding_attention", "full_attention", "sliding_attention"]},
    "gpt2": {"scale_attn_by_inverse_layer_idx": True},
    "gpt_neox": {"intermediate_size": 48},
    "mistral": GROUPED,
    "olmo2": GROUPED,
    "phi3": GROUPED,
    "qwen2": GROUPED,
    # These take the plain path. The first three return tuples from their blocks, and the last scales its logits.
    "gptj": {"rotary_dim": 4},
    "bloom": {},
    "falcon": {},
    "cohere": GROUPED | {"logit_scale": 0.5},
    # Its heads differ from block to block, and its last block uses another's keys and values.
    "gemma4_text": GROUPED
    | {"head_dim": 8, "global_head_dim": 16, "num_kv_shared_layers": 1, "hidden_size_per_layer_input": 4}
    | {"layer_types": ["sliding_attention", "full_attention", "full_attention"], "vocab_size_per_layer_input": 128},
}


def save_tokenizer(folder, template=TEMPLATE):
    backend = Tokenizer(models.WordLevel({word: index for index, word in enumerate(VOCABULARY)}, "<unk>"))
    backend.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    backend.post_processor = processors.TemplateProcessing(single="<bos> $A", special_tokens=[("<bos>", 1)])
    names = {"pad_token": "<pad>", "bos_token": "<bos>", "eos_token": "<eos>", "unk_token": "<unk>"}
    PreTrainedTokenizerFast(tokenizer_object=backend, chat_template=template, **names).save_pretrained(folder)


def save_model(folder, architecture, seed=0, template=TEMPLATE, generation=None, **changes):
    shape = {
        "hidden_size": WIDTH,
        "num_hidden_layers": LAYERS,
        "num_attention_heads": 4,
        "max_position_embeddings": 256,
    }
    tokens = {"vocab_size": len(VOCABULARY), "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
    config = AutoConfig.for_model(
        architecture, **shape | tokens | {"initializer_range": 0.2} | ARCHITECTURES[architecture] | changes
    )
    torch.manual_seed(seed)
    network = AutoModelForCausalLM.from_config(config)
    network.generation_config.update(**{"eos_token_id": [2, 3], "do_sample": True} | (generation or {}))
    network.save_pretrained(folder)
    save_tokenizer(folder, template)
    return folder


def save_sae(
    folder,
    hook=f"blocks.{LAYER}.hook_resid_post",
    width=WIDTH,
    seed=0,
    change=None,
    metadata=None,
    silent=(),
    reconstructs=True,
    **settings,
):
    """Random decoder directions, as `change` leaves them. Every feature is always active, but for the `silent`."""
    from sae_lens import StandardSAE, StandardSAEConfig
    from sae_lens.saes.sae import SAEMetadata

    torch.manual_seed(seed)
    described = SAEMetadata(hook_name=hook, model_name="another/base-model", **metadata or {})
    config = StandardSAEConfig(d_in=width, d_sae=FEATURES, apply_b_dec_to_input=False, metadata=described, **settings)
    sae = StandardSAE(config)
    with torch.no_grad():
        sae.W_enc.normal_(std=0.3)
        sae.W_dec.normal_(std=0.5)
        if change:
            change(sae)
        if reconstructs:
            _invert_the_decoder(sae, silent)
    sae.save_model(folder)
    return folder


def save_relative(folder, of, shared=(5,)):
    """An SAE of another seed, whose `shared` features have the directions of the same features of the SAE `of`."""
    from sae_lens import SAE

    directions = SAE.load_from_disk(of).W_dec.detach()

    def plant(sae):
        sae.W_dec[list(shared)] = directions[list(shared)]

    return save_sae(folder, seed=1, change=plant)


def _invert_the_decoder(sae, silent):
    """The bias keeps the ReLU linear, so the SAE reconstructs any tiny model at any layer."""
    active = torch.tensor([feature not in silent for feature in range(FEATURES)])
    decoder = sae.W_dec.nan_to_num() * active[:, None]
    sae.W_enc.copy_(torch.linalg.pinv(decoder))
    sae.b_enc.copy_(torch.where(active, RESTING_ACTIVATION, -1.0))
    sae.b_dec.copy_(-sae.b_enc @ decoder)


def save_trained_looking(folder, architecture, stored=torch.float32, **changes):
    """A fresh model's gains are all 1 and its biases all 0, which would hide a fault in folding them."""
    network = reference.load(save_model(folder, architecture, **changes))
    with torch.no_grad():
        for weights in network.parameters():
            if weights.ndim == 1:
                weights += 0.3 * torch.randn_like(weights)
    network.to(stored).save_pretrained(folder)
    return folder


def scripted_model(folder, script, special=(), generation_prompt="assistant"):
    """A Llama in which each token of `script` is followed by the next."""
    chain = [generation_prompt.split()[-1], *script.split(), "<eos>"]
    vocabulary = {word: index for index, word in enumerate(dict.fromkeys(["<unk>", "assistant", *chain]))}
    backend = Tokenizer(models.WordLevel(vocabulary, "<unk>"))
    backend.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    backend.add_special_tokens([AddedToken(word, special=True) for word in special])
    template = "{{ messages[-1].content }} " + generation_prompt
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=backend, chat_template=template, eos_token="<eos>")
    tokenizer.save_pretrained(folder)
    shape = {"hidden_size": 32, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    tokens = {"vocab_size": len(vocabulary), "eos_token_id": vocabulary["<eos>"], "bos_token_id": None}
    network = AutoModelForCausalLM.from_config(AutoConfig.for_model("llama", **shape, **tokens))
    with torch.no_grad():
        network.model.layers[0].self_attn.o_proj.weight.zero_()
        network.model.layers[0].mlp.down_proj.weight.zero_()
        network.model.embed_tokens.weight.copy_(torch.eye(len(vocabulary), 32))
        network.lm_head.weight.zero_()
        for before, after in itertools.pairwise(chain):
            network.lm_head.weight[vocabulary[after], vocabulary[before]] = 10
    network.save_pretrained(folder)
