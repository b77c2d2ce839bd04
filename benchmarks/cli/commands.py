"""Every command, on a small input and a large one: `python -m benchmarks.cli.commands [WORD...]`.

Given words, it runs the commands that have one.
Each is timed twice, so the second time is with its own work in the cache. The baseline is loading SmolLM2-135M with
transformers. The large inputs need the papers' releases, through `OCTOPUS_CHECK_MIRROR` or a download.
"""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.cli.waits import CLI, compile_package, loading
from benchmarks.common import ROOT, SMOLLM, row, timed
from benchmarks.evidence.recordings import write_recording
from tests.support.repositories import commit

RECORDING_MEGABYTES = 50
DEMO_CHECK, PAPER_CHECK = "'demo/sea.yaml::mentions the sea'", "'claims/qwen/random_50.yaml::placeholder in random'"
COMMANDS = [
    "schema",
    "validate demo",
    "validate claims",
    "plan demo",
    "plan claims/qwen",
    "run demo",
    "run claims/qwen",
    "run claims/descriptions claims/probing",
    f"show {DEMO_CHECK}",
    f"show {PAPER_CHECK}",
    "export demo/sea.yaml rows.csv",
    "export claims/qwen/random_50.yaml rows.csv --sweep random",
    "figures demo figures",
    "figures claims/qwen figures",
    "diff --base HEAD demo",
    "import rows.csv --into {new}",
    "import recording.csv --into {new}",
    "cache list",
    "steer demo --features 32 --prompts everyday --no-generate",
    "inspect demo --text 'Wash your hands with soap.'",
    "inspect demo 1118",
    "inspect demo 32 --file claims/smollm/cooking/unrelated.txt --html 32.html",
    "discover claims/smollm --target nautical --control control --samples 4 --target-rate 10%",
    "screen demo --features 32 1306 --prompts everyday --metric sea --coefficients 0.2 0.4 --samples 1",
    "matrix demo --features 32 1306 --target control --control everyday --metric sea --coefficients 0.2 --samples 1 "
    "--random 0",
    f"relabel claims/smollm --feature 32 --model {SMOLLM}",
    "challenge 'claims/smollm/cooking/ablated.yaml::ablation lowers the answer'",
]


def prepare(folder):
    """A repository with the shipped claims and a starter study, and a cache that has met the model and the SAE."""
    for name in ("claims", "fixtures"):
        shutil.copytree(ROOT / name, folder / name)
    write_recording(folder / "recording.csv", RECORDING_MEGABYTES, 1000)
    for command in ("init demo", "steer demo --feature 1 --samples 1", "steer claims/smollm --feature 1 --samples 1"):
        seconds(folder, command)
    (folder / ".gitignore").write_text("/cache\n/recording.csv\n", encoding="utf-8")
    commit(folder)


def seconds(folder, command):
    words = shlex.split(command.format(new=Path(tempfile.mkdtemp(dir=folder)) / "study"))
    environment = os.environ | {"OCTOPUS_CHECK_CACHE": str(folder / "cache")}
    took, done = timed(lambda: subprocess.run([*CLI, *words], cwd=folder, env=environment, capture_output=True))
    assert b"error:" not in done.stderr.lower(), done.stderr.decode()
    return took


def main(*words):
    compile_package()
    row("command", "first time", "again", f"first time, against {loading():.1f} s to load the model")
    with tempfile.TemporaryDirectory() as temporary:
        prepare(folder := Path(temporary))
        for command in COMMANDS:
            if not words or any(word in command for word in words):
                first, again = seconds(folder, command), seconds(folder, command)
                row(f"`{command}`", f"{first:.1f} s", f"{again:.1f} s", f"{first / loading():.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
