"""Which of a block's modules stand at each hook point, by architecture. A model's configuration is enough to tell."""

from dataclasses import dataclass, replace
from typing import Any

from octopus_check.core.data.hook_points import HookPoint
from octopus_check.core.errors import ClaimError


@dataclass(frozen=True)
class BlockLayout:
    """Names of modules within a block. The defaults are Llama's."""

    attention: str = "self_attn"
    projection: str = "self_attn.o_proj"  # mixes the heads
    attention_post_norm: str | None = None
    mlp_norm: str | None = "post_attention_layernorm"
    mlp_post_norm: str | None = None
    down: str | None = "mlp.down_proj"  # takes the MLP's neurons. A mixture of experts has several
    parallel: bool = False  # the MLP reads the block's input, not the attention's result


LLAMA = BlockLayout()
OLMO_2 = BlockLayout(
    attention_post_norm="post_attention_layernorm", mlp_norm=None, mlp_post_norm="post_feedforward_layernorm"
)
GEMMA_2 = replace(OLMO_2, mlp_norm="pre_feedforward_layernorm")
# Equal names do not make equal blocks: Granite scales what it adds, and Bloom's MLP adds the residual itself.
# So only these are opened, and a test proves that each one's parts sum to its output.
LAYOUTS = {
    **dict.fromkeys(("gemma", "llama", "mistral", "phi3", "qwen2", "qwen3"), LLAMA),
    **dict.fromkeys(("mixtral", "qwen3_moe", "gpt_oss"), replace(LLAMA, down=None)),
    "gemma2": GEMMA_2,
    "gemma3_text": GEMMA_2,
    "olmo2": OLMO_2,
    "gpt2": BlockLayout("attn", "attn.c_proj", mlp_norm="ln_2", down="mlp.c_proj"),
    "gpt_neox": BlockLayout("attention", "attention.dense", down="mlp.dense_4h_to_h"),
    "gptj": BlockLayout("attn", "attn.out_proj", mlp_norm="ln_1", down="mlp.fc_out", parallel=True),
    "cohere": BlockLayout(mlp_norm="input_layernorm", parallel=True),
}


def layout_of(config: Any, hook: HookPoint) -> BlockLayout:
    """Of a model with this text configuration, which must have the hook point inside its blocks."""
    # Code that comes with a model can call itself `llama`, and compute anything.
    built_in = type(config).__module__.startswith("transformers.models.")
    if not built_in or config.model_type not in LAYOUTS:
        kind = f"a {config.model_type} model" if built_in else "a model with its own code"
        raise ClaimError(
            f"{kind} cannot be read or steered {hook}, but only between blocks and at the embedding. "
            f"Hook points inside a block work in: {', '.join(sorted(LAYOUTS))}"
        )
    layout = LAYOUTS[config.model_type]
    if hook.place == "resid_mid" and (layout.parallel or getattr(config, "use_parallel_residual", False)):
        raise ClaimError(f"a {config.model_type} model runs attention and the MLP side by side, so it has no resid_mid")
    if hook.place == "mlp_normalized" and layout.mlp_norm is None:
        raise ClaimError(f"a {config.model_type} model has no norm before its MLP, so it has no {hook.name}")
    if hook.place == "mlp_post" and layout.down is None:
        raise ClaimError(f"a {config.model_type} model has a mixture of experts, and so no one layer of neurons")
    return layout


def head_width(config: Any) -> int:
    return int(getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads)


def width_at(config: Any, hook: HookPoint) -> int:
    """The width of the activations at `hook`, which is refused if the model lacks it."""
    if hook.inside_block:
        layout_of(config, hook)
    if hook.place == "mlp_post":  # GPT-2 and GPT-J call it n_inner, and may leave it unset
        return int((config.n_inner or 4 * config.n_embd) if hasattr(config, "n_inner") else config.intermediate_size)
    if hook.place != "z":
        return int(config.hidden_size)
    heads: int = config.num_attention_heads
    if hook.head is not None and hook.head >= heads:
        raise ClaimError(f"head {hook.head} is out of range: the model has heads 0 to {heads - 1}")
    return head_width(config) * (heads if hook.head is None else 1)
