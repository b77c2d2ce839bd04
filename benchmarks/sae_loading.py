"""What a new feature's direction costs, and which models an SAE is accepted on: `python -m benchmarks.sae_loading`."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from sae_lens import SAE as Network
from sae_lens import StandardSAE, StandardSAEConfig
from sae_lens.saes.sae import SAEMetadata
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

from benchmarks.common import SAE, SMOLLM, row
from octopus_check import Options
from octopus_check.backend.reconstruction import has_learnt
from octopus_check.backend.runtime import Runtime

BASE = "HuggingFaceTB/SmolLM2-135M"
FEATURES, WIDTH = 131_072, 2304
# Linux carries a parent's peak memory over to its child's usage, so the child reads its own.
DIRECTION = """
import sys
from pathlib import Path
from octopus_check import Options
from octopus_check.backend.runtime import Runtime
runtime = Runtime(Options(device="cpu", cache=Path(sys.argv[1])))
runtime.backend.direction(runtime.sources.sae(Path(sys.argv[2])), int(sys.argv[3]))
print(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
"""


def cost_of_a_direction(cache, folder, feature):
    """CPU seconds and peak megabytes of a new process."""
    command = [sys.executable, "-c", DIRECTION, cache, folder, str(feature)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        kilobytes, usage = int(process.stdout.read()), os.wait4(process.pid, 0)[2]
    return usage.ru_utime + usage.ru_stime, kilobytes / 1024


def directions(scratch):
    metadata = SAEMetadata(hook_name="blocks.0.hook_resid_post")
    StandardSAE(StandardSAEConfig(WIDTH, FEATURES, metadata=metadata)).save_model(scratch / "large")
    row("SAE", "first feature, s", "MB", "next feature, s", "MB", "ratio", "cache, kB")
    for folder in (Path(SAE), scratch / "large"):
        cache = scratch / f"cache of {folder.name}"
        first, later = (cost_of_a_direction(cache, folder, feature) for feature in (1, 2000))
        size = sum(path.stat().st_size for path in cache.rglob("*")) // 1024
        row(folder.name, *(f"{each:.1f}" for each in (*first, *later, first[0] / later[0])), size)


def in_another_basis(folder):
    """The bundled SAE with its coordinates permuted: how a model that was trained apart would see it."""
    sae = Network.load_from_disk(SAE).requires_grad_(False)
    order = torch.randperm(sae.cfg.d_in)
    sae.W_enc.data, sae.W_dec.data, sae.b_dec.data = sae.W_enc[order], sae.W_dec[:, order], sae.b_dec[order]
    sae.save_model(folder)
    return folder


def untrained_model(folder):
    AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(SMOLLM)).save_pretrained(folder)
    AutoTokenizer.from_pretrained(SMOLLM).save_pretrained(folder)
    return folder


def models(scratch):
    runtime = Runtime(Options(device="cpu", cache=scratch / "cache"))
    pairs = {
        "its own model": (SMOLLM, Path(SAE)),
        "the base model": (BASE, Path(SAE)),
        "its own model in another basis": (SMOLLM, in_another_basis(scratch / "permuted")),
        "an untrained model of its shape": (untrained_model(scratch / "untrained"), Path(SAE)),
    }
    row("the bundled SAE on", "explained", "shuffled", "accepted")
    for label, (model, sae) in pairs.items():
        found = runtime.backend.reconstruction(runtime.sources.model(model), runtime.sources.sae(sae))
        row(label, f"{found.explained:.0%}", f"{found.shuffled:.0%}", "yes" if has_learnt(found) else "no")


if __name__ == "__main__":
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as temporary:
        directions(Path(temporary))
        models(Path(temporary))
