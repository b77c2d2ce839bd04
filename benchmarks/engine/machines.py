"""Shared cores and 16-bit models, through `pytest`: `python -m benchmarks.engine.machines [busy|idle|dtypes]`.

The runs of one comparison take turns, and each figure is the better of two.
"""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager, nullcontext
from pathlib import Path

from benchmarks.common import PROMPTS, ROOT, SMOLLM, row, run_pytest, write
from benchmarks.engine.reading import cloze

TRIES = 2
STEERING = {"layer": 18, "random": 1, "coefficients": [-0.4, -0.2, 0.2, 0.4], "scale": "residual", "prompts": "all"}
ONE_THREAD = {"env": os.environ | {"OMP_NUM_THREADS": "1"}}
ALL_THREADS = {"env": os.environ | {"PYTHONPATH": str(ROOT)}, "options": ["-p", "benchmarks.engine.fixed_threads"]}


def study(folder, sweep, check, **settings):
    write(folder / "octopus.yaml", {"model": SMOLLM, "prompts": {"all": PROMPTS}} | settings)
    write(folder / "claim.yaml", {"claim": "It is timed", "sweeps": {"s": sweep}, "checks": [check]})
    return folder


def generating(folder, samples, new_tokens, dtype="float32"):
    sampling = {"temperature": 0.9, "top_p": 0.95, "top_k": 50, "max_new_tokens": new_tokens}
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


def seconds(folder, env=None, options=()):
    """For each token if it generates, and else for the whole run."""
    report = run_pytest(folder, Path(tempfile.mkdtemp(dir=folder.parent)) / "cache", *options, env=env)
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


def _against(folder, setting, surroundings, baseline, name):
    works = {"generation": generating(folder / "g", 4, 64), "reading": reading(folder / "r")}
    for work, own in (works | {"`incoherent`": detecting(folder / "d")}).items():
        with surroundings():
            ours, theirs = best([{"folder": own}, {"folder": own, **baseline}])
        row(f"{work}, {setting}", shown(ours), f"{shown(theirs)} {name}", f"{theirs / ours:.2f}x")


def busy(folder):
    _against(folder, "beside a busy program", another_program, ONE_THREAD, "on one thread")


def idle(folder):
    _against(folder, "idle", nullcontext, ALL_THREADS, "on all threads")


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
