"""Reading and writing whole files, with errors that name the cause."""

import io
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TextIO

from octopus_check.core.errors import ClaimError
from octopus_check.core.limits import MIB

Where = str | os.PathLike[str]


def require_file(path: Path, limit: int) -> Path:
    if not path.is_file():  # a device or a pipe could be read forever
        raise ClaimError(f"{shown(path)}: {'not a regular file' if path.exists() else 'no such file'}")
    if path.stat().st_size > limit:
        raise ClaimError(f"{shown(path)}: larger than the limit of {limit // MIB} MiB")
    return path


@contextmanager
def opened(path: Path, limit: int) -> Iterator[IO[bytes]]:
    try:
        with require_file(path, limit).open("rb") as file:
            yield file
    except OSError as error:
        raise ClaimError(f"{shown(path)}: cannot be read ({error.strerror})") from error


def read_bytes(path: Path, limit: int) -> bytes:
    with opened(path, limit) as file:
        return file.read()


def read_text(path: Path, limit: int) -> str:
    return as_text(read_bytes(path, limit), path)


def as_text(content: bytes, path: Path) -> str:
    return "".join(text_chunks(io.BytesIO(content), shown(path)))


def text_chunks(content: IO[bytes], name: str) -> Iterator[str]:
    with text_stream(content, name) as text:
        while chunk := text.read(MIB):
            if "\0" in chunk:
                raise ClaimError(f"{name}: not UTF-8 text (it holds NUL bytes); save it as UTF-8")
            yield chunk


@contextmanager
def text_stream(content: IO[bytes], name: str) -> Iterator[TextIO]:
    """Leaves `content` open."""
    text = io.TextIOWrapper(content, encoding="utf-8-sig")
    try:
        yield text
    except UnicodeDecodeError as error:
        byte = content.tell() - len(error.object) + error.start
        raise ClaimError(f"{name}: not UTF-8 text (byte {byte}); save it as UTF-8") from error
    finally:
        text.detach()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch file that becomes `path` once it is complete. After any failure `path` is as it was."""
    scratch = path.with_name(f".{path.name}.{secrets.token_hex(4)}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        scratch.replace(path)
    except OSError as error:
        raise ClaimError(f"cannot write {shown(path)} ({error.strerror}); it was left as it was") from error
    finally:
        if scratch.exists():
            scratch.unlink()


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", errors="backslashreplace", newline="")


def shown(path: Path) -> str:
    """A path as the user would type it."""
    here = Path.cwd()
    return str(path.relative_to(here) if path.is_relative_to(here) else path)


def absolute(path: Where) -> Path:
    """Links are not resolved, since that could take a claim out of its study."""
    return Path(os.path.abspath(os.path.expanduser(path)))  # noqa: PTH100, PTH111
