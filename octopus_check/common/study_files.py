"""Which files belong to a study. The pytest plugin always loads this, so it imports nothing."""

import os
from collections.abc import Iterator
from pathlib import Path

STUDY_FILE = "octopus.yaml"
LOCK_FILE = "octopus.lock"


def study_files(folder: Path) -> list[Path]:
    """Every octopus.yaml in or above `folder`, outermost first."""
    return [path for each in (*reversed(folder.parents), folder) if os.path.lexists(path := each / STUDY_FILE)]


def is_claim_name(name: str) -> bool:
    # Hidden files are tools' settings and editors' scratch copies.
    return name.lower().endswith((".yaml", ".yml")) and name != STUDY_FILE and not name.startswith(".")


def is_searched(folder: Path) -> bool:
    return not (folder.name.startswith(".") or (folder / "pyvenv.cfg").exists() or (folder / "conda-meta").exists())


def is_claim(path: Path) -> bool:
    # A misspelt octopus.yaml counts as a claim, whose error then tells why the study is not one.
    misspelt = path.stem.lower() == Path(STUDY_FILE).stem
    return is_claim_name(path.name) and (misspelt or bool(study_files(path.parent)))


def claim_files(path: Path) -> Iterator[Path]:
    """The claims at or below `path`."""
    if not path.is_dir():
        yield from filter(is_claim, [path])
        return
    for child in sorted(path.iterdir()):
        if not child.is_dir() or (is_searched(child) and not path.resolve().is_relative_to(child.resolve())):
            yield from claim_files(child)
