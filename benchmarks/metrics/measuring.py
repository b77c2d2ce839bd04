"""NLL, SAE encoding and lemmas, against one sample at a time.

`python -m benchmarks.metrics.measuring RECORDING.json`
"""

import json
import statistics
import sys
import tempfile
from functools import partial
from pathlib import Path

import spacy
import torch
from transformers import AutoModelForCausalLM

from benchmarks.common import SAE, SMOLLM, evenly, row, timed
from octopus_check import Options
from octopus_check.backend.runtime import Runtime
from octopus_check.backend.services import MetricServices
from octopus_check.core.data.models import PromptFormat
from octopus_check.core.data.passages import Passage, Probe
from octopus_check.core.data.requests import Exchange
from octopus_check.engine.model.packing import PackedLinear, can_pack
from octopus_check.metrics.text.lemmas import NOUNS, PIPELINE, nouns

SCORED, SHORT, SHORT_TOKENS, PARSED, ROUNDS, PRODUCTS = 24, 72, 24, 300, 3, 200
CLUSTER = {"consciousness", "emotion", "existence", "experience", "meaning", "philosophy", "reality", "understanding"}


def matmul_rates():
    """FLOP/s of one large product that is repeated for some seconds: on average, and at its fastest."""
    left, right, result = torch.randn(2048, 576), torch.randn(576, 1536), torch.zeros(2048, 1536)
    products = [partial(torch.mm, left, right, out=result)]
    # torch's own product leaves AVX-512 unused on some processors, so the faster of two libraries sets the limit.
    if can_pack(left.device):
        products.append(partial(PackedLinear(right.T, None), left))
    seconds = [[timed(product)[0] for _ in range(PRODUCTS)] for product in products]
    return [2 * 2048 * 576 * 1536 / min(map(summary, seconds)) for summary in (statistics.mean, min)]


def workloads(runtime, source, rows):
    def exchanges(count, tokens=None):
        chosen = evenly(rows, count)
        prompts = [
            runtime.backend.prompt_tokens(source, (("user", each["prompt"]),), PromptFormat()) for each in chosen
        ]
        completions = runtime.backend.completion_tokens(source, [each["completion"] for each in chosen])
        return [Exchange(prompt, own[:tokens]) for prompt, own in zip(prompts, completions, strict=True)]

    return {
        "whole samples": exchanges(SCORED),
        "short samples": exchanges(SHORT, SHORT_TOKENS),
        "nothing shared": [Exchange((100 + n,), each.completion) for n, each in enumerate(exchanges(SCORED // 2))],
    }


def compare(name, exchanges, ours, single, products):
    """The three take turns, and each counts its best round, since other work on the machine comes and goes."""
    rounds = [
        (
            timed(lambda: list(ours(exchanges)))[0],
            timed(lambda: [single(each) is None for each in exchanges])[0],
            *(2 * products / rate for rate in matmul_rates()),
        )
        for _ in range(ROUNDS)
    ]
    seconds, alone, *limits = map(min, zip(*rounds, strict=True))
    size = f"{len(exchanges)} samples, {sum(len(each.prompt + each.completion) for each in exchanges):,} tokens"
    shares = [f"{least / seconds:.0%} of {2e-9 * products / least:.0f}" for least in limits]
    row(name, size, f"{alone / seconds:.2f}x", f"{2e-9 * products / seconds:.0f}", *shares)


@torch.inference_mode()
def model_passes(runtime, rows):
    source, sae = runtime.sources.model(SMOLLM), runtime.sources.sae(Path(SAE))
    network, encoder = AutoModelForCausalLM.from_pretrained(source.folder, dtype=torch.float32), runtime.engine.sae(sae)
    runtime.engine.model(source)
    block = sum(weights.numel() for weights in network.model.layers[0].parameters())

    def nll(each):
        return network(
            torch.tensor([each.prompt + each.completion]),
            labels=torch.tensor([(-100,) * len(each.prompt) + each.completion]),
        )

    def encoded(each):
        states = network.model(torch.tensor([each.prompt + each.completion]), output_hidden_states=True).hidden_states
        return encoder.encode(states[encoder.hook.layer + 1][0, len(each.prompt) :]).mean(0)

    def read(probe, exchanges):
        """Past the cache, which would answer every round but the first."""
        return runtime.engine.read(source, [Passage.of_completion(source, each) for each in exchanges], probe)

    work = {
        "NLL": (partial(read, Probe("log_probability")), nll, len(network.model.layers), network.lm_head.weight),
        "SAE encoding": (
            partial(read, Probe("activation_sum", encoder.hook, sae)),
            encoded,
            encoder.hook.layer + 1,
            encoder.network.W_enc,
        ),
    }
    for name, (ours, single, blocks, last) in work.items():
        for kind, exchanges in workloads(runtime, source, rows).items():
            whole, own = sum(len(e.prompt + e.completion) for e in exchanges), sum(len(e.completion) for e in exchanges)
            compare(f"{name}, {kind}", exchanges, ours, single, blocks * block * whole + last.numel() * own)


def lemmas(runtime, texts):
    pipeline = spacy.load(PIPELINE)
    nouns(["Loads the pipeline."], MetricServices(runtime))
    seconds, ours = timed(lambda: nouns(texts, MetricServices(runtime)))
    alone, theirs = timed(
        lambda: [{token.lemma_.lower() for token in pipeline(text) if token.pos_ in NOUNS} for text in texts]
    )
    counts = [sum(bool(CLUSTER & set(found)) for found in each) for each in (ours, theirs)]
    assert counts[0] == counts[1], counts
    row("lemmas", f"{len(texts)} texts, {counts[0]} hits both ways", f"{alone / seconds:.2f}x")


def main(recording):
    rows = list({each["completion"]: each for each in json.loads(Path(recording).read_text(encoding="utf-8"))}.values())
    row("work", "size", "against one at a time", "GFLOP/s", "of the sustained rate", "of the peak rate")
    with tempfile.TemporaryDirectory() as folder:
        runtime = Runtime(Options(cache=Path(folder), device="cpu"))
        model_passes(runtime, rows)
        lemmas(runtime, [each["completion"] for each in evenly(rows, PARSED)])


if __name__ == "__main__":
    main(*sys.argv[1:])
