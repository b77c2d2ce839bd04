"""What identifies a model's weights, as far as that can be told with no download."""

import re
from pathlib import Path

from octopus_check.lab import Lab, sources
from octopus_check.syntax.settings import ModelSpec


def is_pinned(model: ModelSpec) -> bool:
    """Whether it names a commit on the hub. A branch or a tag can move."""
    return not isinstance(model.location, Path) and re.fullmatch("[0-9a-f]{40}", model.revision or "") is not None


def local_version(model: ModelSpec, lab: Lab) -> str | None:
    """The digest of a model's folder, or None for a hub model or a folder with no weights."""
    folder = model.location
    if not isinstance(folder, Path):
        return None
    files = sources.model_files(folder, model.trust_remote_code)
    if not files:
        return None
    if model.trust_remote_code and "remote-code" not in lab.options.consents:  # so it can only be read from a lock
        return sources.folder_digest(files, lab.memo)
    return lab.model_of(model).files  # as this run first saw it, which is what its samples are cached under
