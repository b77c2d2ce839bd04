"""Containers and Slurm jobs, and terminals that are not UTF-8."""

import os

import pytest

from octopus_check.engine.loading import cgroups
from tests.support.studies import HIT, cli, rows

UNLIMITED_V1 = 2**63 - 4096
SYSTEMS = {
    "a container, v2": ("0::/", {"memory.max": 1000, "memory.stat": "anon 300\nfile 600\nfile_mapped 50"}, 650),
    "a container that sees the host's path, v1": (
        "5:cpu,cpuacct:/docker/abc\n4:memory:/docker/abc\n0::/",
        {"memory/memory.limit_in_bytes": 1000, "memory/memory.stat": "rss 1\ntotal_rss 300\ntotal_cache 600"},
        700,
    ),
    "Slurm, v1": (
        "4:memory:/slurm/job_7/step_0/task_0",
        {
            "memory/memory.limit_in_bytes": UNLIMITED_V1,
            "memory/slurm/job_7/memory.limit_in_bytes": 1000,
            "memory/slurm/job_7/memory.stat": "total_rss 800",
            "memory/slurm/job_7/step_0/memory.limit_in_bytes": 900,
            "memory/slurm/job_7/step_0/memory.stat": "total_rss 100",
            "memory/slurm/job_7/step_0/task_0/memory.limit_in_bytes": UNLIMITED_V1,
        },
        200,
    ),
    "Slurm, v2": (
        "0::/slurm/job_7/step_0/user/task_0",
        {
            "slurm/job_7/memory.max": "max",
            "slurm/job_7/memory.high": 1000,
            "slurm/job_7/memory.stat": "anon 100",
            "slurm/job_7/step_0/user/task_0/memory.max": "max",
            "slurm/job_8/memory.max": 1,
        },
        900,
    ),
    "no cgroups": (None, {}, None),
}


@pytest.mark.parametrize(("membership", "files", "left"), SYSTEMS.values(), ids=SYSTEMS)
def test_the_tightest_limit_on_memory_is_found(membership, files, left, tmp_path, monkeypatch):
    mount(membership, files, tmp_path, monkeypatch)
    assert min(cgroups.headroom(), default=None) == left


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        ("0::/job/task", {"job/cpu.max": "150000 100000", "job/task/cpu.max": "max 100000"}, 1.5),
        ("4:cpu,cpuacct:/docker/1", {"cpu/cpu.cfs_quota_us": 200000, "cpu/cpu.cfs_period_us": 100000}, 2),
        ("4:cpu,cpuacct:/", {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000}, None),
        (None, {}, None),
    ],
)
def test_the_tightest_quota_of_processor_time_is_found(membership, files, cores, tmp_path, monkeypatch):
    mount(membership, files, tmp_path, monkeypatch)
    assert min(cgroups.quotas(), default=None) == cores


def mount(membership, files, tmp_path, monkeypatch):
    for name, content in (files | ({"membership": membership} if membership else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(cgroups, "MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(cgroups, "MOUNT", tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("arguments", [["pytest"], ["run", "study"], ["show", "study/claim.yaml::é → 海"]], ids=str)
def test_redirected_output_in_cp1252(arguments, study):
    study.write("rows.json", [row | {"completion": HIT.format("é → 海")} for row in rows({0: 1, 500: 1}, samples=2)])
    sweep = {"features": [7], "coefficients": [0, 500], "prompts": "all", "samples": 2, "recorded": "rows.json"}
    study.claim({"s": sweep}, {"rate": {"name": "é → 海", "metric": "disclaimer", "below": 0.1}}, claim="é → 海")
    windows = {"env": os.environ | {"PYTHONIOENCODING": "cp1252"}, "encoding": "cp1252"}
    done = study.pytest(**windows) if arguments == ["pytest"] else cli(*arguments, **windows)
    assert "é -> \\u6d77" in done.stdout, done.text
    assert "Traceback" not in done.text
    assert "\\n" not in done.stdout
