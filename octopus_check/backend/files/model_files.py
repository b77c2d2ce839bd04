"""Finds the files of models and SAEs and identifies them by content, without torch."""

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from octopus_check.backend.files.checkpoint import read_json
from octopus_check.backend.memo import Memo
from octopus_check.core.data.models import ModelSource
from octopus_check.core.digests import digest, file_sha256
from octopus_check.core.errors import ClaimError, explained
from octopus_check.core.progress import PatientBar

# What transformers reads beside the weights. Other files, such as training logs, must not change the cache key.
SETTINGS = (
    *("config.json", "generation_config.json", "adapter_config.json", "*.index.json", "chat_template.*"),
    *("tokenizer*", "vocab.*", "merges.txt", "*_tokens*.json", "tekken.json", "*.model", "*.tiktoken"),
)
SAFE_WEIGHTS, PICKLED_WEIGHTS = "model*.safetensors", "pytorch_model*.bin"
ADAPTER_CONFIG, SAFE_ADAPTER, PICKLED_ADAPTER = "adapter_config.json", "adapter_model.safetensors", "adapter_model.bin"
# These act only through the prompt's tokens and the resolved sampling, which the cache key holds itself.
ACT_THROUGH_THE_PROMPT = (
    "generation_config.json",
    "tokenizer_config.json",
    "chat_template.jinja",
    "chat_template.json",
)
SMALL_FILE_BYTES = 2**20
HASHING_THREADS = 8  # a large model comes in shards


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


def file_state(path: Path) -> tuple[object, ...]:
    """It changes whenever the file is touched, which no program can hide."""
    stat = path.stat()
    return "file", str(path.resolve()), stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


def contents(paths: Sequence[Path], memo: Memo) -> list[str]:
    """Each file's SHA-256. A large file is read again only once it has been touched."""

    def compute(missing: list[Path]) -> Iterator[tuple[int, bytes]]:
        with ThreadPoolExecutor(HASHING_THREADS) as pool:
            yield from enumerate(json.dumps(each).encode() for each in pool.map(file_sha256, missing))

    large = [path for path in paths if path.stat().st_size >= SMALL_FILE_BYTES]
    known = dict(zip(large, memo.each("file digests", "hashing", large, file_state, compute, "files"), strict=True))
    return [json.loads(known[path]) if path in known else file_sha256(path) for path in paths]


def _settings(remote_code: bool) -> tuple[str, ...]:
    return (*SETTINGS, "*.py") if remote_code else SETTINGS


def _model_weights(folder: Path) -> list[Path]:
    return matching(folder, (SAFE_WEIGHTS,)) or matching(folder, (PICKLED_WEIGHTS,))


def _adapter_weights(folder: Path) -> list[Path]:
    weights = matching(folder, (SAFE_ADAPTER,)) or matching(folder, (PICKLED_ADAPTER,))
    return weights if (folder / ADAPTER_CONFIG).is_file() else []


def files_of(folder: Path, remote_code: bool) -> list[Path]:
    weights = _model_weights(folder) + _adapter_weights(folder)
    return weights and weights + matching(folder, _settings(remote_code))


def folder_digest(files: list[Path], memo: Memo) -> str:
    return digest(dict(zip((path.name for path in files), contents(files, memo), strict=True)))


def model_digest(folders: Iterable[str], remote_code: bool, memo: Memo, without: tuple[str, ...] = ()) -> str:
    """Of a model's folder, or of an adapter's and its base's."""
    listed = ([path for path in files_of(Path(each), remote_code) if path.name not in without] for each in folders)
    digests = [folder_digest(files, memo) for files in listed]
    return digests[0] if len(digests) == 1 else digest(*digests)


def base_of(folder: Path, is_local: bool = True) -> str | Path | None:
    """The model that an adapter's folder names, if the folder does not hold it. Only a local one may name a folder."""
    if _model_weights(folder) or not _adapter_weights(folder):
        return None
    name = read_json(folder / ADAPTER_CONFIG).get("base_model_name_or_path")
    if not name:
        raise ClaimError(f"{folder / ADAPTER_CONFIG} names no base model; set its `base_model_name_or_path`")
    places = [folder / name, Path(name).expanduser().absolute()] if is_local else []  # peft starts from the latter
    return next((place for place in places if place.is_dir()), str(name))


def local_base_version(folder: Path, remote_code: bool, memo: Memo) -> dict[str, str]:
    """The digest of an adapter's base by its written name, if that base is a folder and is present."""
    base = base_of(folder)
    if not isinstance(base, Path) or not (files := files_of(base, remote_code)):
        return {}
    return {read_json(folder / ADAPTER_CONFIG)["base_model_name_or_path"]: folder_digest(files, memo)}


def _fetch(name: str | Path, revision: str | None, remote_code: bool) -> Path:
    """The folder of a model or an adapter."""
    if isinstance(name, Path):
        folder = name
    else:
        settings = _settings(remote_code)
        folder = snapshot(name, revision, (*settings, SAFE_WEIGHTS, SAFE_ADAPTER))
        if not files_of(folder, remote_code):
            folder = snapshot(name, revision, (*settings, PICKLED_WEIGHTS, PICKLED_ADAPTER))
    is_whole = (folder / "config.json").exists() if _model_weights(folder) else _adapter_weights(folder)
    if not is_whole:
        raise ClaimError(f"cannot get model {name}: {folder} holds no config.json with weights, and no adapter")
    return folder


def _with_base(adapter: ModelSource, base: str | Path) -> ModelSource:
    folder = Path(adapter.folder)
    with explained(f"cannot get model {base}, which adapter {adapter.name} names in its {ADAPTER_CONFIG}"):
        base_folder = _fetch(base, read_json(folder / ADAPTER_CONFIG).get("revision"), adapter.trust_remote_code)
    if _adapter_weights(base_folder):
        raise ClaimError(f"the base of adapter {adapter.name} is an adapter too; merge that one into its model")
    has_tokenizer = (folder / "tokenizer_config.json").is_file()
    return replace(adapter, folder=str(folder if has_tokenizer else base_folder), base=str(base_folder))


def find_model(name: str | Path, revision: str | None, dtype: str, remote_code: bool, memo: Memo) -> ModelSource:
    is_local = isinstance(name, Path)
    with explained(f"cannot get model {name}"):
        folder = _fetch(name, revision, remote_code)
        source = ModelSource(str(name), str(folder), dtype, "", "", None if is_local else folder.name, remote_code)
        if _adapter_weights(folder):
            source = replace(source, adapter=str(folder))
        if base := base_of(folder, is_local):
            source = _with_base(source, base)
        weights = model_digest(source.folders, remote_code, memo, without=ACT_THROUGH_THE_PROMPT)
        return replace(source, weights=weights, files=model_digest(source.folders, remote_code, memo))


def cached_snapshot(repository: str, commit: str) -> Path | None:
    """A hub commit's folder, if it has been downloaded here."""
    from huggingface_hub import try_to_load_from_cache

    config = try_to_load_from_cache(repository, "config.json", revision=commit)
    return Path(config).parent if isinstance(config, str) else None
