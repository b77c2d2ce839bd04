"""What steering at each hook point costs, against a block's output: `python -m benchmarks.engine.hook_points`."""

import tempfile
import time
from pathlib import Path

from benchmarks.common import PROMPTS, SAE, SMOLLM, row, write
from octopus_check import Options, Session


def speed(scratch):
    sampling = {"max_new_tokens": 16, "temperature": 1}
    write(scratch / "octopus.yaml", {"model": SMOLLM, "sae": SAE, "prompts": {"all": PROMPTS}, "sampling": sampling})
    added = {"random": 4, "layers": [18]}
    sweeps = {place: added | {"hook": place} for place in ("resid_post", "z", "resid_mid", "mlp_out")}
    sweeps |= {"mlp_out in every block": added | {"hook": "mlp_out", "layers": list(range(30))}}
    sweeps |= {"embed": {"random": 4, "hook": "embed"}}
    sweeps |= {"reconstruct": {"mode": "reconstruct", "coefficients": [0.25, 0.5, 0.75, 1]}}
    with Session(Options(device="cpu", cache=scratch / "cache")) as session:

        def seconds_a_token(seed, keys):
            started = time.process_time()
            found = session.sweep(scratch, **{"coefficients": [0.01]} | keys, prompts="all", samples=1, seed=seed)
            tokens = sum(len(sample.exchange.completion) for own in found.values() for sample in own)
            return (time.process_time() - started) / tokens

        # The least of two runs leaves out loading, and each hook point's one trial.
        costs = {name: min(seconds_a_token(seed, keys) for seed in (0, 1)) for name, keys in sweeps.items()}
    row("steering", "CPU time, against `resid_post`")
    for name, cost in costs.items():
        row(name, f"{cost / costs['resid_post']:.2f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        speed(Path(temporary))
