"""Any value of a claim as a tree that can be compared. It walks every field, so a new key needs no code here."""

import dataclasses
import filecmp
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from octopus_check.claims.prompts.spaces import PublishedPrompts
from octopus_check.core.data.samples import Prompt
from octopus_check.core.digests import digest, file_sha256
from octopus_check.core.parsing.references import LocalFile, PublishedFile
from octopus_check.core.parsing.values import Printed
from octopus_check.core.study_files import LOCK_FILE, STUDY_FILE, is_claim, is_searched
from octopus_check.metrics.text.program import Function

Tree = dict[Any, Any]
Keys = tuple[Any, ...]


@dataclass(frozen=True, eq=False)
class FileContent:
    """Equal to another file with the same bytes, whatever its name."""

    name: str
    path: Path

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, FileContent):
            return False
        return self.path.samefile(other.path) or filecmp.cmp(self.path, other.path, shallow=False)

    def __str__(self) -> str:
        return f"{self.name} ({file_sha256(self.path)[:8]})"


@dataclass(frozen=True)
class Pinned:
    sha256: str
    name: str = field(compare=False)

    def __str__(self) -> str:
        return f"{self.name} ({self.sha256[:8]})"


@dataclass(frozen=True)
class PromptList:
    """Prompts in any order. Their keys hold all that is said of them: answers, foils and fields too."""

    prompts: Mapping[str, Prompt] = field(compare=False)
    digest: str  # of the keys, since pairing checks compares one list many times

    @classmethod
    def of(cls, prompts: Iterable[Prompt]) -> "PromptList":
        by_key = {repr(prompt): prompt for prompt in prompts}
        return cls(by_key, digest(sorted(by_key)))

    @property
    def texts(self) -> frozenset[str]:
        return frozenset(prompt.text for prompt in self.prompts.values())

    def lacking_in(self, other: "PromptList") -> dict[str, Prompt]:
        """By their texts."""
        return {prompt.text: prompt for key, prompt in self.prompts.items() if key not in other.prompts}

    def __str__(self) -> str:
        return f"{len(self.prompts):,} prompt{'s' * (len(self.prompts) != 1)}"


def fields_of(model: BaseModel) -> Tree:
    """By the keys that files use. Defaults are included, so that writing one out changes nothing."""
    fields = {each.alias or name: getattr(model, name) for name, each in type(model).model_fields.items()}
    return fields | (model.model_extra or {})  # iterating it would add what it has cached on being used


class Trees:
    """Lists each folder once. `changed` are the files that differ between the sides."""

    def __init__(self, changed: Iterable[Path] = ()) -> None:
        self._changed = sorted(changed)
        self._folders: dict[Path, Tree] = {}

    def of(self, value: object) -> Any:
        if value is None or isinstance(value, str | int | float | FileContent | PromptList):
            return value
        if type(value) is PublishedFile:  # a subclass has more to it than its hash
            return Pinned(value.sha256, value.name)
        if isinstance(value, PublishedPrompts):
            return self.of(_derivation(value) if value.is_derived else value.file)
        if isinstance(value, LocalFile):
            return self.file(value.name, value.path)
        if isinstance(value, Path):
            return self.file(value.name, value)
        if isinstance(value, Function):
            return self._function(value)
        if isinstance(value, Printed):
            return value.text
        if isinstance(value, re.Pattern):
            return value.pattern, value.flags
        return self._container(value)

    def _container(self, value: object) -> Any:
        if isinstance(value, BaseModel):
            return self.of(fields_of(value))
        if isinstance(value, Mapping):
            return {key: self.of(item) for key, item in value.items() if item is not None}
        if isinstance(value, set | frozenset):
            return frozenset(value)
        if isinstance(value, tuple | list):
            items = tuple(map(self.of, value))
            return dict(enumerate(items, 1)) if any(isinstance(item, dict) for item in items) else items
        if dataclasses.is_dataclass(value):
            return self.of({each.name: getattr(value, each.name) for each in dataclasses.fields(value)})
        return repr(value)  # where that holds an address, it differs in every run, and so is always listed

    def file(self, name: str, path: Path) -> Any:
        """A file or a folder by its content. Anything else, such as a hub id, by its name."""
        if path.is_file():
            return FileContent(name, path)
        return (path.is_dir() and self._folder(path)) or name

    def _folder(self, folder: Path) -> Tree:
        if folder not in self._folders:
            # Hidden folders are too large to list, but git knows what has changed in them.
            changed = (path for path in self._changed if path.is_relative_to(folder) and path.is_file())
            named = ((path.relative_to(folder).as_posix(), path) for path in (*_files_in(folder), *changed))
            self._folders[folder] = {name: FileContent(name, path) for name, path in named}
        return self._folders[folder]

    def _function(self, function: Function) -> Tree:
        """Only running it would tell what a function imports and opens, so it rests on its whole folder."""
        tree = {"function": function.name, "file": self.file(function.path.name, function.path)}
        if function.is_self_contained:
            return tree
        beside = self._folder(function.path.parent).items()
        return tree | {"beside it": {name: each for name, each in beside if _may_be_used(each.path, function)}}


def _derivation(prompts: PublishedPrompts) -> Tree:
    file, first = prompts.file, prompts.first or 0
    tree = {"url": file.url, "sha256": prompts.sha256, "source": file, "rewordings": prompts.rewordings, "first": first}
    return tree | {"columns": prompts.columns and prompts.columns.identity}


def _files_in(folder: Path) -> Iterator[Path]:
    for child in sorted(folder.iterdir()):
        if child.is_file():
            yield child
        elif _is_worth_listing(child) and not folder.resolve().is_relative_to(child.resolve()):
            yield from _files_in(child)


def _is_worth_listing(folder: Path) -> bool:
    return folder.is_dir() and folder.name != "__pycache__" and os.access(folder, os.R_OK) and is_searched(folder)


def _may_be_used(path: Path, function: Function) -> bool:
    return path != function.path and path.name not in (STUDY_FILE, LOCK_FILE, ".git") and not is_claim(path)


def differences(before: Any, after: Any, keys: Keys = ()) -> Iterator[tuple[Keys, Any, Any]]:
    """Each place where two trees differ, with both values. None stands for a key that is absent."""
    if isinstance(before, dict) and isinstance(after, dict):
        for key in before | after:
            yield from differences(before.get(key), after.get(key), (*keys, key))
    elif before != after or isinstance(before, bool) != isinstance(after, bool):
        yield keys, before, after


def texts_in(tree: Any) -> Iterator[str]:
    if isinstance(tree, str):
        yield tree
    elif isinstance(tree, dict):
        yield from texts_in((*tree, *tree.values()))
    elif isinstance(tree, tuple | frozenset):
        for item in tree:
            yield from texts_in(item)


def value_text(value: Any) -> str:
    if value is None:
        return "unset"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value:.12g}"
    if isinstance(value, dict):
        return (
            "{" + ", ".join(f"{key}: {value_text(item)}" for key, item in value.items() if item not in ({}, ())) + "}"
        )
    if isinstance(value, frozenset):
        return value_text(tuple(sorted(value, key=lambda item: (str(type(item)), item))))
    if isinstance(value, tuple):
        return f"[{', '.join(map(value_text, value))}]"
    return str(value)
