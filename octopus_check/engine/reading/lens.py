"""The logit lens: which tokens a direction would raise if it went straight to the model's output."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from octopus_check.core.data.hook_points import HookPoint
from octopus_check.core.data.sae_measurements import LensEnds
from octopus_check.engine.loading.cores import inference
from octopus_check.engine.model import passes
from octopus_check.engine.model.hooks import attached
from octopus_check.engine.model.network import Model
from octopus_check.engine.model.passes import finite, in_parts
from octopus_check.engine.saes.sae import Sae

# What a sublayer adds to the residual stream, for the places from which a projection or a norm still leads there.
ADDED_AT = {"z": "attn_out", "attn_raw": "attn_out", "mlp_post": "mlp_out", "mlp_raw": "mlp_out"}


def _responses(model: Model, hook: HookPoint, directions: Tensor, tap: passes.Tap) -> Tensor:
    """[2, directions, width]: the activations at `tap` when those at `hook` are each direction, and its opposite.

    The model's own layers do the work, whatever their kind of norm. The difference of the two is free of biases.
    """
    # At this size, a norm's epsilon is negligible.
    sized = directions * math.sqrt(directions.shape[-1]) / directions.norm(dim=-1, keepdim=True)
    both = torch.cat([sized, -sized]).to(model.device)
    with ExitStack() as hooks:
        if hook.head is not None:
            hooks.enter_context(attached(model, replace(hook, head=None), torch.zeros_like))
        hooks.enter_context(attached(model, hook, lambda states: both.view(states.shape).to(states.dtype)))
        return passes.Padded(model, [(1,)] * len(both)).nodes(tap).view(2, len(directions), -1)


@inference()
def logit_lens(model: Model, sae: Sae, features: Sequence[int]) -> Tensor:
    """[features, vocabulary]: logits less their mean, through the final norm and the output layer, without biases."""
    hook, directions = sae.output_hook, sae.network.W_dec[list(features)]
    if hook.place in ADDED_AT:
        added = HookPoint(hook.layer, ADDED_AT[hook.place])
        plus, minus = _responses(model, hook, directions, partial(attached, model, added)).float()
        directions = plus - minus
    normed = _responses(model, HookPoint(len(model.blocks) - 1), directions, model.head_input)
    plus, minus = model.network.get_output_embeddings()(normed).float()
    logits = finite((plus - minus)[:, : len(model.tokenizer.backend)] / 2, model)  # later rows are padding
    return logits - logits.mean(-1, keepdim=True)


def _texts(model: Model, tokens: Sequence[int]) -> list[str]:
    """Each token's text after another, since SentencePiece drops the space of a text's first."""
    tokenizer = model.tokenizer
    anchor = tokenizer.completion("a")[-1]
    rows = [[anchor], *([anchor, token] for token in tokens)]
    before, *after = tokenizer.backend.batch_decode(rows, clean_up_tokenization_spaces=False)
    return [text.removeprefix(before) for text in after]


def ends(model: Model, sae: Sae, features: Sequence[int], count: int) -> Iterator[LensEnds]:
    def end(logits: Tensor, largest: bool) -> list[tuple[str, float]]:
        values, tokens = logits.topk(min(count, len(logits)), largest=largest)
        return list(zip(_texts(model, tokens.tolist()), values.tolist(), strict=True))

    for (part,) in in_parts(4 * model.config.vocab_size, torch.tensor(features)):
        for logits in logit_lens(model, sae, part.tolist()):
            yield LensEnds(end(logits, largest=True), end(logits, largest=False))


def ranks(model: Model, sae: Sae, feature: int, texts: Sequence[str]) -> tuple[dict[str, int], int]:
    """A tie counts against a token. Where several tokens have the same text, it has the rank of the best."""
    [logits] = logit_lens(model, sae, [feature])
    found: dict[str, int] = {}
    for token, text in enumerate(_texts(model, range(len(logits)))):
        if text in texts:
            found[text] = min(int((logits >= logits[token]).sum()), found.get(text, len(logits)))
    return found, len(logits)
