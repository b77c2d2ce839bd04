"""How cost grows, and what runs cost that generate nothing: `python -m benchmarks.run.scale [PART...]`."""

import statistics
import subprocess
import sys
import tempfile
import tracemalloc
from pathlib import Path

import numpy as np
from scipy import sparse

from benchmarks.common import PROMPTS, ROOT, SAE, SMOLLM, row, run_pytest, timed, write
from octopus_check.stats.ranking import Pools, summarise

STUDY = {
    "model": SMOLLM,
    "sae": SAE,
    "sampling": {"temperature": 0.9, "max_new_tokens": 6},
    "prompts": {"all": PROMPTS},
}
SWEEP = {"features": [32], "coefficients": [-40, 0, 40], "prompts": "all"}


def samples(folder):
    write(folder / "study/octopus.yaml", STUDY)
    reports = []
    for count in (24, 240):
        claim = {
            "claim": "x",
            "sweeps": {"s": SWEEP | {"samples": count}},
            "checks": [{"rate": {"metric": "loops", "below": 0.5}}],
        }
        write(folder / "study/claim.yaml", claim)
        reports.append(run_pytest(folder / "study", folder / f"cache{count}"))
    time, memory = (reports[1][key] / reports[0][key] for key in ("generation_seconds", "gigabytes"))
    row("4,320 samples against 432", f"{time:.1f}x the time, {memory:.2f}x the memory")


def claims(folder):
    write(folder / "study/octopus.yaml", STUDY)
    for number in range(1000):
        keys = {"metric": "own", "of": {"at": 40}, "over": {"at": 0}, "by": 0.5 + number / 4000}
        checks = [{"exceeds": keys | {"expect": "refuted", "reason": "It is rare."}}]
        claim = {"claim": "x", "sweeps": {"s": SWEEP | {"samples": 12}}, "checks": checks}
        write(folder / f"study/{number}.yaml", claim | {"metrics": {"own": {"regex": f"sea|{number}"}}})
    run_pytest(folder / "study", folder / "cache")
    row(
        "1,000 claims, each with its own metric, from the cache",
        f"{run_pytest(folder / 'study', folder / 'cache')['seconds']:.1f} s",
    )


def paper(folder):
    studies = [ROOT / "claims" / name for name in ("qwen", "gemma", "llama")]
    seconds = statistics.median(run_pytest(studies[0], folder / "cache", *studies[1:])["seconds"] for _ in range(3))
    row("the paper's studies, from their locks", f"{seconds:.1f} s")


def plugin(folder):
    (folder / "test_it.py").write_text("def test_it(): pass")

    def seconds(*arguments):
        return timed(
            lambda: subprocess.run(
                [sys.executable, "-m", "pytest", *arguments], cwd=folder, capture_output=True, check=True
            )
        )[0]

    added = statistics.median(seconds() - seconds("-p", "no:octopus_check.plugin") for _ in range(11))
    row("added to an unrelated pytest run", f"{1000 * added:.0f} ms")


def ranking(_folder):
    random = np.random.default_rng(0)
    rows = [
        sparse.random_array((100, 65_000), density=0.06, format="csr", dtype=np.float32, rng=random) for _ in range(40)
    ]
    tracemalloc.start()
    pools = Pools(sparse.vstack(rows, format="csr"), np.arange(4000) % 3, np.arange(4000))
    seconds = timed(lambda: summarise(pools, 50, [], resamples=500, permutations=200, seed=0))[0]
    peak = tracemalloc.get_traced_memory()[1] / 2**30
    row(
        "ranking 4,000 samples by 65,000 features (6% active), 500 resamples, 200 permutations",
        f"{seconds:.0f} s, {peak:.2f} GB",
    )


if __name__ == "__main__":
    for part in (samples, claims, paper, plugin, ranking):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            with tempfile.TemporaryDirectory() as scratch:
                part(Path(scratch))
