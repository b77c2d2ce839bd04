"""What the guard of sweeps that read says, beside what the same steering writes: python -m benchmarks.metrics.damage"""

import itertools
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.common import SAE, SMOLLM, row, write
from octopus_check import Session
from octopus_check.backend.services import MetricServices
from octopus_check.metrics.model import damage

FEATURES, DOSES = [32, 526, 1118, 7, 1500], [0.3, 0.6, 0.9, 1.3, 2]
BANDS = [0, 1, damage.LIMIT, 4, np.inf]
STUDY = {
    "model": SMOLLM,
    "sae": SAE,
    "sampling": {"temperature": 0.8, "max_new_tokens": 32},
    "prompts": {"asked": {"builtin": "neutral", "first": 4}},
}


def measured(session, study, feature):
    """For each dose, the KL that the guard tests, and the shares of degenerate and incoherent completions."""
    keys = {"features": [feature], "coefficients": DOSES, "scale": "residual", "prompts": "asked"}
    written = session.sweep(study, **keys, samples=1, metrics=["degenerate", "incoherent"])
    read = session.samples(session.define_sweep(study, keys | {"generate": False}))
    services = MetricServices(session.runtime)
    for dose, cell in {point.coefficient: cell for point, cell in read.items()}.items():
        [[by_token]] = services.read(damage.Damage().queries(cell, services))
        flags = [[each["degenerate"], each["incoherent"]] for each in written if each["coefficient"] == dose]
        yield damage.divergence(by_token), *np.mean(flags, axis=0)


def main():
    with tempfile.TemporaryDirectory() as folder, Session() as session:
        write(Path(folder) / "octopus.yaml", STUDY)
        arms = np.array([arm for feature in FEATURES for arm in measured(session, folder, feature)])
    row("KL", "arms", "degenerate", "incoherent")
    for low, high in itertools.pairwise(BANDS):
        own = arms[(arms[:, 0] > low) & (arms[:, 0] <= high)]
        row(f"{low:g} to {high:g}", len(own), *(f"{share:.0%}" for share in own[:, 1:].mean(0)))


if __name__ == "__main__":
    main()
