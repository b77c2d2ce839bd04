"""The files that claims name, each fetched and read once in a run."""

from pathlib import Path
from typing import Any

from octopus_check import limits
from octopus_check.digests import digest, file_sha256
from octopus_check.errors import ClaimError
from octopus_check.evidence.published import fetch
from octopus_check.evidence.tables import Row, parse_json, read_rows
from octopus_check.files import read_text, require_file
from octopus_check.language.claims import Prompts
from octopus_check.language.prompts import read_prompts
from octopus_check.samples import Prompt
from octopus_check.syntax.references import LocalFile, PublishedFile

File = LocalFile | PublishedFile


class Inputs:
    def __init__(self, cache: Path) -> None:
        self.cache = cache
        self._digests: dict[File, str] = {}
        self._rows: dict[File, list[Row]] = {}
        self._prompts: dict[File, tuple[Prompt, ...]] = {}

    def _text(self, file: File) -> str:
        return read_text(fetch(file, self.cache), limits.DATA_FILE_BYTES)

    def text_digest(self, file: File) -> str:
        """A local file's is of its text, so that a checkout with other line endings matches the lock."""
        if file not in self._digests:
            self._digests[file] = file.sha256 if isinstance(file, PublishedFile) else digest(self._text(file))
        return self._digests[file]

    def bytes_digest(self, file: File) -> str:
        return (
            file.sha256
            if isinstance(file, PublishedFile)
            else file_sha256(require_file(file.path, limits.DATA_FILE_BYTES))
        )

    def label(self, file: File) -> str:
        return "/".join(file.parts[-2:]) if isinstance(file, PublishedFile) else file.name

    def rows(self, file: File) -> list[Row]:
        if file not in self._rows:
            self._rows[file] = read_rows(self._text(file), self.label(file))
        return self._rows[file]

    def prompts(self, prompts: Prompts) -> tuple[Prompt, ...]:
        if not isinstance(prompts, PublishedFile):
            return prompts
        if prompts not in self._prompts:
            self._prompts[prompts] = read_prompts(fetch(prompts, self.cache))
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
