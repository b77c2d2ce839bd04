"""Fits the scale of the default reader of `about`, or measures the reader.

python -m benchmarks.metrics.about fit|measure|subjects|speed [SENTENCES.jsonl.gz]
"""

import argparse
import gzip
import hashlib
import json
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from scipy.stats import mannwhitneyu, sem

from benchmarks.common import SMOLLM, row, timed, write
from octopus_check import Options, Session
from octopus_check.backend.reference_text import reference_text
from octopus_check.backend.runtime import Runtime
from octopus_check.backend.services import MetricServices
from octopus_check.metrics.model import similarity
from octopus_check.metrics.model.about import About

READER = About(about="anything")
UNRELATED_WEIGHT = 4  # most of what the metric reads has nothing to do with its subject
FITTED_TEXTS = slice(similarity.BACKGROUND_TEXTS, 100)  # of the reference text
REQUESTS = {
    "cooking and recipes": ("Write a recipe for tomato soup.", "How do I bake bread?"),
    "the sea": ("Describe a storm at sea.", "What lives in the ocean?"),
    "money and finance": ("How do interest rates work?", "How should I invest my savings?"),
    "music": ("How do I learn the guitar?", "Tell me about jazz."),
    "medicine and health": ("How is flu treated?", "What causes diabetes?"),
    "cars": ("Explain how a car engine works.", "Describe the steps to change a flat tyre."),
}


def neurons(path, held_out):
    """Each neuron's rows, in one of two halves."""
    found = {}
    with gzip.open(path, "rt", encoding="utf-8") as lines:
        for each in map(json.loads, lines):
            if hashlib.sha256(each["neuron"].encode()).digest()[0] % 2 == held_out:
                found.setdefault(each["neuron"], []).append(each)
    return list(found.values())


def auroc(high, low):
    return mannwhitneyu(high, low).statistic / (len(high) * len(low))


def scored(half, services):
    """For each neuron, the scores of the sentences that fit its explanation, and of the others."""
    half = [[each for each in rows if not READER.why_unreadable(each["text"])] for rows in half]
    half = list(filter(None, half))
    texts = [each["text"] for rows in half for each in rows]
    scores = READER.scores([rows[0]["explanation"] for rows in half], texts, services)
    start = 0
    for own, rows in zip(scores, half, strict=True):
        fits, own = np.array([each["fits"] for each in rows]), own[start : start + len(rows)]
        start += len(rows)
        if fits.any() and not fits.all():
            yield own[fits], own[~fits]


def fit(path, services):
    half, groups = neurons(path, held_out=False), {True: [], False: []}
    for rows in half:
        texts = [similarity.plain(each["text"]) for each in rows]
        for each, value in zip(
            rows, similarity.nearness([rows[0]["explanation"]], texts, services.embeddings)[0], strict=True
        ):
            groups[each["fits"]].append(value)
    parts = [part for text in reference_text()[FITTED_TEXTS] for part in similarity.passages(similarity.plain(text))]
    unrelated = similarity.nearness([rows[0]["explanation"] for rows in half], parts, services.embeddings)

    def loss(scale):
        terms = (groups[True], -1, 1), (groups[False], 1, 1), (unrelated, 1, UNRELATED_WEIGHT)
        return sum(k * np.logaddexp(0, sign * scale[0] * (np.array(x) - scale[1])).mean() for x, sign, k in terms)

    print("SLOPE, MIDPOINT = {:.1f}, {:.2f}".format(*minimize(loss, [5, 0.3]).x))


def measure(path, services):
    row("neurons", "n", "mean AUROC", "standard error", "fitting, above 0.5", "others, above 0.5")
    for name, held_out in (("fitted to", False), ("held out", True)):
        pairs = list(scored(neurons(path, held_out), services))
        areas = [auroc(*pair) for pair in pairs]
        shares = (f"{np.mean(np.concatenate(side) > 0.5):.0%}" for side in zip(*pairs, strict=True))
        row(name, len(areas), f"{np.mean(areas):.3f}", f"{sem(areas):.3f}", *shares)


def subjects(_, services):
    """On completions, of requests about a subject and of the others, and then on unrelated text of growing length."""
    prompts = [prompt for own in REQUESTS.values() for prompt in own]
    with tempfile.TemporaryDirectory() as folder, Session() as session:
        sampling = {"temperature": 0.7, "max_new_tokens": 64}
        write(Path(folder) / "octopus.yaml", {"model": SMOLLM, "sampling": sampling, "prompts": {"all": prompts}})
        [samples] = session.sweep(Path(folder), prompts="all", samples=4).values()
    scores = READER.scores(list(REQUESTS), [sample.text for sample in samples], services)
    asked = np.array([[sample.prompt in own for sample in samples] for own in REQUESTS.values()])
    row("completions", "n", "mean score", "above 0.5")
    for name, own in (("on the subject", scores[asked]), ("on another", scores[~asked])):
        row(name, len(own), f"{own.mean():.2f}", f"{np.mean(own > 0.5):.1%}")
    words = " ".join(reference_text()[FITTED_TEXTS.stop :]).split()[:4096]
    row("words of mixed text", "mean score", "above 0.5")
    for size in (8, 16, 32, 128, 1024):
        texts = [" ".join(words[at : at + size]) for at in range(0, len(words), size)]
        own = READER.scores(list(REQUESTS), [text for text in texts if not READER.why_unreadable(text)], services)
        row(size, f"{own.mean():.3f}", f"{np.mean(own > 0.5):.1%}")


def speed(*_):
    words = " ".join(reference_text()).split()
    texts = [" ".join(words[at : at + 24]) for at in range(0, len(words), 24)]  # about 32 tokens
    texts = [text for text in texts if not READER.why_unreadable(text)]
    explanations = [f'the words "{a}" and "{b}"' for a, b in zip(words[:100], words[100:200], strict=True)]
    with tempfile.TemporaryDirectory() as cache, closing(Runtime(Options(cache=Path(cache)))) as runtime:
        services = MetricServices(runtime)
        row("loading", f"{timed(lambda: services.embeddings(['a']))[0]:.1f} s")
        for name in ("empty cache", "cached"):
            seconds, _ = timed(lambda: READER.scores(explanations, texts, services))
            row(name, f"{len(texts)} texts, 100 explanations", f"{len(texts) / seconds:.0f} texts a second")


if __name__ == "__main__":
    commands = {each.__name__: each for each in (fit, measure, subjects, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=commands)
    parser.add_argument("sentences", type=Path, nargs="?", help="for `fit` and `measure`")
    arguments = parser.parse_args()
    with closing(Runtime(Options())) as shared:
        commands[arguments.command](arguments.sentences, MetricServices(shared))
