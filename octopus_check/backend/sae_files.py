"""Identifies the files of SAEs, and reads decoder rows from them, without torch."""

import os
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from octopus_check.backend import model_files
from octopus_check.backend.memo import Memo
from octopus_check.common.digests import digest
from octopus_check.common.errors import ClaimError
from octopus_check.datatypes.decoders import StoredDecoder
from octopus_check.datatypes.models import HubSae, SaeSource

SAE_FILES = ("cfg.json", "*.safetensors")


def folder_version(folder: Path, memo: Memo) -> str:
    if not (folder / "cfg.json").is_file():
        raise ClaimError(f"cannot load SAE {folder}: it is not a folder with a cfg.json")
    # sparsify names the hook point by the folder.
    return digest(folder.name, model_files.folder_digest(model_files.matching(folder, SAE_FILES), memo))


def commit_of(sae: HubSae, revision: str | None) -> str:
    """Where a branch or tag points: now, or when it was last seen if the hub cannot be reached."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import resolve_revision

    return resolve_revision(sae.repository, repo_type=sae.kind, revision=revision or sae.revision).resolved


def _on_disk(sae: SaeSource, name: str, memo: Memo) -> Path | None:
    """One of the SAE's files, if it is here and still of the SAE's version."""
    if sae.hub is None:
        folder = Path(sae.location)
        return folder / name if folder_version(folder, memo) == sae.version else None
    from huggingface_hub import try_to_load_from_cache

    cached = try_to_load_from_cache(sae.hub.repository, name, revision=sae.commit, repo_type=sae.hub.kind)
    return Path(cached) if isinstance(cached, str) else None


def stored_row(sae: SaeSource, decoder: StoredDecoder | None, feature: int, memo: Memo) -> NDArray[np.float32] | None:
    """A row of the decoder, if it can be read straight from the SAE's file."""
    if decoder is None or (path := _on_disk(sae, decoder.file, memo)) is None:
        return None
    row: NDArray[np.float32] = decoder.rows(path, feature, feature + 1)[0]
    return row
