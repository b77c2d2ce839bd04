"""Published files: read from the mirror, or downloaded once. Either way, only with the pinned content."""

import os
from pathlib import Path

from octopus_check.common import limits
from octopus_check.common.digests import file_sha256
from octopus_check.common.errors import ClaimError, explained
from octopus_check.common.files import require_file
from octopus_check.parsing.references import LocalFile, PublishedFile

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


def _in_mirror(file: PublishedFile, mirror: Path) -> Path | None:
    """The mirror holds the file under some tail of its address; the longest wins."""
    tails = (mirror.joinpath(*file.parts[start:]) for start in range(len(file.parts)))
    return next((tail for tail in tails if tail.is_file()), None)


def _mirrored(file: PublishedFile, mirror: Path) -> Path:
    path = _in_mirror(file, mirror)
    if path is None:
        raise ClaimError(f"{MIRROR_VARIABLE} is {mirror}, which has no copy of {file.url}")
    require_pinned(file, path, file_sha256(require_file(path, limits.DATA_FILE_BYTES)))
    return path


def has_copy(file: PublishedFile, cache: Path) -> bool:
    if mirror := os.environ.get(MIRROR_VARIABLE):
        return _in_mirror(file, Path(mirror)) is not None
    return (cache / DOWNLOADS / file.sha256).is_file()


def fetch(file: LocalFile | PublishedFile, cache: Path) -> Path:
    if isinstance(file, LocalFile):
        return file.path
    if mirror := os.environ.get(MIRROR_VARIABLE):
        return _mirrored(file, Path(mirror))
    import pooch

    pooch.get_logger().setLevel("WARNING")
    download = pooch.HTTPDownloader(progressbar=_SizeLimit(), timeout=TIMEOUT_SECONDS)
    with explained(f"cannot get {file.url} with the pinned SHA-256 ({MIRROR_VARIABLE} can name a folder of copies)"):
        # Stored under its hash, so that no name in a study decides where it is written.
        return Path(
            pooch.retrieve(file.url, f"sha256:{file.sha256}", file.sha256, cache / DOWNLOADS, downloader=download)
        )
