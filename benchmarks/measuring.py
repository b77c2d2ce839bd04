"""NLL, SAE encoding and lemmas, against one sample at a time: `python -m benchmarks.measuring RECORDING.json`."""

import json
import sys
import tempfile
from pathlib import Path

import spacy
import torch
from transformers import AutoModelForCausalLM

from benchmarks.common import SAE, SMOLLM, row, timed
from octopus_check import Options
from octopus_check.jobs import Exchange, PromptFormat
from octopus_check.lab import Lab
from octopus_check.metrics.lemmas import NOUNS, PIPELINE, nouns

SCORED, PARSED = 40, 300
CLUSTER = {"consciousness", "emotion", "existence", "experience", "meaning", "philosophy", "reality", "understanding"}


def matmul_limit():
    """FLOP/s of a large product, the best of several."""
    left, right = torch.randn(2048, 576), torch.randn(576, 1536)
    return 2 * 2048 * 576 * 1536 / min(timed(lambda: left @ right)[0] for _ in range(30))


@torch.inference_mode()
def model_passes(lab, rows):
    source, sae = lab.model(SMOLLM), lab.sae(Path(SAE))
    prompts = [lab.prompt_tokens(source, (("user", each["prompt"]),), PromptFormat()) for each in rows]
    exchanges = list(map(Exchange, prompts, lab.completion_tokens(source, [each["completion"] for each in rows])))
    network, encoder = AutoModelForCausalLM.from_pretrained(source.folder, dtype=torch.float32), lab.engine.sae(sae)
    lab.engine.model(source), lab.sae_facts(sae)
    whole, own = sum(len(e.prompt + e.completion) for e in exchanges), sum(len(e.completion) for e in exchanges)
    block = sum(weights.numel() for weights in network.model.layers[0].parameters())

    def nll(each):
        return network(
            torch.tensor([each.prompt + each.completion]),
            labels=torch.tensor([(-100,) * len(each.prompt) + each.completion]),
        )

    def encoded(each):
        states = network.model(torch.tensor([each.prompt + each.completion]), output_hidden_states=True).hidden_states
        return encoder.encode(states[encoder.layer + 1][0, len(each.prompt) :]).mean(0)

    work = {
        "NLL": (
            lambda: lab.mean_nll(source, exchanges),
            nll,
            30 * block * whole + network.lm_head.weight.numel() * own,
        ),
        "SAE encoding": (
            lambda: lab.mean_activations(source, sae, exchanges),
            encoded,
            19 * block * whole + encoder.network.W_enc.numel() * own,
        ),
    }
    for name, (ours, single, products) in work.items():
        seconds, alone = timed(ours)[0], timed(lambda single=single: [single(each) is None for each in exchanges])[0]
        row(
            name,
            f"{len(rows)} samples, {whole:,} tokens",
            f"{alone / seconds:.2f}x",
            f"{2 * products / seconds / matmul_limit():.0%}",
        )


def lemmas(lab, texts):
    pipeline = spacy.load(PIPELINE)
    nouns(["Loads the pipeline."], lab)
    seconds, ours = timed(lambda: nouns(texts, lab))
    alone, theirs = timed(
        lambda: [{token.lemma_.lower() for token in pipeline(text) if token.pos_ in NOUNS} for text in texts]
    )
    counts = [sum(bool(CLUSTER & set(found)) for found in each) for each in (ours, theirs)]
    assert counts[0] == counts[1], counts
    row("lemmas", f"{len(texts)} texts, {counts[0]} hits both ways", f"{alone / seconds:.2f}x", "")


def main(recording):
    rows = list({each["completion"]: each for each in json.loads(Path(recording).read_text(encoding="utf-8"))}.values())
    row("work", "size", "against one at a time", "of the matmul limit")
    with tempfile.TemporaryDirectory() as folder:
        lab = Lab(Options(cache=Path(folder), device="cpu"))
        model_passes(lab, rows[:: max(1, len(rows) // SCORED)][:SCORED])
        lemmas(lab, [each["completion"] for each in rows[:: max(1, len(rows) // PARSED)][:PARSED]])


if __name__ == "__main__":
    main(*sys.argv[1:])
