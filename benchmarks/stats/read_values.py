"""Real values for `benchmarks.stats.read_calibration`: `python -m benchmarks.stats.read_values FILE.npz`.

SmolLM2 reads the built-in prompts with the bundled SAE. Each prompt's last word is its answer, and another prompt's is
its foil. The file has each metric's value on each prompt, unsteered and under each intervention.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.common import SAE, SMOLLM, write
from octopus_check import Session
from octopus_check.claims.prompts.written import built_in_prompts

PROMPTS, FEATURES, STEERED = 200, 96, 4
METRICS = ("answer_logprob", "answer_margin", "loss", "kl")
INTERVENTIONS = {
    "clamp": {"mode": "clamp", "coefficients": [0]},
    "ablate": {"mode": "ablate", "coefficients": [1]},
    "add": {"scale": "residual", "coefficients": [0.2]},
}


def cloze():
    split = [prompt.text.rstrip(".?!").rpartition(" ") for prompt in built_in_prompts("neutral")]
    by_word = {word.lower(): (text, f" {word}") for text, _, word in split if word.isalpha() and len(word) > 3}
    pairs = [pair for word, pair in by_word.items() if not any(word != w and w.startswith(word) for w in by_word)]
    pairs = list(dict(pairs).items())[:PROMPTS]
    return [{"user": text, "answer": word, "foils": [pairs[at - 1][1]]} for at, (text, word) in enumerate(pairs)]


def read(session, study, metrics, **keys):
    """Each metric as [prompts, directions], and the features that were taken."""
    sweep = session.define_sweep(study, {"generate": False, "prompts": "cloze", **keys})
    cells = session.samples(sweep)
    samples = [cells[point][0] for point in sorted(cells, key=lambda point: (point.prompt, point.direction))]
    values = {name: np.reshape(session.values(sweep, name, samples), (-1, sweep.directions or 1)) for name in metrics}
    return values, session.origin(sweep).features


def main(path):
    with tempfile.TemporaryDirectory() as study, Session() as session:
        model = {"id": SMOLLM, "dtype": "float32"}
        write(Path(study, "octopus.yaml"), {"model": model, "sae": SAE, "chat": False, "prompts": {"cloze": cloze()}})
        saved, features = read(session, study, ["activation"], each_feature={"sample": FEATURES})
        # The features to steer are spread from the commonest on these prompts to the 20th.
        by_frequency = np.argsort(-(saved["activation"] > 0).mean(0), kind="stable")
        steered = [features[index] for index in by_frequency[: 5 * STEERED : 5]]
        saved |= read(session, study, METRICS[:-1])[0]
        for name, keys in INTERVENTIONS.items():
            values, _ = read(session, study, METRICS, each_feature=steered, **keys)
            saved |= {f"{metric} {name}": own for metric, own in values.items()}
    np.savez(path, **saved)


if __name__ == "__main__":
    main(*sys.argv[1:])
