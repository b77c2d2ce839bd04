"""Real values for `benchmarks.stats.recovery_calibration`: `python -m benchmarks.stats.patch_values FILE.npz`.

GPT-2 reads the first pairs of `causal/pairs/ioi.csv` in the folder OCTOPUS_CHECK_REAL_DATA. Plain hooks patch heads at
the last token from the corrupted prompt, so the values rest on none of the product's code.
"""

import csv
import os
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

MODEL, PAIRS, HEAD_SIZE = "openai-community/gpt2", 400, 64
PATCHES = {
    "movers": [(9, 9), (9, 6), (10, 0)],
    "inhibitors": [(7, 3), (7, 9), (8, 6), (8, 10)],
    **{f"L{layer}H{head}": [(layer, head)] for layer, head in ((9, 9), (9, 6), (10, 7), (8, 6), (11, 2), (9, 0))},
}


def last_token(model, tokens, past, change):
    """The logits after it. `change` sees each block's heads before they are mixed, and may write to them."""
    handles = [
        block.attn.c_proj.register_forward_pre_hook(lambda _, inputs, layer=layer: change(layer, inputs[0][:, -1]))
        for layer, block in enumerate(model.transformer.h)
    ]
    logits = model(tokens[:, -1:], past_key_values=past).logits[:, -1]
    past.crop(-1)
    for handle in handles:
        handle.remove()
    return logits


def patching(heads, source):
    def change(layer, values):
        for head in (head for own, head in heads if own == layer):
            span = slice(head * HEAD_SIZE, (head + 1) * HEAD_SIZE)
            values[:, span] = source[layer][:, span]

    return change


def logits_of(model, clean, corrupted):
    source, past = {}, model.transformer(corrupted[:, :-1]).past_key_values
    yield "corrupted", last_token(model, corrupted, past, source.__setitem__)
    past = model.transformer(clean[:, :-1]).past_key_values
    for name, heads in {"clean": [], **PATCHES}.items():
        yield name, last_token(model, clean, past, patching(heads, source))


@torch.no_grad()
def main(path):
    model, tokenizer = AutoModelForCausalLM.from_pretrained(MODEL).eval(), AutoTokenizer.from_pretrained(MODEL)
    with Path(os.environ["OCTOPUS_CHECK_REAL_DATA"], "causal/pairs/ioi.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))[:PAIRS]
    batches, saved = defaultdict(list), defaultdict(list)
    for row in rows:
        clean, corrupted = (tokenizer.encode(row[key]) for key in ("clean", "corrupted"))
        batches[len(clean), len(corrupted)].append(
            (clean, corrupted, [int(row["correct_idx"]), int(row["incorrect_idx"])])
        )
    for batch in batches.values():
        clean, corrupted, names = map(torch.tensor, zip(*batch, strict=True))
        for name, logits in logits_of(model, clean, corrupted):
            answer, foil = logits.log_softmax(-1).gather(1, names).T
            saved[f"answer_margin {name}"] += (answer - foil).tolist()
            saved[f"answer_logprob {name}"] += answer.tolist()
    np.savez(path, **{name: np.array(values, float) for name, values in saved.items()})


if __name__ == "__main__":
    main(*sys.argv[1:])
