"""Finds the files of models and SAEs and identifies them by content, without torch."""

import os
from pathlib import Path

from octopus_check.backend.memo import Memo
from octopus_check.common.digests import digest, file_sha256
from octopus_check.common.errors import ClaimError, explained
from octopus_check.common.progress import PatientBar
from octopus_check.datatypes.models import ModelSource

# What transformers reads beside the weights. Other files, such as training logs, must not change the cache key.
SETTINGS = (
    *("config.json", "generation_config.json", "*.index.json", "chat_template.*"),
    *("tokenizer*", "vocab.*", "merges.txt", "*_tokens*.json", "tekken.json", "*.model", "*.tiktoken"),
)
SAFE_WEIGHTS, PICKLED_WEIGHTS = "model*.safetensors", "pytorch_model*.bin"
# These act only through the prompt's tokens and the resolved sampling, which the cache key holds itself.
ACT_THROUGH_THE_PROMPT = (
    "generation_config.json",
    "tokenizer_config.json",
    "chat_template.jinja",
    "chat_template.json",
)
SAE_FILES = ("cfg.json", "*.safetensors")
SMALL_FILE_BYTES = 2**20


def snapshot(repository: str, revision: str | None, patterns: tuple[str, ...]) -> Path:
    """The folder of a hub repository's commit: the newest, or the last one seen if the hub cannot be reached."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import snapshot_download

    wanted = list(patterns)
    return Path(
        snapshot_download(
            repository, revision=revision, allow_patterns=wanted, ignore_patterns="*/*", tqdm_class=PatientBar
        )
    )


def matching(folder: Path, patterns: tuple[str, ...]) -> list[Path]:
    return sorted({path for pattern in patterns for path in folder.glob(pattern) if path.is_file()})


def content(path: Path, memo: Memo) -> str:
    """A file's SHA-256. A large file is read again only once it has been touched, which no program can hide."""
    stat = path.stat()
    if stat.st_size < SMALL_FILE_BYTES:
        return file_sha256(path)
    parts = ("file", str(path.resolve()), stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
    return str(memo.value("file digests", parts, lambda: file_sha256(path)))


def _settings(remote_code: bool) -> tuple[str, ...]:
    return (*SETTINGS, "*.py") if remote_code else SETTINGS


def files_of(folder: Path, remote_code: bool) -> list[Path]:
    weights = matching(folder, (SAFE_WEIGHTS,)) or matching(folder, (PICKLED_WEIGHTS,))
    return weights and weights + matching(folder, _settings(remote_code))


def folder_digest(files: list[Path], memo: Memo) -> str:
    return digest({path.name: content(path, memo) for path in files})


def find_model(name: str | Path, revision: str | None, dtype: str, remote_code: bool, memo: Memo) -> ModelSource:
    with explained(f"cannot get model {name}"):
        if isinstance(name, Path):
            folder, commit = name, None
        else:
            settings = _settings(remote_code)
            folder = snapshot(name, revision, (*settings, SAFE_WEIGHTS))
            if not files_of(folder, remote_code):
                folder = snapshot(name, revision, (*settings, PICKLED_WEIGHTS))
            commit = folder.name
        if not (files := files_of(folder, remote_code)) or not (folder / "config.json").exists():
            raise ClaimError(f"cannot get model {name}: {folder} holds no config.json with weights")
        weights = folder_digest([path for path in files if path.name not in ACT_THROUGH_THE_PROMPT], memo)
        return ModelSource(str(name), str(folder), dtype, weights, folder_digest(files, memo), commit, remote_code)
