"""Fits the weights of `degenerate` and `incoherent`, or measures both on the texts that were held out.

python -m benchmarks.metrics.coherence fit|measure FLUENCY.jsonl RELEASE
"""

import argparse
import hashlib
import time
from collections import Counter

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit
from scipy.stats import binomtest

from benchmarks.common import row
from benchmarks.metrics import coherence_texts as texts
from octopus_check import Options, Session
from octopus_check.backend import reference_model as reference
from octopus_check.backend.services import MetricServices
from octopus_check.core.data.samples import Sample
from octopus_check.metrics.base import Meter, MetricRegistry
from octopus_check.metrics.detectors import fluency, surprises, symptoms
from octopus_check.metrics.detectors.coherence import Degenerate
from octopus_check.metrics.detectors.prose import TextLayout

FOLDS, RIDGE = 5, 0.2
LONG_ANSWERS = 100  # of each part, for the reference model
UNRATED_WEIGHT = 60  # each kind without ratings counts as so many rated texts
# The shares of fluent texts to flag. They leave room under 5% for the error of a few hundred texts.
FALSE_FLAGS = {"TEXT_ALONE": 0.02, "WITH_REFERENCE": 0.035}


def samples_of(chosen):
    return [Sample(text.prompt, text.text) for text in chosen]


def logistic(features, broken, weights):
    """A ridge logistic regression, intercept first. No symptom may count in a text's favour."""

    def loss(slopes):
        scores = slopes[0] + features @ slopes[1:]
        errors = weights * (expit(scores) - broken)
        total = weights @ (np.logaddexp(0, scores) - broken * scores) + RIDGE * slopes[1:] @ slopes[1:]
        return total, np.r_[errors.sum(), features.T @ errors + 2 * RIDGE * slopes[1:]]

    bounds = [(None, None)] + [(0, None)] * features.shape[1]
    return minimize(loss, np.zeros(len(bounds)), jac=True, bounds=bounds).x


def fit_one(name, chosen, found, by_rule, flagged):
    """Prints weights that add to the texts already `flagged`, and returns the flags of cross-validation."""
    reasons = list(next(iter(found.values())))
    features = np.array([[found[text][reason] if text in found else 0 for reason in reasons] for text in chosen])
    kinds, sizes = np.array([text.kind for text in chosen]), Counter(text.kind for text in chosen)
    broken = np.array([text.broken for text in chosen])
    weights = np.array([1 if kind.startswith("rated") else UNRATED_WEIGHT / sizes[kind] for kind in kinds]) * ~by_rule
    folds = np.array([hashlib.sha256(text.group.encode()).digest()[1] % FOLDS for text in chosen])
    scores = np.zeros(len(chosen))
    for fold in range(FOLDS):
        slopes = logistic(features, broken, weights * (folds != fold))
        scores[folds == fold] = slopes[0] + features[folds == fold] @ slopes[1:]
    scores[flagged] = scores.max()
    cut = np.quantile(scores[kinds == "rated fluent"], 1 - FALSE_FLAGS[name])
    intercept, *slopes = logistic(features, broken, weights).tolist()
    by_reason = {reason: round(slope, 2) for reason, slope in zip(reasons, slopes, strict=True) if slope >= 0.005}
    print(f"{name} = Weights({cut - intercept:.2f}, {by_reason})")
    print("# cross-validated:", ", ".join(f"{kind} {(scores > cut)[kinds == kind].mean():.1%}" for kind in sizes))
    return scores > cut


def fit(chosen, runtime):
    chosen = texts.thinned(chosen, "long answers", LONG_ANSWERS)
    layouts = {text: TextLayout.of(text.text) for text in chosen}
    by_rule = np.array([fluency.broken_rule(text.text, layouts[text]) is not None for text in chosen])
    undecided = [text for text, ruled in zip(chosen, by_rule, strict=True) if not ruled]
    found = {text: symptoms.in_text(layouts[text]) for text in undecided}
    degenerate = fit_one("TEXT_ALONE", chosen, found, by_rule, by_rule)
    for text, tokens in zip(undecided, reference.read_charitably(samples_of(undecided), runtime), strict=True):
        found[text] |= surprises.in_reading(layouts[text], tokens)
    fit_one("WITH_REFERENCE", chosen, found, by_rule, degenerate)


def share(flags):
    count = int(sum(flags))
    low, high = binomtest(count, len(flags)).proportion_ci(method="wilson")
    return f"{count}/{len(flags)}, {count / len(flags):.1%} [{low:.1%}, {high:.1%}]"


def measure(chosen, runtime):
    published = Degenerate(builtin="degenerate", as_published=True)
    row("held-out texts", "`as_published`", "`degenerate`", "`incoherent`")
    for kind in dict.fromkeys(text.kind for text in chosen):
        own = [text for text in chosen if text.kind == kind]
        meter = Meter(MetricRegistry({}), MetricServices(runtime), samples_of(own))
        fewer = Meter(
            MetricRegistry({}), MetricServices(runtime), samples_of(texts.thinned(own, "long answers", LONG_ANSWERS))
        )
        row(kind, share(meter.values(published)), share(meter.values("degenerate")), share(fewer.values("incoherent")))
    fluency.why_degenerate.cache_clear()
    started = time.process_time()
    for text in chosen:
        fluency.why_degenerate(text.text)
    speed = sum(len(text.text) for text in chosen) / (time.process_time() - started)
    print(f"`degenerate` reads {speed / 1e6:.1f} million characters a second.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=("fit", "measure"))
    parser.add_argument("fluency", help="rated completions: feature, prompt, completion and fluency on each line")
    parser.add_argument("release", help="the folder of the paper's release")
    arguments = parser.parse_args()
    with Session(Options(device="cpu")) as session:
        rated = list(texts.rated(arguments.fluency))
        everything = [
            *rated,
            *texts.off_topic(rated),
            *texts.smollm(session),
            *texts.long_answers(arguments.release),
            *texts.manual(),
            *texts.short_answers(),
            *texts.code(),
            *texts.tables(),
            *texts.other_languages(),
        ]
        if arguments.action == "fit":
            fit([text for text in everything if not text.held_out], session.runtime)
        else:
            measure([text for text in everything if text.held_out], session.runtime)


if __name__ == "__main__":
    main()
