"""False verdicts and margins of `reconstructs`, on texts drawn from real populations.

    python -m benchmarks.stats.fit_calibration

The threshold is the population's own value, so every verdict that is not inconclusive is false.
"""

from pathlib import Path

import numpy as np

from benchmarks.common import SAE, SMOLLM, row
from octopus_check import Options
from octopus_check.backend.runtime import Runtime
from octopus_check.backend.saes import fit
from octopus_check.backend.saes.corpus import Corpus
from octopus_check.claims.prompts.written import built_in_prompts
from octopus_check.core.parsing.settings import Setup
from octopus_check.stats.ratios import Ratio

SIZES, TRIALS, ALPHA = (3, 10, 30, 100, 300), 1000, 0.05


def unexplained(rows):
    tokens, error, deviation, _ = fit.about_their_mean(rows).T
    return error, deviation, tokens


def unrecovered(rows):
    tokens, plain, spliced, zeroed = rows.T
    return spliced - plain, zeroed - plain, tokens


def active(rows):
    return rows[:, 1], rows[:, 0], rows[:, 0]


def false_verdicts(population, terms, size, trials=TRIALS):
    """The larger share of false verdicts on either side, and the median distance of each limit from the estimate."""
    truth = Ratio.of_texts(*terms(population)).estimate
    draws = np.random.default_rng(size).integers(len(population), size=(trials, size))
    ratio = Ratio.of_texts(*np.moveaxis(np.array([terms(population[drawn]) for drawn in draws]), 1, 0))
    low, high = ratio.limit(ALPHA, -1), ratio.limit(ALPHA, 1)
    margins = np.median(ratio.estimate - low), np.median(high - ratio.estimate)
    return max((low > truth).mean(), (high < truth).mean()), *margins


def above_a_threshold(runtime, corpus):
    """The bundled SAE's L0 is always 24, so count its activations above 10, as a JumpReLU would."""
    found = corpus.active()
    return np.array([[len(each.text.own), (each.entries["value"] > 10).sum()] for each in found], float)


def populations(runtime):
    sources = runtime.sources.model(SMOLLM), runtime.sources.sae(Path(SAE))
    reference = Corpus.reference(runtime.backend, *sources)
    chats = Corpus.of(runtime.backend, *sources, Setup(), built_in_prompts("neutral"))
    passages, requests = fit.window_errors(reference), fit.window_errors(chats)
    worst = np.argsort(passages[:, 1] / passages[:, 2])[-6:]
    some = reference.only(range(0, len(reference.texts), 4))
    yield "variance, reference text", passages, unexplained
    yield "variance, chat requests", requests, unexplained
    yield "variance, requests and the 6 worst passages", np.concatenate([requests, passages[worst]]), unexplained
    yield "variance, reference text and requests", np.concatenate([requests, passages]), unexplained
    some_losses, chat_losses = fit.losses(some), fit.losses(chats.only(range(160)))
    longest = some_losses[np.argsort(some_losses[:, 0])[-3:]]
    yield "loss, a quarter of the reference text", some_losses, unrecovered
    yield "loss, half the requests", chat_losses, unrecovered
    yield "loss, both", np.concatenate([some_losses, chat_losses]), unrecovered
    yield "loss, requests and the 3 longest passages", np.concatenate([chat_losses, longest]), unrecovered
    yield "L0 above 10, a quarter of the reference text", above_a_threshold(runtime, some), active


def main():
    runtime = Runtime(Options())
    row("population", "texts", "ratio", *(f"{size}: false, margins" for size in SIZES))
    for name, population, terms in populations(runtime):
        found = ["{:.1%}, -{:.2g} +{:.2g}".format(*false_verdicts(population, terms, size)) for size in SIZES]
        row(name, len(population), f"{Ratio.of_texts(*terms(population)).estimate:.4g}", *found)


if __name__ == "__main__":
    main()
