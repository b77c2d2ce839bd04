"""The files that claims name, each fetched and read once in a run."""

import hashlib
from pathlib import Path
from typing import Any

from octopus_check.common import limits
from octopus_check.common.digests import digest, file_sha256
from octopus_check.common.errors import ClaimError
from octopus_check.common.files import as_text, read_bytes
from octopus_check.datatypes.samples import Prompt
from octopus_check.evidence.published import fetch, has_copy, require_pinned
from octopus_check.evidence.tables import Row, parse_json, read_rows
from octopus_check.parsing.references import LocalFile, MemoryFile, PublishedFile
from octopus_check.studies.claims import Prompts
from octopus_check.studies.prompts import read_prompts

File = LocalFile | PublishedFile


class Inputs:
    """A file's digest and its contents come from one reading, so an edit during a run changes neither."""

    def __init__(self, cache: Path) -> None:
        self.cache = cache
        self._contents: dict[File, tuple[Path, bytes]] = {}
        self._labelled: dict[str, PublishedFile] = {}
        self._digests: dict[File, str] = {}
        self._rows: dict[File, list[Row]] = {}
        self._prompts: dict[File, tuple[Prompt, ...]] = {}

    def _read(self, file: File) -> tuple[Path, bytes]:
        if isinstance(file, MemoryFile):
            return file.path, file.content
        if file not in self._contents:
            path = fetch(file, self.cache)
            content = read_bytes(path, limits.DATA_FILE_BYTES)
            if isinstance(file, PublishedFile):
                require_pinned(file, path, hashlib.sha256(content).hexdigest())
            self._contents[file] = path, content
        return self._contents[file]

    def content(self, file: File) -> bytes:
        return self._read(file)[1]

    def _text(self, file: File) -> str:
        path, content = self._read(file)
        return as_text(content, path)

    def is_at_hand(self, file: File) -> bool:
        """Whether it can be read with no download."""
        return isinstance(file, LocalFile) or has_copy(file, self.cache)

    def text_digest(self, file: File) -> str:
        """A local file's is of its text, so that a checkout with other line endings matches the lock."""
        if file not in self._digests:
            self._digests[file] = file.sha256 if isinstance(file, PublishedFile) else digest(self._text(file))
        return self._digests[file]

    def bytes_digest(self, file: File) -> str:
        return file.sha256 if isinstance(file, PublishedFile) else hashlib.sha256(self.content(file)).hexdigest()

    def label(self, file: File) -> str:
        if isinstance(file, LocalFile):
            return file.name
        label = "/".join(file.parts[-2:])
        # Rows and digests are kept by label, so two files never share one.
        return label if self._labelled.setdefault(label, file) == file else file.url

    def rows(self, file: File) -> list[Row]:
        if file not in self._rows:
            self._rows[file] = read_rows(self._text(file), self.label(file))
        return self._rows[file]

    def prompts(self, prompts: Prompts) -> tuple[Prompt, ...]:
        if not isinstance(prompts, PublishedFile):
            return prompts
        if prompts not in self._prompts:
            path = fetch(prompts, self.cache)
            listed = read_prompts(path)
            require_pinned(prompts, path, file_sha256(path))
            self._prompts[prompts] = listed
        return self._prompts[prompts]

    def figures(self, file: File, paths: list[str]) -> list[float]:
        document = parse_json(self._text(file), file.name)
        return [_figure(document, path, file.name) for path in paths]


def _step(value: Any, step: str) -> Any:
    if isinstance(value, dict):
        return value[step]
    if not isinstance(value, list):
        raise LookupError
    field, equals, wanted = step.partition("=")
    if not equals:
        return value[int(step)]
    [row] = [row for row in value if row[field] == (wanted if isinstance(row[field], str) else float(wanted))]
    return row


def _figure(document: Any, path: str, name: str) -> float:
    value = document
    for step in path.split("/"):
        try:
            value = _step(value, step)
        except (LookupError, TypeError, ValueError) as error:
            choices = f" Valid choices: {', '.join(list(value)[:30])}" if isinstance(value, dict) else ""
            raise ClaimError(f"{name} has nothing, or several things, at {step!r} of {path!r}.{choices}") from error
    if isinstance(value, list):
        return float(len(value))
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise ClaimError(f"{name} has no number at {path!r}")
    return float(value)
