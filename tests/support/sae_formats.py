"""Small SAEs in the files of each published format. Each writer gives the SAE's release and id."""

import json

import numpy as np
import torch
import yaml
from safetensors.torch import save_file

from tests.support.tiny_models import FEATURES, WIDTH

_random = torch.Generator().manual_seed(0)
# Rounded to bfloat16, so that every format holds the same numbers.
DECODER = torch.randn(FEATURES, WIDTH, generator=_random).bfloat16().float()
ENCODER = torch.randn(WIDTH, FEATURES, generator=_random).bfloat16().float()
BIASES = {"b_enc": torch.zeros(FEATURES), "b_dec": torch.zeros(WIDTH)}
MATRICES = {"W_enc": ENCODER, "W_dec": DECODER}
LINEAR_LAYERS = {
    "encoder.weight": ENCODER.T.contiguous(),
    "decoder.weight": DECODER.T.contiguous(),
    "encoder.bias": torch.zeros(FEATURES),
    "decoder.bias": torch.zeros(WIDTH),
}
BEFOND_COMMIT = "9270f51172030d031e644109d0d55445f3de76ef"  # which sae-lens's registry pins


def write(path, settings):
    path.write_text(yaml.safe_dump(settings) if path.suffix == ".yaml" else json.dumps(settings))


def in_bfloat16(tensors):
    return {name: tensor.bfloat16() for name, tensor in tensors.items()}


def old_sae_lens(hub):
    folder = hub.folder("jbloom/GPT2-Small-SAEs-Reformatted", "blocks.2.hook_resid_pre")
    shape = {"d_in": WIDTH, "d_sae": FEATURES, "dtype": "torch.float32"}
    write(folder / "cfg.json", shape | {"model_name": "gpt2-small", "hook_point": folder.name, "context_size": 128})
    save_file(MATRICES | BIASES, folder / "sae_weights.safetensors")
    return "gpt2-small-res-jb", folder.name


def sparsify(hub, path="layers.1", **settings):
    folder = hub.folder("someone/sae-pythia", path)
    write(folder / "cfg.json", {"d_in": WIDTH, "num_latents": 0, "expansion_factor": 2, "k": 4} | settings)
    write(folder.parent / "config.json", {"model": "EleutherAI/pythia-70m", "ctx_len": 512})
    encoder = {name: LINEAR_LAYERS[name] for name in ("encoder.weight", "encoder.bias")}
    save_file(encoder | {"W_dec": DECODER, "b_dec": BIASES["b_dec"]}, folder / "sae.safetensors")
    return "someone/sae-pythia", path


def _gemma_scope_2(hub, path, **more):
    folder = hub.folder("google/gemma-scope-2-1b-pt", path)
    tensors = {"w_enc": ENCODER, "w_dec": DECODER, "threshold": torch.ones(FEATURES)}
    save_file(tensors | BIASES | more, folder / "params.safetensors")
    return folder


def gemma_scope_2(hub):
    """With no config.json, which the loader looks for."""
    return "gemma-scope-2-1b-pt-res", _gemma_scope_2(hub, "resid_post/layer_13_width_16k_l0_big").name


def gemma_scope_2_transcoder(hub):
    path = "transcoder/layer_13_width_16k_l0_big_affine"
    folder = _gemma_scope_2(hub, path, affine_skip_connection=torch.eye(WIDTH))
    write(folder / "config.json", {"architecture": "jump_relu", "model_name": "gemma-v3-1b-pt", "affine_connection": 1})
    return "gemma-scope-2-1b-pt-transcoders", path


def llama_scope(hub):
    folder = hub.folder("fnlp/Llama3_1-8B-Base-LXR-8x", "Llama3_1-8B-Base-L1R-8x/checkpoints")
    settings = {"d_model": WIDTH, "d_sae": FEATURES, "hook_point_in": "blocks.1.hook_resid_post"}
    scales = {"jump_relu_threshold": 0.3, "dataset_average_activation_norm": {"in": 2.0}}
    write(folder.parent / "hyperparams.json", settings | scales)
    save_file(in_bfloat16(LINEAR_LAYERS), folder / "final.safetensors")
    return "llama_scope_lxr_8x", "l1r_8x"


def llama_scope_r1(hub):
    folder = hub.folder("fnlp/Llama-Scope-R1-Distill", "800M-Slimpajama-0-OpenR1-Math-220k/L0R")
    write(
        folder / "config.json", {"d_model": WIDTH, "expansion_factor": 2, "hook_point_in": "blocks.0.hook_resid_post"}
    )
    save_file(LINEAR_LAYERS | {"log_jumprelu_threshold": torch.zeros(FEATURES)}, folder / "sae_weights.safetensors")
    return "llama_scope_r1_distill", "l0r_800m_slimpajama"


def dictionary_learning(hub):
    folder = hub.folder("canrager/lm_sae", "pythia70m_sweep_topk_ctx128_0730/resid_post_layer_3/trainer_0")
    trainer = {"dict_class": "AutoEncoderTopK", "k": 4, "layer": 3, "lm_name": "EleutherAI/pythia-70m-deduped"}
    shape = {"activation_dim": WIDTH, "dict_size": FEATURES}
    write(folder / "config.json", {"trainer": trainer | shape, "buffer": {"ctx_len": 128}})
    torch.save(LINEAR_LAYERS | {"b_dec": BIASES["b_dec"]}, folder / "ae.pt")
    return "sae_bench_pythia70m_sweep_topk_ctx128_0730", "blocks.3.hook_resid_post__trainer_0"


def attention_heads(hub):
    name = "gpt2-small_L0_Hcat_z_lr1.20e-03_l11.80e+00_ds24576_bs4096_dc1.00e-06_rsanthropic_rie25000_nr4_v9"
    folder = hub.folder("ckkissane/attn-saes-gpt2-small-all-layers")
    write(folder / f"{name}_cfg.json", {"act_size": WIDTH, "dict_size": FEATURES, "act_name": "blocks.0.attn.hook_z"})
    torch.save(MATRICES | BIASES, folder / f"{name}.pt")
    return "gpt2-small-hook-z-kk", "blocks.0.hook_z"


def qwen_transcoder(hub):
    """Its settings are under the misspelt name that the loader tries second."""
    folder = hub.folder("mwhanna/qwen3-4b-transcoders")
    sizes = {"d_model": WIDTH, "d_feature": FEATURES, "batch_size": 8192}
    write(folder / "wanb-config.yaml", {name: {"value": size} for name, size in sizes.items()})
    tensors = {"W_enc": ENCODER.T.contiguous(), "W_dec": DECODER} | BIASES
    save_file(in_bfloat16(tensors), folder / "layer_1.safetensors")
    return "mwhanna-qwen3-4b-transcoders", "layer_1"


def befond(hub):
    run = "gemma-2-2b/layer-12/width-16384/seed-0/run-ed33ac77"
    repository = "datasets/principled-adaptation-lab/befond-checkpoints"
    checkpoints, arrays = (
        hub.folder(repository, f"{run}/{x}", BEFOND_COMMIT) for x in ("checkpoints", "normalization")
    )
    model = {"input_dim": WIDTH, "num_latents": FEATURES, "inference_integrator": "etd1"}
    write(arrays.parent / "config.json", {"model": model, "evaluation": {"steps": 2}})
    scales = 2.0 ** (np.arange(WIDTH) % 3)
    for name, array in {"mean": 0 * scales, "whitener": np.diag(1 / scales), "dewhitener": np.diag(scales)}.items():
        np.save(arrays / f"{name}.npy", array)
    whitened = (DECODER / torch.tensor(scales).float()).T.contiguous()
    tensors = {"decoder": whitened, "log_variance": torch.zeros(1), "prior_logits": torch.zeros(FEATURES)}
    save_file(tensors, checkpoints / "step-00012207.safetensors")
    hub.folder(repository)  # the branch has moved on
    return "gemma-2-2b-res-befond-50m", "layer_12/width_16k"


def temporal(hub):
    from sae_lens import TemporalSAE, TemporalSAEConfig

    folder = hub.folder("canrager/temporalSAEs", "gemma-2-2B/layer_12/temporal")
    shape = {"n_heads": 2, "n_attn_layers": 1, "bottleneck_factor": 2, "sae_diff_type": "topk", "kval_topk": 4}
    settings = shape | {"exp_factor": 2, "tied_weights": True, "scaling_factor": 0.5}
    write(folder / "conf.yaml", {"llm": {"dimin": WIDTH}, "sae": settings, "data": {"dtype": "bfloat16"}})
    weights = TemporalSAE(TemporalSAEConfig(WIDTH, FEATURES, **shape)).state_dict()
    attention = {name: tensor for name, tensor in weights.items() if name.startswith("attn_layers.")}
    save_file(attention | {"D": DECODER, "b": weights["b_dec"]}, folder / "latest_ckpt.safetensors")
    return "temporal-sae-gemma-2-2b", "blocks.12.hook_resid_post"
