"""What a new feature's direction costs: `python -m benchmarks.engine.sae_loading`."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from sae_lens import StandardSAE, StandardSAEConfig
from sae_lens.saes.sae import SAEMetadata

from benchmarks.common import SAE, row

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


if __name__ == "__main__":
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as temporary:
        directions(Path(temporary))
