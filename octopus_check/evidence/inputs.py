"""The files that claims name, each fetched and read once in a run."""

import gzip
import hashlib
import io
import json
import tempfile
import weakref
from functools import cached_property, partial
from importlib.util import find_spec
from pathlib import Path
from typing import IO, Any

from octopus_check.claims.prompts.columns import Columns
from octopus_check.claims.prompts.prompt_files import read_prompts
from octopus_check.claims.prompts.spaces import PromptSet, PublishedPrompts
from octopus_check.claims.sweeps.sweep import Sweep, recording_of
from octopus_check.core import limits
from octopus_check.core.data.samples import Prompt
from octopus_check.core.digests import file_sha256
from octopus_check.core.errors import ClaimError, Outcomes, explained
from octopus_check.core.files import opened, shown, text_chunks
from octopus_check.core.parsing.records import GZIP, format_of, parse_json
from octopus_check.core.parsing.references import File, LocalFile, MemoryFile, PublishedFile
from octopus_check.evidence.published import fetch, has_copy, require_pinned
from octopus_check.evidence.recordings.recording import RecordedSweep
from octopus_check.evidence.recordings.rows import Row
from octopus_check.evidence.recordings.tables import paths_to_rows, read_rows

IN_MEMORY_BYTES = 16 * limits.MIB


class Snapshot:
    def __init__(self, content: IO[bytes] | gzip.GzipFile, name: str) -> None:
        self.name = name
        self._copy = tempfile.SpooledTemporaryFile(IN_MEMORY_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._copy.close)
        while chunk := content.read(limits.MIB):
            self._copy.write(chunk)
            if self._copy.tell() > limits.DATA_FILE_BYTES:
                raise ClaimError(f"{name}: larger than the limit of {limits.DATA_FILE_BYTES // limits.MIB} MiB")

    def rewound(self) -> IO[bytes]:
        self._copy.seek(0)
        return self._copy

    def text(self) -> str:
        return "".join(text_chunks(self.rewound(), self.name))

    @cached_property
    def unpacked(self) -> "Snapshot":
        with explained(f"{self.name}: not a whole gzip file"), gzip.GzipFile(fileobj=self.rewound(), mode="rb") as file:
            return Snapshot(file, f"{self.name}, unpacked")

    @cached_property
    def sha256(self) -> str:
        self.rewound()
        return hashlib.file_digest(self._copy, "sha256").hexdigest()

    @cached_property
    def text_digest(self) -> str:
        """Equal to `digest(self.text())`, which locks hold, with no need for the whole text at once."""
        hashed = hashlib.sha256(b'["')
        for chunk in text_chunks(self.rewound(), self.name):
            hashed.update(json.dumps(chunk)[1:-1].encode())
        hashed.update(b'"]')
        return hashed.hexdigest()[:32]


class Inputs:
    """A file's digest and its contents come from one reading, so an edit during a run changes neither."""

    def __init__(self, cache: Path) -> None:
        self.cache = cache
        self._snapshots: dict[File, Snapshot] = {}
        self._labelled: dict[str, PublishedFile] = {}
        self._rows = Outcomes[tuple[File, str | None], list[Row]]()
        self._prompts: dict[tuple[File, Columns | None], tuple[Prompt, ...]] = {}
        self._recordings = Outcomes[Sweep, RecordedSweep]()

    def _snapshot(self, file: File) -> Snapshot:
        if file not in self._snapshots:
            self._snapshots[file] = self._read(file)
        return self._snapshots[file]

    def _read(self, file: File) -> Snapshot:
        if isinstance(file, MemoryFile):
            return Snapshot(io.BytesIO(file.content), file.name)
        path = fetch(file, self.cache)
        with opened(path, limits.DATA_FILE_BYTES) as content:
            snapshot = Snapshot(content, shown(path))
        if isinstance(file, PublishedFile):
            require_pinned(file, path, snapshot.sha256)
        return snapshot

    def unpacked(self, file: File) -> Snapshot:
        return self._snapshot(file).unpacked if file.name.lower().endswith(GZIP) else self._snapshot(file)

    def content(self, file: File) -> bytes:
        return self._snapshot(file).rewound().read()

    def is_at_hand(self, file: File) -> bool:
        """Whether it can be read with no download, and with the packages that are installed."""
        if format_of(file.name) == "parquet" and not find_spec("pyarrow"):  # as in the light install
            return False
        return isinstance(file, LocalFile) or has_copy(file, self.cache)

    def has_texts(self, prompts: PromptSet) -> bool:
        """Whether the files that list these prompts, if any do, are at hand."""
        if sweep := recording_of(prompts):
            return all(map(self.is_at_hand, sweep.spec.files))
        return not prompts.published or self.is_at_hand(prompts.published.file)

    def text_digest(self, file: File) -> str:
        """A local file's is of its text, so that a checkout with other line endings matches the lock."""
        if isinstance(file, PublishedFile) or format_of(file.name) == "parquet":
            return self.bytes_digest(file)
        return self.unpacked(file).text_digest

    def bytes_digest(self, file: File) -> str:
        return file.sha256 if isinstance(file, PublishedFile) else self._snapshot(file).sha256

    def label(self, file: File) -> str:
        if isinstance(file, LocalFile):
            return file.name
        label = "/".join(file.parts[-2:])
        # Rows and digests are kept by label, so two files never share one.
        return label if self._labelled.setdefault(label, file) == file else file.url

    def rows(self, file: File, path: str | None) -> list[Row]:
        return self._rows.of((file, path), lambda: read_rows(self.unpacked(file).rewound(), self.label(file), path))

    def paths_to_rows(self, file: File) -> list[str]:
        return paths_to_rows(self.unpacked(file).rewound(), self.label(file))

    def recording(self, sweep: Sweep, prompts: dict[str, Prompt] | None = None) -> RecordedSweep:
        """`prompts` are the sweep's by id, if it names any."""
        own = prompts if sweep.spec.prompts else None
        return self._recordings.of(sweep, partial(RecordedSweep, sweep, self, own))

    def prompts(self, prompts: PromptSet) -> tuple[Prompt, ...]:
        return self.fetched(prompts).listed

    def fetched(self, prompts: PromptSet) -> PromptSet:
        """The set with its prompts listed, wherever they are kept."""
        if sweep := recording_of(prompts):
            return PromptSet.of(self.recording(sweep).units.values())
        return prompts.published.taken_from(self._file_prompts(prompts.published)) if prompts.published else prompts

    def _file_prompts(self, published: PublishedPrompts) -> tuple[Prompt, ...]:
        file, columns = key = published.file, published.columns
        if key not in self._prompts:
            path = fetch(file, self.cache)
            listed = read_prompts(path, file.name, columns)
            require_pinned(file, path, file_sha256(path))
            self._prompts[key] = listed
        return self._prompts[key]

    def figures(self, file: File, paths: list[str]) -> list[float]:
        document = parse_json(self.unpacked(file).text(), file.name)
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
