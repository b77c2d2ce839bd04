"""Identifies the files of SAEs, and reads decoder rows from them, without torch."""

import os
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from octopus_check.backend.files import model_files
from octopus_check.backend.memo import Memo
from octopus_check.core.data.models import SaeSource, StoredDecoder
from octopus_check.core.data.sae_folders import (
    DICTIONARY_WEIGHTS,
    SETTINGS,
    SPARSIFY_WEIGHTS,
    TRAINING_SETTINGS,
    SaeFolder,
)
from octopus_check.core.digests import digest
from octopus_check.core.errors import ClaimError

WEIGHTS = ("*.safetensors", DICTIONARY_WEIGHTS)
MOST_LISTED = 8  # folders, in a message


def has_weights(folder: Path) -> bool:
    return bool(model_files.matching(folder, WEIGHTS))


def _not_an_sae(folder: Path) -> ClaimError:
    # The deepest that a trainer goes is sparsify's best/MODULE/seedN/MODULE/seedN.
    patterns = tuple("*/" * depth + name for depth in range(1, 6) for name in (SETTINGS, DICTIONARY_WEIGHTS))
    inside = [path.parent.relative_to(folder).as_posix() for path in model_files.matching(folder, patterns)]
    if not inside:
        return ClaimError(
            f"cannot load SAE {folder}: it is not a folder with a {SETTINGS}, or with dictionary_learning's "
            f"{TRAINING_SETTINGS} and {DICTIONARY_WEIGHTS}"
        )
    inside.sort(key=lambda path: path.count("/"))
    more = f" and {len(inside) - MOST_LISTED} more" if len(inside) > MOST_LISTED else ""
    return ClaimError(
        f"cannot load SAE {folder}: give the folder of one SAE in it, which are {', '.join(inside[:MOST_LISTED])}{more}"
    )


def folder_version(folder: Path, memo: Memo) -> str:
    """A digest of all that decides the SAE, which for sparsify includes folders' names and the run's settings."""
    if (folder / SETTINGS).is_file():
        files = model_files.matching(folder, (SETTINGS, "*.safetensors"))
    elif len(files := model_files.matching(folder, (TRAINING_SETTINGS, DICTIONARY_WEIGHTS))) < 2:
        raise _not_an_sae(folder)
    around: dict[str, object] = {}
    if (folder / SPARSIFY_WEIGHTS).is_file():
        saved = SaeFolder.on_disk(folder)
        around = saved.sparsify_run() | ({} if saved.module == folder else {"module": saved.module.name})
    return digest(folder.name, model_files.folder_digest(files, memo), *([around] if around else []))


def version_at(version: str, hook: str | None) -> str:
    """Of an SAE at the hook point that a study gives it."""
    return version if hook is None else digest(version, hook)


def is_unchanged(sae: SaeSource, memo: Memo) -> bool:
    """Whether an SAE's folder is still of its version."""
    return version_at(folder_version(Path(sae.location), memo), sae.hook) == sae.version


def commit_of(repository: str, kind: str, revision: str | None) -> str:
    """Where a branch or tag points: now, or when it was last seen if the hub cannot be reached."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import resolve_revision

    return resolve_revision(repository, repo_type=kind, revision=revision).resolved


def _on_disk(sae: SaeSource, name: str, memo: Memo) -> Path | None:
    """One of the SAE's files, if it is here and still of the SAE's version."""
    if sae.hub is None:
        return Path(sae.location) / name if is_unchanged(sae, memo) else None
    from huggingface_hub import try_to_load_from_cache

    cached = try_to_load_from_cache(sae.hub.repository, name, revision=sae.commit, repo_type=sae.hub.kind)
    return Path(cached) if isinstance(cached, str) else None


def stored_row(sae: SaeSource, decoder: StoredDecoder | None, feature: int, memo: Memo) -> NDArray[np.float32] | None:
    """A row of the decoder, if it can be read straight from the SAE's file."""
    if decoder is None or (path := _on_disk(sae, decoder.file, memo)) is None:
        return None
    row: NDArray[np.float32] = decoder.rows(path, feature, feature + 1)[0]
    return row
