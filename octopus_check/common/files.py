"""Reading and writing whole files, with errors that name the cause."""

import io
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from octopus_check.common.errors import ClaimError
from octopus_check.common.limits import MIB

Where = str | os.PathLike[str]


def require_file(path: Path, limit: int) -> Path:
    if not path.is_file():  # a device or a pipe could be read forever
        raise ClaimError(f"{shown(path)}: {'not a regular file' if path.exists() else 'no such file'}")
    if path.stat().st_size > limit:
        raise ClaimError(f"{shown(path)}: larger than the limit of {limit // MIB} MiB")
    return path


def read_bytes(path: Path, limit: int) -> bytes:
    try:
        return require_file(path, limit).read_bytes()
    except OSError as error:
        raise ClaimError(f"{shown(path)}: cannot be read ({error.strerror})") from error


def read_text(path: Path, limit: int) -> str:
    return as_text(read_bytes(path, limit), path)


def as_text(content: bytes, path: Path) -> str:
    try:
        text = io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig").read()
    except UnicodeDecodeError as error:
        raise ClaimError(f"{shown(path)}: not UTF-8 text (byte {error.start}); save it as UTF-8") from error
    if "\0" in text:
        raise ClaimError(f"{shown(path)}: not UTF-8 text (it holds NUL bytes); save it as UTF-8")
    return text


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
