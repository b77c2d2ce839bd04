"""Finds the models and SAEs that claims name, once in a run, and asks consent for code that comes with them."""

from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path

from octopus_check.backend.files import model_files, sae_files
from octopus_check.backend.memo import Memo
from octopus_check.backend.protocol import LoadingBackend
from octopus_check.core.data.models import HubSae, ModelSource, SaeSource
from octopus_check.core.digests import digest
from octopus_check.core.errors import ClaimError, Outcomes, explained
from octopus_check.core.options import Options
from octopus_check.core.parsing.sae_spec import SaeSpec
from octopus_check.core.parsing.settings import ModelSpec


class Sources:
    def __init__(self, options: Options, memo: Memo, backend: Callable[[], LoadingBackend]) -> None:
        self.options, self.memo, self._backend = options, memo, backend
        self._models = Outcomes[object, ModelSource]()
        self._saes = Outcomes[object, SaeSource]()

    def refresh(self) -> None:
        self._models, self._saes = Outcomes(), Outcomes()

    def require_unchanged(self, source: ModelSource | SaeSource) -> None:
        """Files are hashed before they are loaded. What was saved in between must not be cached under the old key."""
        if isinstance(source, ModelSource):
            is_same = model_files.model_digest(source.folders, source.trust_remote_code, self.memo) == source.files
        else:  # one on the hub was read at its commit
            is_same = source.commit is not None or sae_files.is_unchanged(source, self.memo)
        if not is_same:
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

    def sae(self, location: str | Path, sae_id: str | None = None, revision: str | None = None) -> SaeSource:
        """A folder if `location` is a Path, else a release or a hub repository."""
        return self._saes.of((location, sae_id, revision), lambda: self._find_sae(location, sae_id or "", revision))

    def sae_of(self, spec: SaeSpec) -> SaeSource:
        assert spec.location is not None
        source = self.sae(spec.location, spec.id, spec.revision)
        version = sae_files.version_at(source.version, spec.hook)
        return replace(source, version=version, hook=spec.hook, allow_unfit=bool(spec.allow_unfit))

    def local_sae_version(self, sae: SaeSpec) -> str | None:
        """None for an SAE on the hub, or a folder with no weights, as in a job that only reads the lock."""
        is_here = isinstance(sae.location, Path) and sae_files.has_weights(sae.location)
        return self.sae_of(sae).version if is_here else None

    def _find_sae(self, location: str | Path, sae_id: str, revision: str | None) -> SaeSource:
        if isinstance(location, Path):
            return SaeSource(str(location), None, sae_files.folder_version(location, self.memo))
        parts = ("SAE on the hub", location, sae_id)
        hub = HubSae(
            **self.memo.value(location, parts, lambda: asdict(self._backend().sae_repository(location, sae_id)))
        )
        with explained(f"cannot get SAE {location} {sae_id}"):
            commit = sae_files.commit_of(hub.repository, hub.kind, revision or hub.revision)
        return SaeSource(location, sae_id, digest(location, sae_id, commit), hub, commit)

    def local_version(self, model: ModelSpec) -> str | None:
        """The digest of a model's folder, or None for a hub model or a folder with no weights."""
        folder = model.location
        if not isinstance(folder, Path):
            return None
        files = model_files.files_of(folder, model.trust_remote_code)
        if not files:
            return None
        is_only_locked = model.trust_remote_code and "remote-code" not in self.options.consents
        if is_only_locked or model_files.base_of(folder):  # an adapter's base may be far away
            return model_files.folder_digest(files, self.memo)
        return self.model_of(model).files  # as this run first saw it, which is what its samples are cached under
