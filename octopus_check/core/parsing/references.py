"""Files that a study names: beside it, or published and pinned."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote, unquote, urlsplit

from pydantic import AfterValidator, PlainSerializer, PlainValidator, ValidationInfo, WithJsonSchema

from octopus_check.core.parsing.closed import Closed
from octopus_check.core.parsing.values import prose


def safe_name(name: str) -> str:
    if any(part in ("", ".", "..") or re.search(r"[\\:\0]", part) for part in name.split("/")):
        raise ValueError(f"{name!r} must be a plain relative path, with no `..`, backslash or colon")
    return name


def web_address(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.username or parts.password:
        raise ValueError("must be an http or https address with no user name or password in it")
    if path := unquote(parts.path).strip("/"):
        safe_name(path)
    return url


def _sha256(text: str) -> str:
    if not re.fullmatch(r"[0-9a-fA-F]{64}", text):
        raise ValueError("a SHA-256 is 64 hexadecimal digits")
    return text.lower()


Address = Annotated[str, AfterValidator(web_address)]
Sha256 = Annotated[str, AfterValidator(_sha256)]


class PublishedFile(Closed):
    """A file on the web, pinned by its content."""

    url: Address
    """Where it is downloaded from."""
    sha256: Sha256
    """Its SHA-256. Any other content is refused."""

    @property
    def parts(self) -> list[str]:
        return unquote(urlsplit(self.url).path).strip("/").split("/")

    @property
    def name(self) -> str:
        return self.parts[-1]


class Publication(Closed):
    """Published files under one address. Wherever a file is named, these names stand for them."""

    url: Address
    """The address that the names follow."""
    files: dict[Annotated[str, AfterValidator(safe_name)], Sha256]
    """Each file's SHA-256, by its name."""

    def pinned(self) -> dict[str, PublishedFile]:
        base = self.url.rstrip("/")
        return {name: PublishedFile(url=f"{base}/{quote(name)}", sha256=pin) for name, pin in self.files.items()}


@dataclass(frozen=True)
class LocalFile:
    name: str  # as written, so that fingerprints are the same in every clone
    path: Path


@dataclass(frozen=True)
class MemoryFile(LocalFile):
    """Data that a Python caller gave in place of a file."""

    content: bytes = field(repr=False)


@dataclass(frozen=True)
class FileContext:
    """What names in one YAML file are resolved against."""

    folder: Path
    published: dict[str, PublishedFile] = field(default_factory=dict)


def local_file(value: Any, info: ValidationInfo) -> LocalFile:
    assert isinstance(info.context, FileContext)
    name = str(prose(value))
    if "://" in name:
        raise ValueError("a published file needs its hash: {url: ADDRESS, sha256: HASH}")
    if "\0" in name:
        raise ValueError("a file name cannot hold a NUL character")
    return LocalFile(name, info.context.folder / Path(name.replace("\\", "/")).expanduser())


def _any_file(value: Any, info: ValidationInfo) -> LocalFile | PublishedFile:
    assert isinstance(info.context, FileContext)
    if isinstance(value, MemoryFile | PublishedFile):
        return value
    if isinstance(value, dict):
        return PublishedFile.model_validate(value)
    return info.context.published.get(str(value)) or local_file(value, info)


def _written(file: LocalFile | PublishedFile) -> str:
    return file.name if isinstance(file, LocalFile) else file.sha256


Local = Annotated[LocalFile, PlainValidator(local_file), PlainSerializer(_written), WithJsonSchema({"type": "string"})]
AnyFile = Annotated[
    LocalFile | PublishedFile,
    PlainValidator(_any_file, json_schema_input_type=str | PublishedFile),
    PlainSerializer(_written),
]
File = LocalFile | PublishedFile
