"""The plain way to steer, which the engine must equal: transformers' `generate` with a forward hook."""

from contextlib import ExitStack

import torch
from transformers import AutoModelForCausalLM


def load(folder):
    return AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32, attn_implementation="eager").eval()


def blocks(network):
    body = getattr(network.base_model, "language_model", network.base_model)
    return body.layers if hasattr(body, "layers") else body.h


def hooked(network, changes):
    """`changes` maps a layer to a function of its output."""
    stack = ExitStack()
    for layer, change in changes.items():

        def hook(_module, _inputs, output, change=change):
            return (change(output[0]), *output[1:]) if isinstance(output, tuple) else change(output)

        stack.enter_context(blocks(network)[layer].register_forward_hook(hook))
    return stack


def but_first(change):
    """`change`, which leaves a text's first position alone. A step of decoding has a single, later one."""

    def spared(states):
        is_first = (torch.arange(states.shape[-2], device=states.device) == 0) & (states.shape[-2] > 1)
        return torch.where(is_first[:, None], states, change(states))

    return spared


def greedy(network, prompt, new_tokens, changes, **settings):
    """Tokens and logits [tokens, vocabulary]."""
    tokens = torch.tensor([prompt], device=network.device)
    with hooked(network, changes), torch.no_grad():
        output = network.generate(
            tokens,
            attention_mask=torch.ones_like(tokens),
            do_sample=False,
            max_new_tokens=new_tokens,
            output_logits=True,
            return_dict_in_generate=True,
            **settings,
        )
    return tuple(output.sequences[0, len(prompt) :].tolist()), torch.cat(output.logits)


def residual(network, tokens, layer):
    caught = []
    with hooked(network, {layer: lambda states: caught.append(states) or states}), torch.no_grad():
        network(torch.tensor([tokens], device=network.device))
    return caught[0][0]


def own_loss(network, each):
    logits = network(torch.tensor([each.prompt + each.completion])).logits[0, len(each.prompt) - 1 : -1]
    return torch.nn.functional.cross_entropy(logits, torch.tensor(each.completion)).item()
