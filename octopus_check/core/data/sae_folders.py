"""An SAE's folder, on disk or in a repository, and where its trainer put what."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any

from octopus_check.core.errors import ClaimError, explained

SETTINGS = "cfg.json"  # of sae-lens and sparsify
TRAINING_SETTINGS = "config.json"  # of dictionary_learning, and of a whole run of sparsify
SPARSIFY_WEIGHTS, DICTIONARY_WEIGHTS = "sae.safetensors", "ae.pt"
SEED = re.compile(r"seed[0-9]+")


@dataclass(frozen=True)
class SaeFolder:
    path: PurePath
    fetch: Callable[[PurePath], Path | None]  # a file on disk, or None if there is no such file

    @classmethod
    def on_disk(cls, folder: Path) -> "SaeFolder":
        return cls(folder, lambda path: Path(path) if Path(path).is_file() else None)

    def file(self, name: str) -> Path:
        if (found := self.fetch(self.path / name)) is None:
            raise ClaimError(f"the SAE's folder {self.path} has no {name}")
        return found

    def settings(self, name: str) -> dict[str, Any]:
        """Empty if there is no such file."""
        with explained(f"cannot read {self.path / name}"):
            found = self.fetch(self.path / name)
            return dict(json.loads(found.read_bytes())) if found else {}

    @property
    def module(self) -> PurePath:
        """The folder that sparsify names after the module. With several seeds, it has one inside for each."""
        return self.path.parent if SEED.fullmatch(self.path.name) else self.path

    def sparsify_run(self) -> dict[str, Any]:
        """What only the run's settings say of a sparsify SAE. Older versions kept `transcode` there."""
        run = SaeFolder(self.module.parent, self.fetch).settings(TRAINING_SETTINGS)
        return {key: run[key] for key in ("model", "ctx_len", "transcode") if run.get(key)}
