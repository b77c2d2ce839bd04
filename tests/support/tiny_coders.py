"""Tiny transcoders, and plain hooks for every hook point that share no code with the engine's."""

from contextlib import ExitStack
from unittest.mock import patch

import torch

from octopus_check.core.data.hook_points import PLACES, READ_ONLY, HookPoint
from tests.support import reference, tiny_models
from tests.support.tiny_models import FEATURES, LAYER, WIDTH

NORMS_ITS_OUTPUTS = ("gemma2", "gemma3_text", "olmo2")
PARALLEL = ("gpt_neox", "gptj", "cohere")
EXPERTS = {"num_experts_per_tok": 2, "intermediate_size": 48, "num_key_value_heads": 2}
# Architectures whose blocks can be opened, beyond those of `tiny_models`.
MORE_ARCHITECTURES = {
    "mixtral": EXPERTS | {"num_local_experts": 4},
    "qwen3_moe": EXPERTS | {"num_experts": 4, "moe_intermediate_size": 16, "head_dim": 16},
    "gpt_oss": EXPERTS | {"num_local_experts": 4, "head_dim": 16},
}


def save_model(folder, architecture, **changes):
    """With random gains and biases, so that each side of a norm differs from the other."""
    with patch.dict(tiny_models.ARCHITECTURES, MORE_ARCHITECTURES):
        tiny_models.save_model(folder, architecture, **changes)
    network = reference.load(folder)
    with torch.no_grad():
        for weights in network.parameters():
            if weights.dim() == 1:
                weights += 0.3 * torch.randn_like(weights)
    network.save_pretrained(folder)
    return folder


def plain_hook(network, hook, change):
    """What a researcher would write. At `resid_mid`, the attention's output makes up the difference."""
    stack, kind = ExitStack(), network.config.get_text_config().model_type
    block = reference.blocks(network)[max(hook.layer, 0)]
    attention = next(
        (getattr(block, name) for name in ("self_attn", "attn", "attention") if hasattr(block, name)), None
    )
    normed = kind in NORMS_ITS_OUTPUTS

    def after(module, function):
        def run(_module, _inputs, output):
            return (function(output[0]), *output[1:]) if isinstance(output, tuple) else function(output)

        stack.enter_context(module.register_forward_hook(run))

    def before(module, function):
        stack.enter_context(module.register_forward_pre_hook(lambda _, inputs: (function(inputs[0]), *inputs[1:])))

    def one_head(states):
        heads = states.unflatten(-1, (network.config.get_text_config().num_attention_heads, -1)).clone()
        heads[:, :, hook.head] = change(heads[:, :, hook.head].clone())
        return heads.flatten(2)

    if hook.place == "z":
        names = ("o_proj", "c_proj", "dense", "out_proj")
        projection = next(getattr(attention, name) for name in names if hasattr(attention, name))
        before(projection, change if hook.head is None else one_head)
    elif hook.place == "resid_mid":
        entering = []
        before(block, lambda states: entering.append(states) or states)
        after(
            block.post_attention_layernorm if normed else attention,
            lambda out: change(entering[-1] + out) - entering[-1],
        )
    elif hook.place == "mlp_post":
        names = ("down_proj", "c_proj", "dense_4h_to_h", "fc_out")
        before(next(getattr(block.mlp, name) for name in names if hasattr(block.mlp, name)), change)
    elif hook == HookPoint(-1):
        before(block, change)
    elif hook.place == "mlp_in":
        before(block.mlp, change)
    else:
        modules = {
            "embed": network.get_input_embeddings(),
            "attn_raw": attention,
            "attn_out": block.post_attention_layernorm if normed else attention,
            "mlp_raw": block.mlp,
            "mlp_out": block.post_feedforward_layernorm if normed else block.mlp,
            "resid_post": block,
        }
        after(modules[hook.place], change)
    return stack


def states_at(network, hook, tokens):
    caught = []
    with plain_hook(network, hook, lambda states: caught.append(states.clone()) or states), torch.no_grad():
        network(torch.tensor(tokens))
    return caught[0]


def save_transcoder(folder, network, skip=True, reads="mlp.hook_in", layer=LAYER, fitted=True, metadata=None):
    """Random ReLU features, with the decoder and the skip connection fitted to the MLP by least squares."""
    from sae_lens.saes import transcoder
    from sae_lens.saes.sae import SAEMetadata

    from octopus_check.core.data.hook_points import HookPoint

    torch.manual_seed(0)
    tokens = torch.randint(len(tiny_models.VOCABULARY), (64, 48)).tolist()
    tokens += [[1] + [4] * 47] * 4  # English is unknown words to the tiny tokenizer
    inputs, outputs = (states_at(network, HookPoint(LAYER, at), tokens).flatten(0, 1) for at in ("mlp_in", "mlp_out"))
    names = {"hook_name": f"blocks.{layer}.{reads}", "hook_name_out": f"blocks.{layer}.hook_mlp_out"}
    kind, settings = (
        (transcoder.SkipTranscoder, transcoder.SkipTranscoderConfig)
        if skip
        else (transcoder.Transcoder, transcoder.TranscoderConfig)
    )
    count = 8 * FEATURES
    described = SAEMetadata(**names, **metadata or {})
    coder = kind(settings(d_in=WIDTH, d_sae=count, d_out=WIDTH, apply_b_dec_to_input=False, metadata=described))
    with torch.no_grad():
        coder.W_enc.normal_(std=0.2)
        if fitted:
            design = torch.cat([coder.encode(inputs), torch.ones(len(inputs), 1), inputs * skip], 1).double()
            ridge = design.T @ design + torch.eye(design.shape[1])
            solution = torch.linalg.solve(ridge, design.T @ outputs.double())
            coder.W_dec.copy_(solution[:count])
            coder.b_dec.copy_(solution[count])
            if skip:
                coder.W_skip.copy_(solution[count + 1 :].T)
    coder.save_model(folder)
    return folder


def points_of(architecture):
    lacking = {"resid_mid": PARALLEL, "mlp_post": MORE_ARCHITECTURES}
    places = [place for place in PLACES if architecture not in lacking.get(place, ())]
    points = [HookPoint.at(LAYER, place) for place in places if place not in READ_ONLY]
    return sorted([*points, HookPoint(LAYER, "z", head=2)])
