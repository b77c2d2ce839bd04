"""Published files: read from the mirror, or downloaded once. Either way, only with the pinned content."""

import os
from pathlib import Path

from octopus_check.core import limits
from octopus_check.core.digests import file_sha256
from octopus_check.core.errors import ClaimError, explained
from octopus_check.core.files import require_file
from octopus_check.core.parsing.references import LocalFile, PublishedFile

MIRROR_VARIABLE = "OCTOPUS_CHECK_MIRROR"
DOWNLOADS = "published"  # a folder of the cache
TIMEOUT_SECONDS = 60


class _SizeLimit:
    """Stands in for pooch's progress bar, the one place that sees each chunk."""

    total = received = 0

    def update(self, size: int) -> None:
        self.received += size
        if self.received > limits.DATA_FILE_BYTES:
            raise OSError(f"it is larger than the limit of {limits.DATA_FILE_BYTES // limits.MIB} MiB")

    def reset(self) -> None:
        self.received = 0

    close = reset


def require_pinned(file: PublishedFile, path: Path, sha256: str) -> None:
    if sha256 != file.sha256:
        raise ClaimError(f"{path} is refused: its SHA-256 is {sha256}, and the study pins {file.sha256}")


def mirrors() -> list[Path]:
    """The folders are separated as in PATH."""
    return [Path(folder) for folder in os.environ.get(MIRROR_VARIABLE, "").split(os.pathsep) if folder]


def _copies(file: PublishedFile) -> list[Path]:
    """A mirror holds the file under some tail of its address. The longest come first."""
    tails = (mirror.joinpath(*file.parts[start:]) for start in range(len(file.parts)) for mirror in mirrors())
    return [tail for tail in tails if tail.is_file()]


def _sha256(path: Path) -> str:
    return file_sha256(require_file(path, limits.DATA_FILE_BYTES))


def _mirrored(file: PublishedFile) -> Path:
    """Two papers may each have a results.csv, so the copy is the one with the pinned content."""
    copies = _copies(file)
    if not copies:
        raise ClaimError(f"{MIRROR_VARIABLE} is {os.environ[MIRROR_VARIABLE]}, which has no copy of {file.url}")
    pinned = next((path for path in copies if _sha256(path) == file.sha256), None)
    if pinned is None:
        require_pinned(file, copies[0], _sha256(copies[0]))
    return pinned or copies[0]


def has_copy(file: PublishedFile, cache: Path) -> bool:
    if mirrors():
        return bool(_copies(file))
    return (cache / DOWNLOADS / file.sha256).is_file()


def fetch(file: LocalFile | PublishedFile, cache: Path) -> Path:
    if isinstance(file, LocalFile):
        return file.path
    if mirrors():
        return _mirrored(file)
    import pooch

    pooch.get_logger().setLevel("WARNING")
    download = pooch.HTTPDownloader(progressbar=_SizeLimit(), timeout=TIMEOUT_SECONDS)
    with explained(f"cannot get {file.url} with the pinned SHA-256 ({MIRROR_VARIABLE} can name folders of copies)"):
        # Stored under its hash, so that no name in a study decides where it is written.
        return Path(
            pooch.retrieve(file.url, f"sha256:{file.sha256}", file.sha256, cache / DOWNLOADS, downloader=download)
        )
