"""Whether two names mean one model. A base model and its instruct model count as one."""

import re
from dataclasses import dataclass
from pathlib import PureWindowsPath

VARIANTS = {
    *("base", "pt", "instruct", "it", "chat", "thinking", "meta", "hf"),
    *("unsloth", "bnb", "4bit", "8bit", "int4", "int8", "awq", "gptq", "fp8", "fp16", "bf16"),  # of other precisions
}
PRETRAINED, TUNED = {"base", "pt"}, {"instruct", "it", "chat"}
QWEN_UPDATE = re.compile(r"(?<=qwen3)(.*-(?:instruct|thinking))-\d{4}\b")  # dated tunings of the same base model
HUB_ID = re.compile(r"(?:(\w[\w.-]*)/)?(\w[\w.-]*)")
HUB_CACHE_FOLDER = re.compile(r"models--(?:([\w.-]+?)--)?([\w.-]+)[/\\]snapshots")


def _words(name: str) -> set[str]:
    """Of a hub id without its owner, or of a folder's own name."""
    cached = HUB_CACHE_FOLDER.search(name)
    return set(re.split(r"[-_ .]+", (cached[2] if cached else PureWindowsPath(name).name).lower()))


def says_tuned(name: str) -> bool:
    return bool(_words(name) & TUNED)


def says_base(name: str) -> bool:
    """Whether it is named as a model that was only pretrained."""
    return bool(_words(name) & PRETRAINED) and not says_tuned(name)


def _stem(name: str) -> str:
    words = re.split(r"[-_ ]+", QWEN_UPDATE.sub(r"\1", name.lower()))
    return "-".join(word for word in words if word not in VARIANTS)


@dataclass(frozen=True)
class ModelName:
    stem: str  # in lower case, without the words that mark a variant
    owner: str | None = None
    is_folder: bool = False  # a folder can be called anything

    @classmethod
    def of_folder(cls, path: str) -> "ModelName":
        if cached := HUB_CACHE_FOLDER.search(path):
            return cls(_stem(cached[2]), cached[1] and cached[1].lower())
        # A copy from the hub is often called OWNER--NAME.
        return cls(_stem(re.split(r"[/\\]|--", path.rstrip("/\\"))[-1]), is_folder=True)

    @classmethod
    def parse(cls, name: str) -> "ModelName":
        """A hub id, perhaps without its owner, or else a folder."""
        if hub_id := HUB_ID.fullmatch(name):
            return cls(_stem(hub_id[2]), hub_id[1] and hub_id[1].lower())
        return cls.of_folder(name)


def are_one_model(trained_on: ModelName, used: ModelName) -> bool | None:
    """None where the names cannot tell: a folder with a name of its own, or one name under two owners."""
    if trained_on.is_folder:
        return None
    if trained_on.stem != used.stem:
        return None if used.is_folder else False
    if trained_on.owner and used.owner and trained_on.owner != used.owner:
        return None
    return True
