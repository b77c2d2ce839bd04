"""A sweep that is written in Python, where prompts and vectors may stand in place of their names."""

import io
import os
import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from octopus_check.claims.prompts.columns import TEXT_KEYS
from octopus_check.claims.prompts.prompt_files import Conversation
from octopus_check.claims.prompts.written import BUILT_IN_SETS
from octopus_check.core.errors import ClaimError, explained, unknown
from octopus_check.core.parsing.python_values import listed, plain
from octopus_check.core.parsing.references import MemoryFile

INLINE = "inline"  # the name of a prompt set that was given without one
LIKE_A_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]*")
ARRAY = "<array>.npy"
DERIVED_SETS = ({"template", "slots"}, {"set", "rewordings"})  # the keys that tell them from sets by name


def inline_sweep(keys: Mapping[str, Any], sets: Collection[str]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The sweep's keys as a file would have them, and the prompt sets that they define beside the study's `sets`."""
    written = _intervention(keys)
    known = {*sets, *BUILT_IN_SETS}
    own: dict[str, Any] = {}
    for holder, key, name in _places_of_prompts(written):
        if holder.get(key) is not None and (found := _prompt_sets(holder[key], known)):
            found = {name if given == INLINE else given: prompts for given, prompts in found.items()}
            holder[key] = list(found)
            own |= found
    return written, own


def _places_of_prompts(written: dict[str, Any]) -> Iterator[tuple[dict[str, Any], str, str]]:
    """Each key that names prompt sets, in its mapping, with the name for a set that is given there without one."""
    yield written, "prompts", INLINE
    for owner, keys in (("", written), ("matched ", written.get("match"))):
        vector = keys.get("vector") if isinstance(keys, dict) else None
        if isinstance(vector, dict) and isinstance(fit := vector.get("mean_difference"), dict):
            yield from ((fit, side, f"{INLINE} {owner}`{side}`") for side in ("of", "over"))


def _intervention(keys: Mapping[str, Any]) -> dict[str, Any]:
    written: dict[str, Any] = {}
    for key, value in keys.items():
        if key == "vector" and value is not None and not isinstance(value, str | os.PathLike | Mapping):
            written[key] = _array_file(value)
        elif key == "match" and isinstance(value, Mapping):
            written[key] = _intervention(value)
        elif key == "also" and isinstance(value, list | tuple):
            written[key] = [_intervention(each) if isinstance(each, Mapping) else each for each in value]
        else:
            written[key] = plain(value)
    return written


def _array_file(vector: Any) -> MemoryFile:
    """As a `.npy` file, an array is checked, fingerprinted and cached like any other vector."""
    content = io.BytesIO()
    with explained("`vector` must be a file's name or an array of numbers"):
        # A tensor may be on a GPU, in bfloat16 or part of a graph, and NumPy takes none of those as it is.
        numbers = vector.tolist() if hasattr(vector, "tolist") else vector
        np.save(content, np.array(numbers, dtype=np.float64))
    return MemoryFile(ARRAY, Path(ARRAY), content.getvalue())


def _prompt_sets(prompts: Any, known: set[str]) -> dict[str, Any]:
    if isinstance(prompts, dict) and any(keys <= prompts.keys() for keys in DERIVED_SETS):
        return {INLINE: prompts}
    if isinstance(prompts, dict) and not _is_conversation(prompts):
        if isinstance(prompts.get("file", prompts.get("builtin")), str | dict):
            return {INLINE: prompts}
        return {name: [own] if isinstance(own, str) else own for name, own in prompts.items()}
    items = listed(prompts)
    names = [item for item in items if isinstance(item, str) and item in known]
    others = [item for item in items if item not in names]
    if not others:
        return {}
    # A misspelt name must not be sent to the model as a prompt.
    if names or all(isinstance(item, str) and LIKE_A_NAME.fullmatch(item) for item in others):
        raise ClaimError(
            f"{unknown('prompt set', str(others[0]), known)}. "
            f"If these are prompts, give their set a name: prompts={{'mine': [{others[0]!r}, ...]}}"
        )
    return {INLINE: items}


def _is_conversation(value: dict[str, Any]) -> bool:
    if "answer" in value and any(isinstance(value.get(key), str) for key in TEXT_KEYS):
        return True
    return "messages" in value or any(isinstance(value.get(key), str) for key in Conversation.model_fields)
