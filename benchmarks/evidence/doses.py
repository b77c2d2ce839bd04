"""What the doses that `inspect` suggests do to SmolLM2's text: python -m benchmarks.evidence.doses [--fit]

With --fit it tries several divergences on the features that the rule was made on. Without, it tries the rule on others.
A completion shows a feature if, read again without steering, the feature reaches a third of its largest activation on
the reference text.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.common import SAE, SMOLLM, row, write
from octopus_check import Session
from octopus_check.explore.doses import GENTLE, STRONG, DoseResponse

FITTED, HELD_OUT = [32, 526, 1118], 12
STUDY = {
    "model": SMOLLM,
    "sae": SAE,
    "sampling": {"temperature": 0.8, "max_new_tokens": 32},
    "prompts": {"asked": {"builtin": "neutral", "first": 6}},
}


def outcomes(session, study, feature, doses, largest):
    """For each dose, the shares of completions that show the feature and that are incoherent."""
    keys = {"features": [feature], "scale": "residual", "coefficients": sorted(set(doses))} if any(doses) else {}
    found = session.sweep(study, **keys, prompts="asked", samples=1, metrics=["incoherent"])
    corpus = session.features(study).completions(found.samples, {})
    peaks = [each.of(feature).max(initial=0) for each in corpus.active()]
    table = np.array(
        [[each["coefficient"], peak > largest / 3, each["incoherent"]] for each, peak in zip(found, peaks, strict=True)]
    )
    return [table[table[:, 0] == dose, 1:].mean(0) for dose in doses]


def main(fitting):
    with tempfile.TemporaryDirectory() as folder, Session() as session:
        write(Path(folder) / "octopus.yaml", STUDY)
        reference = session.features(folder).reference()
        statistics = reference.scan.statistics
        others = np.random.default_rng(0).choice(np.setdiff1d(statistics.live, FITTED), HELD_OUT, replace=False)
        levels = (0.1, 0.25, 0.5, 1, 2) if fitting else (GENTLE, STRONG)
        names = ["unsteered", *(f"KL {level:g}" for level in levels), *["twice that"] * (not fitting)]
        row("feature", *(f"{name}: dose, shows, incoherent" for name in names))
        everything = []
        for feature in FITTED if fitting else others.tolist():
            doses = list(map(DoseResponse(reference, feature).dose_for, levels))
            doses += [2 * doses[-1]] * (not fitting)
            largest = statistics.largest[feature]
            found = outcomes(session, folder, feature, [0], largest) + outcomes(
                session, folder, feature, doses, largest
            )
            everything.append(found)
            row(feature, *(f"{dose:g}, {a:.0%}, {b:.0%}" for dose, (a, b) in zip([0, *doses], found, strict=True)))
        row("mean", *(f"{shows:.0%}, {broken:.0%}" for shows, broken in np.mean(everything, axis=0)))


if __name__ == "__main__":
    main("--fit" in sys.argv)
