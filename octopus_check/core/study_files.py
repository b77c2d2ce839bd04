"""Which files belong to a study. The pytest plugin always loads this, so it imports nothing heavy."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from octopus_check.core import limits

STUDY_FILE = "octopus.yaml"
LOCK_FILE = "octopus.lock"
CLAIM_KEY = r"""["']?(claim|sweeps|checks)["']?[ \t]*:"""
FIRST_CONTENT = re.compile(r"^(?!---|%)( *)([^\s#])", re.MULTILINE)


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


def looks_like_claim(path: Path) -> bool:
    """Whether it has two of a claim's own keys at the top. It is not parsed, since a claim may have a fault too."""
    if not (is_claim_name(path.name) and os.access(path, os.R_OK) and path.is_file()):
        return False
    with path.open(encoding="utf-8", errors="replace") as file:
        text = file.read(limits.YAML_BYTES).removeprefix("\ufeff")
    if ("checks" not in text and "sweeps" not in text) or not (first := FIRST_CONTENT.search(text)):
        return False
    before = r"[{,]\s*" if first[2] == "{" else f"^{first[1]}"
    return len(set(re.findall(before + CLAIM_KEY, text, re.MULTILINE))) > 1


def claim_files(path: Path) -> Iterator[Path]:
    """The claims at or below `path`, with those that lack a study, so that each is an error and not left out."""
    if not path.is_dir():
        if is_claim(path) or looks_like_claim(path):
            yield path
        return
    for child in sorted(path.iterdir()):
        if not child.is_dir() or (is_searched(child) and not path.resolve().is_relative_to(child.resolve())):
            yield from claim_files(child)
