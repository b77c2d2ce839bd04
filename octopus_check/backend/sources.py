"""Finds the models and SAEs that claims name, once in a run, and asks consent for code that comes with them."""

from collections.abc import Callable
from pathlib import Path

from octopus_check.backend import model_files
from octopus_check.backend.memo import Memo
from octopus_check.backend.protocol import Backend
from octopus_check.common.digests import digest
from octopus_check.common.errors import ClaimError, Outcomes, explained
from octopus_check.common.options import Options
from octopus_check.datatypes.models import ModelSource, SaeSource
from octopus_check.parsing.settings import ModelSpec


class Sources:
    def __init__(self, options: Options, memo: Memo, backend: Callable[[], Backend]) -> None:
        self.options, self.memo, self._backend = options, memo, backend
        self._models = Outcomes[object, ModelSource]()
        self._saes: dict[object, SaeSource] = {}

    def refresh(self) -> None:
        self._models, self._saes = Outcomes(), {}

    def require_unchanged(self, source: ModelSource | SaeSource) -> None:
        """Files are hashed before they are loaded. What was saved in between must not be cached under the old key."""
        if isinstance(source, ModelSource):
            files = model_files.files_of(Path(source.folder), source.trust_remote_code)
            hashed, present = source.files, model_files.folder_digest(files, self.memo)
        else:
            location = source.location if source.id else Path(source.location)
            hashed, present = source.version, self._sae_version(location, source.id or "")
        if present != hashed:
            raise ClaimError(f"the files of {source.name} changed during the run; run it again")

    def model(
        self, name: str | Path, revision: str | None = None, dtype: str = "float32", remote_code: bool = False
    ) -> ModelSource:
        """A folder if `name` is a Path, else a hub id."""
        if remote_code:
            self.options.require("remote-code", f"running the code that comes with model {name}")
        key = (name, revision, dtype, remote_code)
        return self._models.of(key, lambda: model_files.find_model(*key, self.memo))

    def model_of(self, spec: ModelSpec) -> ModelSource:
        return self.model(spec.location, spec.revision, spec.dtype, spec.trust_remote_code)

    def sae(self, location: str | Path, sae_id: str | None = None) -> SaeSource:
        """A folder if `location` is a Path, else a release or a hub repository."""
        if (location, sae_id) not in self._saes:
            self._saes[location, sae_id] = SaeSource(str(location), sae_id, self._sae_version(location, sae_id or ""))
        return self._saes[location, sae_id]

    def _sae_version(self, location: str | Path, sae_id: str) -> str:
        if isinstance(location, Path):
            if not (location / "cfg.json").is_file():
                raise ClaimError(f"cannot load SAE {location}: it is not a folder with a cfg.json")
            # sparsify names the hook point by the folder.
            return digest(
                location.name,
                model_files.folder_digest(model_files.matching(location, model_files.SAE_FILES), self.memo),
            )
        parts = ("SAE repository", location, sae_id)
        repository = self.memo.value(location, parts, lambda: self._backend().sae_repository(location, sae_id))
        with explained(f"cannot get SAE {location} {sae_id}"):
            return digest(location, sae_id, model_files.snapshot(repository, None, (".gitattributes",)).name)

    def local_version(self, model: ModelSpec) -> str | None:
        """The digest of a model's folder, or None for a hub model or a folder with no weights."""
        folder = model.location
        if not isinstance(folder, Path):
            return None
        files = model_files.files_of(folder, model.trust_remote_code)
        if not files:
            return None
        if model.trust_remote_code and "remote-code" not in self.options.consents:  # it can only be read from a lock
            return model_files.folder_digest(files, self.memo)
        return self.model_of(model).files  # as this run first saw it, which is what its samples are cached under
