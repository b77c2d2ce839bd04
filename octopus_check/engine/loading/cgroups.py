"""The limits that Linux's control groups put on this process, as in a container or a Slurm job."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

MEMBERSHIP, MOUNT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


class Hierarchy(NamedTuple):
    limits: tuple[str, ...]
    held: tuple[str, ...]  # of memory.stat. Cached files that nobody has mapped give way, so they do not count
    quota: tuple[str, ...]  # together, they hold the processor time allowed and then its period


V1 = Hierarchy(
    ("memory.limit_in_bytes",), ("total_rss", "total_mapped_file"), ("cpu.cfs_quota_us", "cpu.cfs_period_us")
)
V2 = Hierarchy(("memory.max", "memory.high"), ("anon", "file_mapped"), ("cpu.max",))


def headroom() -> Iterator[int]:
    """The bytes left under each limit on memory."""
    for group, hierarchy in _groups("memory"):
        limits = [int(line) for name in hierarchy.limits for line in _lines(group / name) if line.isdigit()]
        counts = dict(line.split() for line in _lines(group / "memory.stat")) if limits else {}
        held = sum(int(counts.get(name, 0)) for name in hierarchy.held)
        yield from (max(0, limit - held) for limit in limits)


def quotas() -> Iterator[float]:
    """Each limit on processor time, in cores."""
    for group, hierarchy in _groups("cpu"):
        words = [word for name in hierarchy.quota for line in _lines(group / name) for word in line.split()]
        if len(words) == 2 and words[0].isdigit():
            yield int(words[0]) / int(words[1])


def _groups(controller: str) -> Iterator[tuple[Path, Hierarchy]]:
    """This process's own and those above it, since Slurm sets limits on the job and not on the task."""
    for line in _lines(MEMBERSHIP):
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            mount, hierarchy = (MOUNT / controller, V1) if controllers else (MOUNT, V2)
            own = Path(path.lstrip("/"))
            yield from ((mount / group, hierarchy) for group in (own, *own.parents))


def _lines(path: Path) -> list[str]:
    """None where there is no such file: a container sees only its own part of the tree, and other systems none."""
    try:
        return path.read_text(encoding="utf-8").splitlines()
    except OSError:
        return []
