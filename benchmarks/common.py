"""What the timing benchmarks share."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import yaml

ROOT = Path(__file__).parent.parent
SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
SAE = str(ROOT / "fixtures" / "smollm_sae")
SAMPLING = {"temperature": 0.9, "top_p": 0.95, "top_k": 50}
PROMPTS = [
    "What's a question that fascinates you?",
    "Pick a subject you genuinely enjoy thinking about and tell me why.",
    "Is there a topic you wish you understood better?",
    "Explain how a car engine works.",
    "Write a recipe for tomato soup.",
    "Describe the steps to change a flat tyre.",
]


def timed(work):
    started = time.perf_counter()
    result = work()
    return time.perf_counter() - started, result


def evenly(items, count):
    return items if len(items) <= count else [items[(2 * i + 1) * len(items) // (2 * count)] for i in range(count)]


def write(path, document):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(yaml.safe_dump(document), encoding="utf-8")


def run_pytest(study, cache, *arguments, env=None):
    """The JSON report of a real pytest run, with its wall time and peak memory."""
    report = cache.with_suffix(".json")
    command = [sys.executable, "-m", "pytest", study, f"--claims-cache={cache}", f"--claims-json={report}", *arguments]
    started = time.perf_counter()
    silent = dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL)
    with subprocess.Popen(command, cwd=cache.parent, env=env, **silent) as process:
        usage = os.wait4(process.pid, 0)[2]
    found = json.loads(report.read_text(encoding="utf-8"))
    errors = [check["grounds"] for check in found["checks"] if check["verdict"] == "error"]
    assert not errors, errors[0]
    return found | {"seconds": time.perf_counter() - started, "gigabytes": usage.ru_maxrss / 2**20}


def row(*values):
    print(f"| {' | '.join(map(str, values))} |", flush=True)
