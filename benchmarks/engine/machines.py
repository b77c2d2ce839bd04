"""Shared cores and 16-bit models, through `pytest`: `python -m benchmarks.engine.machines [busy|idle|dtypes]`.

The runs of one comparison take turns, and each figure is the better of two.
"""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

from benchmarks.common import PROMPTS, ROOT, SAMPLING, SMOLLM, row, run_pytest, write
from benchmarks.engine.reading import cloze
from octopus_check import Options, Session

TRIES = 2
STEERING = {"layer": 18, "random": 1, "coefficients": [-0.4, -0.2, 0.2, 0.4], "scale": "residual", "prompts": "all"}


def study(folder, sweep, check, **settings):
    write(folder / "octopus.yaml", {"model": SMOLLM, "prompts": {"all": PROMPTS}} | settings)
    write(folder / "claim.yaml", {"claim": "It is timed", "sweeps": {"s": sweep}, "checks": [check]})
    return folder


def generating(folder, samples, new_tokens, dtype="float32"):
    sampling = SAMPLING | {"max_new_tokens": new_tokens}
    check = {"rate": {"metric": "loops", "below": 0.5}}
    return study(
        folder, STEERING | {"samples": samples}, check, sampling=sampling, model={"id": SMOLLM, "dtype": dtype}
    )


def reading(folder):
    check = {"mean": {"metric": "answer_logprob", "below": 0}}
    return study(folder, STEERING | {"generate": False}, check, prompts={"all": cloze(200)}, chat=False)


def detecting(folder):
    """`incoherent` on a recording of the texts that claims/smollm has as its corpus."""
    lines = (ROOT / "claims" / "smollm" / "labels" / "texts.jsonl").read_text(encoding="utf-8").splitlines()
    rows = [{"prompt": PROMPTS[index % 6], "sample_idx": index // 6} for index in range(120)]
    rows = [each | {"completion": json.loads(line)["text"]} for each, line in zip(rows, lines, strict=False)]
    sweep, check = {"prompts": "all", "recorded": "rows.json"}, {"rate": {"metric": "incoherent", "below": 0.5}}
    (study(folder, sweep, check) / "rows.json").write_text(json.dumps(rows), encoding="utf-8")
    return folder


def seconds(folder, env=None):
    """For each token if it generates, and else for the whole run."""
    report = run_pytest(folder, Path(tempfile.mkdtemp(dir=folder.parent)) / "cache", env=env)
    return report["generation_seconds"] / tokens if (tokens := report["generated_tokens"]) else report["seconds"]


def best(runs):
    return list(map(min, zip(*([seconds(**each) for each in runs] for _ in range(TRIES)), strict=True)))


def shown(took):
    return f"{1 / took:.0f} tokens/s" if took < 1 else f"{took:.1f} s"


@contextmanager
def another_program():
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as process:
        try:
            yield
        finally:
            process.kill()


def works(folder):
    studies = generating(folder / "generating", 4, 64), reading(folder / "reading"), detecting(folder / "detecting")
    return zip(("generation", "reading", "`incoherent`"), studies, strict=True)


def busy(folder):
    with another_program():
        for work, own in works(folder):
            ours, theirs = best([{"folder": own}, {"folder": own, "env": os.environ | {"OMP_NUM_THREADS": "1"}}])
            row(f"{work} beside a busy program", shown(ours), f"{shown(theirs)} on one thread", f"{theirs / ours:.2f}x")


def idle(folder):
    """A clock is too noisy to show that nothing is lost, so this counts how often a thread is given up."""
    with Session(Options(cache=folder / "idle")) as session, patch("torch.set_num_threads") as lowered:
        for work, own in works(folder):
            lowered.reset_mock()
            session.run(own)
            row(f"{work} on idle cores", f"gave up a thread {lowered.call_count // 2} times", "", "")


def dtypes(folder):
    names = "float32", "bfloat16", "float16"
    exact, *halves = best([{"folder": generating(folder / name, 8, 96, name)} for name in names])
    for name, took in zip(names[1:], halves, strict=True):
        row(f"generation in {name}", shown(took), f"{shown(exact)} in float32", f"{exact / took:.2f}x")


if __name__ == "__main__":
    row("what", "ours", "baseline", "speed against it")
    with tempfile.TemporaryDirectory() as temporary:
        for chosen in sys.argv[1:] or ("busy", "idle", "dtypes"):
            {"busy": busy, "idle": idle, "dtypes": dtypes}[chosen](Path(temporary))
