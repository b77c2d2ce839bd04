"""Loads an SAE into sae-lens's classes, from a folder or the hub, once its settings show that it can be used.

sae-lens takes seconds to import, and sweeps whose directions are known do without it, so functions import it.
"""

import posixpath
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePath, PurePosixPath
from types import ModuleType
from typing import Any
from unittest.mock import patch

from huggingface_hub import _CACHED_NO_EXIST, hf_hub_download, try_to_load_from_cache
from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError
from safetensors import safe_open

from octopus_check.core.data.models import HubSae, SaeSource
from octopus_check.core.data.sae_folders import DICTIONARY_WEIGHTS, SETTINGS, TRAINING_SETTINGS, SaeFolder
from octopus_check.core.errors import ClaimError, explained
from octopus_check.core.progress import PatientBar
from octopus_check.engine.saes import dictionary_learning_format, hook_names, hub_registry, sparsify_format

# sae-lens's advice on what is dealt with here: centred inputs, a missing input scale, and a registered repository.
HEEDED_WARNINGS = (
    r"\s*This SAE has non-empty model_from_pretrained_kwargs",
    "norm_scaling_factor not found",
    "You are loading an SAE using the HuggingFace repo_id",
)
DICTIONARY_LOADER = "dictionary_learning_1"
UNKNOWN_CENTRING = (
    "does not say whether its inputs were centred, as they were for published SAEs of its model and age. Name it by "
    'its `release` and `id`, or add "model_from_pretrained_kwargs": {"center_writing_weights": true} (or false) to '
    "its cfg.json"
)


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


@dataclass(frozen=True)
class LoadedSae:
    network: Any
    files: dict[str, Path]  # by their names within its folder or repository
    input_scale: float = 1.0  # that was folded into its weights
    encoding_fault: str | None = None  # where its files leave out something that encoding needs


def _require_usable(source: SaeSource, stored: dict[str, Any]) -> dict[str, Any]:
    """The SAE's settings in today's form. They are read first, since its weights may take gigabytes."""
    from sae_lens.loading.pretrained_sae_loaders import handle_config_defaulting

    config: dict[str, Any] = handle_config_defaulting(stored)
    if config.get("normalize_activations") == "covariance_whitening":
        raise ClaimError(
            "it is a checkpoint of training on whitened activations, so its directions are not the model's. "
            "Use the SAE that was saved when training ended, which has the whitening folded in"
        )
    metadata = config.setdefault("metadata", {})
    metadata["hook_name"] = metadata.get("hook_name") or hook_names.required(source.hook, "they have no hook_name").name
    hook, output_hook = hook_names.hook_points(metadata)
    hook_names.require_among(source.hook, [hook, output_hook])
    if "transcoder" in config["architecture"] and hook == output_hook:
        raise ClaimError("this transcoder does not say where it writes; its files need a `hook_name_out`")
    return config


def _centring_fault(stored: dict[str, Any], network: Any) -> str | None:
    """Files from before sae-lens 6 may leave out that TransformerLens centred the model. Only the registry adds it."""
    metadata = network.cfg.metadata
    is_known = (
        "metadata" in stored
        or "center_writing_weights" in (metadata.model_from_pretrained_kwargs or {})
        or network.cfg.normalize_activations == "layer_norm"  # it centres its inputs itself
        or not hook_names.hook_points(metadata)[1].in_stream
        or hub_registry.hub_name(metadata.model_name) not in hub_registry.centred_models()
    )
    return None if is_known else UNKNOWN_CENTRING


def _other_format(folder: SaeFolder) -> ModuleType | None:
    """None for sae-lens's own. It and sparsify both save a cfg.json, and only its own has `d_sae`."""
    if stored := folder.settings(SETTINGS):
        return None if "d_sae" in stored else sparsify_format
    if "trainer" in folder.settings(TRAINING_SETTINGS):
        return dictionary_learning_format
    raise ClaimError(
        f"{folder.path} has neither a {SETTINGS} nor dictionary_learning's {TRAINING_SETTINGS}. "
        "Give the folder of one SAE, such as layers.3 or trainer_0"
    )


def _converted(source: SaeSource, folder: SaeFolder, its_format: ModuleType) -> Any:
    from sae_lens import SAE, __version__

    config = its_format.settings(folder, source.hook)
    config["metadata"]["sae_lens_version"] = __version__  # without it, the settings would be read as an old file's
    network = SAE.load_from_disk(folder.path, converter=lambda *_, **__: (config, its_format.weights(folder)))
    if network.cfg.metadata.groupmax:
        network.activation_fn = sparsify_format.GroupMax(network.cfg.k)
    return network


def _from_folder(source: SaeSource) -> LoadedSae:
    from sae_lens import SAE

    location = Path(source.location)
    files = {path.name: path for path in sorted([*location.glob("*.safetensors"), *location.glob(DICTIONARY_WEIGHTS)])}
    if its_format := _other_format(folder := SaeFolder.on_disk(location)):
        return LoadedSae(_converted(source, folder, its_format), files)
    stored = folder.settings(SETTINGS)
    config = _require_usable(source, dict(stored))
    network = SAE.load_from_disk(location, dtype="float32")
    network.cfg.metadata.hook_name = config["metadata"]["hook_name"]
    return LoadedSae(network, files, encoding_fault=_centring_fault(stored, network))


def _from_hub(source: SaeSource, sae: HubSae, commit: str) -> LoadedSae:
    from sae_lens import SAE
    from sae_lens.loading import pretrained_sae_loaders as loaders

    repository, overrides = PinnedRepository(sae, commit), hub_registry.overrides(sae)
    folder, name = SaeFolder(PurePosixPath(sae.path), repository.file_if_any), sae.loader or "sae_lens"
    # sae-lens's loader of dictionary_learning assumes the residual stream, which is known only of what it lists.
    is_told_by_files = sae.loader is None or (name == DICTIONARY_LOADER and sae.release is None)
    if is_told_by_files and (its_format := _other_format(folder)):
        return LoadedSae(_converted(source, folder, its_format), repository.files)

    def converter(cfg_overrides: dict[str, Any], **arguments: Any) -> Any:
        return loaders.NAMED_PRETRAINED_SAE_LOADERS[name](cfg_overrides=overrides | cfg_overrides, **arguments)

    with repository.serving_loaders():
        stored = loaders.NAMED_PRETRAINED_SAE_CONFIG_GETTERS[name](sae.repository, sae.path, "cpu", False, overrides)
        config = _require_usable(source, dict(stored))
        network = SAE.from_pretrained(sae.release or sae.repository, sae.id or sae.path, converter=converter)
    network.cfg.metadata.hook_name = config["metadata"]["hook_name"]
    if name == DICTIONARY_LOADER:
        network.cfg.metadata.prepend_bos = None  # its buffer opens a text as the tokenizer does
    is_scaled = config.get("normalize_activations") == "expected_average_only_in"
    scale = (hub_registry.input_scale(sae) if is_scaled else None) or 1.0
    return LoadedSae(network, repository.files, scale, None if sae.loader else _centring_fault(stored, network))


def _load(source: SaeSource) -> LoadedSae:
    try:
        return _from_hub(source, source.hub, source.commit) if source.hub and source.commit else _from_folder(source)
    except ClaimError as error:
        raise ClaimError(f"cannot load SAE {source.name}: {error}") from error


def load(source: SaeSource) -> LoadedSae:
    """In float32, on the CPU."""
    with explained(f"cannot load SAE {source.name}"), warnings.catch_warnings():
        for message in HEEDED_WARNINGS:
            warnings.filterwarnings("ignore", message, UserWarning)
        loaded = _load(source)
    loaded.network.eval().requires_grad_(False)
    loaded.network.turn_off_forward_pass_hook_z_reshaping()  # attention heads come side by side, as one vector
    return loaded
