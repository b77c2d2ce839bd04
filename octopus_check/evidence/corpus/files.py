"""The documents of a study's corpus, from its files or from a data set on the hub."""

import gzip
import hashlib
import json
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from functools import cached_property, partial
from importlib.util import find_spec
from pathlib import Path
from typing import IO, NamedTuple, cast

from octopus_check.backend.files.model_files import file_state
from octopus_check.backend.files.sae_files import commit_of
from octopus_check.backend.runtime import Runtime
from octopus_check.core.data.revisions import REVISIONS
from octopus_check.core.data.samples import tidied
from octopus_check.core.digests import digest
from octopus_check.core.errors import ClaimError, explained
from octopus_check.core.files import opened, replacing, require_file
from octopus_check.core.parsing.corpus_spec import CorpusSpec
from octopus_check.core.parsing.records import FORMATS, GZIP, FileFormat, column_name, format_of, open_records
from octopus_check.core.parsing.references import LocalFile
from octopus_check.evidence.published import fetch

# Reading stops at so many characters for each token of the budget, so that a corpus is identified with no tokenizer.
CHARACTERS_A_TOKEN = 8
TEXT_SUFFIXES = ("", ".txt", ".text", ".md")
DOWNLOADS = "corpora"  # a folder of the cache
Opener = Callable[[], AbstractContextManager[IO[bytes]]]


class Contents(NamedTuple):
    version: str
    characters: int


class CorpusFiles:
    def __init__(self, spec: CorpusSpec, runtime: Runtime) -> None:
        self.spec, self.runtime, self.memo, self.cache = spec, runtime, runtime.memo, runtime.options.cache

    def local_version(self) -> str | None:
        """Of its local files, or None if none is here. The claim itself pins a published one."""
        local = tuple(file for file in self.spec.file or () if isinstance(file, LocalFile))
        is_unreadable = any(self._format(file.name) == "parquet" for file in local) and not find_spec("pyarrow")
        if is_unreadable or not any(file.path.exists() for file in local):
            return None
        return CorpusFiles(self.spec.model_copy(update={"file": local}), self.runtime).contents().version

    def contents(self) -> Contents:
        """Of the documents that are read, however they were saved. A file is read again once it has been touched."""

        def compute() -> Contents:
            hashed, characters = hashlib.sha256(), 0
            for text in self.documents():
                hashed.update(json.dumps(text).encode())
                characters += len(text)
            return Contents(hashed.hexdigest()[:32], characters)

        states = [file_state(path) for path, _ in self._files]
        stated = self.spec.model_dump(mode="json", exclude_defaults=True)
        return Contents(*self.memo.value("file digests", ("corpus", REVISIONS["documents"], stated, states), compute))

    def documents(self) -> Iterator[str]:
        if self.spec.dataset:
            with self._files[0][0].open(encoding="utf-8") as copy:
                yield from map(json.loads, copy)
        else:
            yield from self._read((name, partial(opened, path, sys.maxsize)) for path, name in self._files)

    @cached_property
    def _files(self) -> list[tuple[Path, str]]:
        """Each with the name that tells its format."""
        if self.spec.dataset:
            return [(self.memo.once(("data set", self.spec), self._download), self.spec.dataset)]
        return [(require_file(fetch(file, self.cache), sys.maxsize), file.name) for file in self.spec.file or ()]

    def _read(self, files: Iterable[tuple[str, Opener]]) -> Iterator[str]:
        room = budget = CHARACTERS_A_TOKEN * self.spec.tokens
        for name, open_file in files:
            with explained(f"cannot read the corpus {name}"), open_file() as content:
                for text in self._texts(content, name):
                    yield text[:room]
                    if (room := room - len(text)) <= 0:
                        return
        if room == budget:
            raise ClaimError(f"the corpus {self.spec.name} is empty: it holds no text")

    def _format(self, name: str) -> FileFormat:
        is_text = Path(name.lower().removesuffix(GZIP)).suffix in TEXT_SUFFIXES
        if found := self.spec.format or format_of(name) or ("text" if is_text else None):
            return found
        raise ClaimError(
            f"{name}: the name of a corpus ends in .txt or one of {', '.join(FORMATS)}, with {GZIP} if it is packed. "
            "For another name, give its `format`"
        )

    def _texts(self, content: IO[bytes], name: str) -> Iterator[str]:
        if name.lower().endswith(GZIP):
            content = cast("IO[bytes]", gzip.GzipFile(fileobj=content, mode="rb"))
        with open_records(content, name, self._format(name), whole=False) as records:
            for where, record in records.placed():
                # A lone surrogate, which JSON can hold, has no encoding for a tokenizer to read.
                text = self._text(record, where).replace("\r\n", "\n").encode(errors="replace").decode()
                if "\0" in text and isinstance(record, str):
                    raise ClaimError(f"{where}: not UTF-8 text (it holds NUL bytes); save it as UTF-8")
                if text := tidied(text):
                    yield text

    def _text(self, record: object, where: str) -> str:
        if isinstance(record, dict):
            row, column = {column_name(key): value for key, value in record.items()}, column_name(self.spec.column)
            if column not in row:
                raise ClaimError(
                    f"{where}: the corpus has no column {self.spec.column!r}. Name the one that holds the text with "
                    f"`column`. Valid choices: {', '.join(record)}"
                )
            record = "" if row[column] is None else row[column]
        if not isinstance(record, str):
            raise ClaimError(f"{where}: a document of a corpus is text, and this is {record!r:.60}")
        return record

    # A data set on the hub

    def _download(self) -> Path:
        """A copy of the documents within the budget. Files are streamed, since one can have gigabytes."""
        name = self.spec.dataset or ""
        with explained(f"cannot get the data set {name}"):
            commit = commit_of(name, "dataset", self.spec.revision)
            stated = self.spec.model_dump(mode="json", exclude={"revision"}, exclude_defaults=True)
            path = self.cache / DOWNLOADS / f"{digest(REVISIONS['documents'], stated, commit)}.jsonl"
            if not path.is_file():
                with replacing(path) as scratch, scratch.open("w", encoding="utf-8") as copy:
                    copy.writelines(json.dumps(text) + "\n" for text in self._read(self._on_the_hub(commit)))
        return path

    def _on_the_hub(self, commit: str) -> Iterator[tuple[str, Opener]]:
        from huggingface_hub import HfFileSystem

        hub, root = HfFileSystem(skip_instance_cache=True), f"datasets/{self.spec.dataset}@{commit}/"
        names = sorted(path.removeprefix(root) for path in hub.glob(root + (self.spec.files or "**")))
        if not self.spec.files:
            names = [name for name in names if format_of(name) in ("parquet", "jsonl")]
            names = [name for name in names if "train" in name] or names
        if not names:
            wanted = f"that matches {self.spec.files!r}" if self.spec.files else "of Parquet or JSON Lines"
            raise ClaimError(f"the data set {self.spec.dataset} has no file {wanted}. Name its files with `files`")
        return ((name, partial(hub.open, root + name, "rb")) for name in names)
