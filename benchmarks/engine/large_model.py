"""SmolLM2-1.7B-Instruct on a CPU: a claim through pytest, loading against transformers', and parity with `generate`.

Times are CPU seconds on one thread, which other work on the machine disturbs least.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.common import ROOT, SMOLLM, row, write

LARGE = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
LAYER, NEW_TOKENS = 12, 16
STUDY = {"model": LARGE, "layer": LAYER, "sampling": {"temperature": 0.9, "max_new_tokens": NEW_TOKENS}}
CLAIM = {
    "claim": "A random direction turns the residual stream, and the unsteered text is sound",
    "prompts": {"two": ["Tell me about cats.", "How do I make soup?"]},
    "sweeps": {
        "plain": {"prompts": "two", "samples": 10},
        "random": {"random": 10, "coefficients": [1], "scale": "residual", "prompts": "two", "samples": 2},
    },
    "checks": [
        {"mean": {"name": "turns", "metric": "cosine", "sweep": "random", "below": 0.9, "unit": "sample"}},
        {"rate": {"name": "sound", "metric": "degenerate", "sweep": "plain", "below": 0.3, "unit": "sample"}},
    ],
}
# The report's sampling time is then CPU time too.
PYTEST = "import sys, time, pytest; time.perf_counter = time.process_time; pytest.main(sys.argv[1:])"
THEIR_LOAD = """
import sys, torch, transformers as t
t.AutoTokenizer.from_pretrained(sys.argv[1])
t.AutoModelForCausalLM.from_pretrained(sys.argv[1], dtype=torch.float32)
"""
OUR_LOAD = """
import sys
from octopus_check import Options
from octopus_check.backend.runtime import Runtime
runtime = Runtime(Options(cache=sys.argv[2], device="cpu"))
runtime.engine.model(runtime.sources.model(sys.argv[1]))
"""


def measured(program, *arguments):
    """CPU seconds, and the peak of resident memory in GB."""
    command = [sys.executable, "-c", program, *map(str, arguments)]
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, env=environment, cwd=ROOT) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e9


def claim(folder):
    write(folder / "study" / "octopus.yaml", STUDY)
    write(folder / "study" / "claim.yaml", CLAIM)
    options = f"--claims-cache={folder / 'cache'}", f"--claims-json={folder / 'report.json'}", "--claims-device=cpu"
    seconds, gigabytes = measured(PYTEST, folder / "study", *options)
    report = json.loads((folder / "report.json").read_text(encoding="utf-8"))
    sampling, verdicts = report["generation_seconds"], [check["verdict"] for check in report["checks"]]
    made = f"{report['generated_samples']} samples, {report['generated_tokens']} tokens"
    row(made, f"{sampling:.1f} s sampling", f"{seconds - sampling:.1f} s outside", f"{gigabytes:.1f} GB", verdicts)


def loading(folder):
    for name in (SMOLLM, LARGE):
        pairs = measured(OUR_LOAD, name, folder / "cache"), measured(THEIR_LOAD, name)
        row(f"loading {name}: ours, and transformers'", *(f"{time:.1f} s, {size:.1f} GB" for time, size in pairs))


def parity(folder):
    import torch

    from octopus_check import Options
    from octopus_check.backend import generation_config
    from octopus_check.backend.runtime import Runtime
    from octopus_check.core.data.hook_points import HookPoint
    from octopus_check.core.data.models import PromptFormat
    from octopus_check.core.data.requests import Cell, Edit, Exchange
    from tests.support import reference
    from tests.support.decoding import generate, vector
    from tests.support.reference import own_loss

    runtime = Runtime(Options(cache=folder / "cache", device="cpu"))
    source, added = runtime.sources.model(LARGE), vector(2048, 300)
    prompt = runtime.backend.prompt_tokens(source, (("user", "Describe a fruit."),), PromptFormat())
    sampling = generation_config.greedy(source, runtime.backend, 8)
    cells = [Cell(source, prompt, edits, sampling, 0) for edits in ((), (Edit(HookPoint(LAYER), vectors=added),))]
    samples = generate(runtime.engine, cells)
    found = [samples[cell.key, 0].tokens for cell in cells]
    [nll] = runtime.backend.mean_nll(source, [Exchange(prompt, found[1])])
    network = reference.load(source.folder)
    expected = [reference.greedy(network, prompt, 8, change)[0] for change in ({}, {LAYER: torch.tensor(added).add})]
    with torch.no_grad():
        error = abs(nll - own_loss(network, Exchange(prompt, found[1])))
    row(f"tokens equal: {found == expected}", f"steering matters: {found[0] != found[1]}", f"NLL off by {error:.1e}")
    runtime.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        for part in sys.argv[1:] or ("claim", "loading", "parity"):
            {"claim": claim, "loading": loading, "parity": parity}[part](Path(temporary))
