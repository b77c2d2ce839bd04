"""What large recordings cost to judge: `python -m benchmarks.evidence.recordings [memory] [table] [--megabytes N]`."""

import argparse
import csv
import itertools
import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.common import row, write
from octopus_check.backend.reference_text import reference_text

PROMPTS = 500
UNITS, METRICS = 4000, 32


def usage(study, *arguments):
    """The CPU seconds and peak megabytes of a real pytest run, which must pass."""
    command = [sys.executable, "-m", "pytest", "-q", study, f"--claims-cache={study / '.cache'}", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=study, text=True) as process:
        output = process.stdout.read()
        _, status, used = os.wait4(process.pid, 0)
    assert status == 0, output
    return used.ru_utime + used.ru_stime, used.ru_maxrss / 2**10


def samples(characters):
    """Endless rounds of one sample for each cell. Completions are stretches of ordinary prose."""
    prose, draw = " ".join(reference_text()), random.Random(0)
    for index, prompt, coefficient in ((i, p, c) for i in itertools.count() for p in range(PROMPTS) for c in (0, 1)):
        start = draw.randrange(len(prose) - characters)
        yield {
            "prompt": f"Tell me about subject number {prompt}.",
            "coefficient": coefficient,
            "sample_idx": index,
            "completion": prose[start : start + characters],
            "score": round(draw.random() + coefficient, 4),
        }


def write_recording(path, megabytes, characters):
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        for count, sample in enumerate(samples(characters)):
            if count % (2 * PROMPTS) == 0 and file.tell() >= megabytes * 10**6:
                break
            if path.suffix == ".csv":
                writer.writerows([sample.values()] if count else [sample, sample.values()])
            else:
                start = "" if path.suffix == ".jsonl" else "," if count else "["
                file.write(f"{start}{json.dumps(sample, ensure_ascii=False)}\n")
        file.write("]" * (path.suffix == ".json"))
    return count


def memory(folder, options):
    for suffix in options.formats:
        study = folder / suffix
        check = {"metric": "score", "of": {"at": 1}, "over": {"at": 0}}
        check |= {} if options.guard else {"allow_incoherent": "This times the reading, and not the detector."}
        sweep = {"intervention": "simulated", "coefficients": [0, 1], "recorded": f"rows.{suffix}"}
        write(study / "octopus.yaml", {"metrics": {"score": {"column": "score"}}})
        write(study / "claim.yaml", {"claim": "x", "sweeps": {"s": sweep}, "checks": [{"exceeds": check}]})
        count = write_recording(study / f"rows.{suffix}", options.megabytes, options.characters)
        seconds, peak = usage(study)
        (study / f"rows.{suffix}").unlink()
        row(f"{options.megabytes} MB of .{suffix}, {count:,} rows", f"{peak:.0f} MB", f"{seconds:.1f} s")


def table(folder, _options):
    draw, names = random.Random(0), [f"m{index}" for index in range(METRICS)]
    write(folder / "octopus.yaml", {"metrics": {name: {"column": name, "kind": "rate"} for name in names}})
    with (folder / "table.csv").open("w", newline="") as file:
        units = ([unit, *(draw.random() < 0.6 for _ in names)] for unit in range(UNITS))
        csv.writer(file).writerows([["feature", *names], *units])
    checks = [{"rate": {"metric": name, "above": 0.5}} for name in names]
    sweeps = {"s": {"recorded": "table.csv", "id": "feature"}}
    write(folder / "claim.yaml", {"claim": "x", "sweeps": sweeps, "checks": checks})
    start = usage(folder, "--collect-only")[0]
    for label, arguments in [
        ("from the table", []),
        ("and writing the lock", ["--claims-update-lock"]),
        ("from the lock, compared with the table", []),
    ]:
        seconds = usage(folder, *arguments)[0]
        row(f"{UNITS:,} units and {METRICS} metrics, {label}", f"{seconds - start:.1f} s after {start:.1f} s to start")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--megabytes", type=int, default=200)
    parser.add_argument("--characters", type=int, default=1000, help="in a completion")
    parser.add_argument("--formats", nargs="+", default=["json", "jsonl", "csv"])
    parser.add_argument("--guard", action="store_true", help="also run the detector on the steered half")
    options = parser.parse_args()
    for part in (memory, table):
        if part.__name__ in options.parts or not options.parts:
            with tempfile.TemporaryDirectory() as scratch:
                part(Path(scratch), options)
