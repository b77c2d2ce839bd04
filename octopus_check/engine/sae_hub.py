"""Makes sae-lens's loaders read one commit of a repository, and ask the hub for nothing that is cached."""

import posixpath
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath
from unittest.mock import patch

from huggingface_hub import _CACHED_NO_EXIST, hf_hub_download, try_to_load_from_cache
from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError
from safetensors import safe_open

from octopus_check.common.progress import PatientBar
from octopus_check.datatypes.models import HubSae


class PinnedRepository:
    def __init__(self, sae: HubSae, commit: str) -> None:
        self.repository, self.kind, self.commit = sae.repository, sae.kind, commit
        self.files: dict[str, Path] = {}  # those that have been asked for, by their names in the repository

    def file(self, name: str) -> Path:
        name = posixpath.normpath(name)
        # Loaders look for optional files. With the hub out of reach, asking again would retry for half a minute.
        if try_to_load_from_cache(self.repository, name, revision=self.commit, repo_type=self.kind) is _CACHED_NO_EXIST:
            raise EntryNotFoundError(f"{self.repository} has no file {name}")
        self.files[name] = Path(
            hf_hub_download(self.repository, name, revision=self.commit, repo_type=self.kind, tqdm_class=PatientBar)
        )
        return self.files[name]

    def file_if_any(self, path: PurePath) -> Path | None:
        try:
            return self.file(path.as_posix())
        except LocalEntryNotFoundError:
            raise  # the hub is out of reach, so the file may exist
        except EntryNotFoundError:
            return None

    def _download(self, repo_id: str, filename: str, subfolder: str = "", **_options: object) -> str:
        return str(self.file(posixpath.join(subfolder, filename)))

    def _tensor_shapes(self, _repo_id: str, filename: str) -> dict[str, list[int]]:
        with safe_open(self.file(filename), "pt") as tensors:
            return {name: tensors.get_slice(name).get_shape() for name in tensors.keys()}  # noqa: SIM118

    @contextmanager
    def serving_loaders(self) -> Iterator[None]:
        """The loaders take no revision, and these two functions are their only ways to the hub."""
        from sae_lens.loading import pretrained_sae_loaders as loaders

        with patch.multiple(loaders, hf_hub_download=self._download, get_safetensors_tensor_shapes=self._tensor_shapes):
            yield
