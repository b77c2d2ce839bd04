"""Linux's limits on a process's memory. A container or a Slurm job is killed at them, however much the host has."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

MEMBERSHIP, MOUNT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


class Hierarchy(NamedTuple):
    folder: str
    limits: tuple[str, ...]
    held: tuple[str, ...]  # of memory.stat. Cached files that nobody has mapped give way, so they do not count


V1 = Hierarchy("memory", ("memory.limit_in_bytes",), ("total_rss", "total_mapped_file"))
V2 = Hierarchy("", ("memory.max", "memory.high"), ("anon", "file_mapped"))


def headroom() -> Iterator[int]:
    """The bytes left under each limit on this process. Slurm sets them on the job, above the task's own group."""
    for line in _lines(MEMBERSHIP):
        _, controllers, path = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        hierarchy, own = V1 if controllers else V2, Path(path.lstrip("/"))
        for group in (own, *own.parents):
            yield from _headroom(MOUNT / hierarchy.folder / group, hierarchy)


def _headroom(group: Path, hierarchy: Hierarchy) -> list[int]:
    limits = [int(line) for name in hierarchy.limits for line in _lines(group / name) if line.isdigit()]
    counts = dict(line.split() for line in _lines(group / "memory.stat")) if limits else {}
    held = sum(int(counts.get(name, 0)) for name in hierarchy.held)
    return [max(0, limit - held) for limit in limits]


def _lines(path: Path) -> list[str]:
    """None where there is no such file: a container sees only its own part of the tree, and other systems none."""
    try:
        return path.read_text(encoding="utf-8").splitlines()
    except OSError:
        return []
