"""A lock as JSON text: one cell or row a line, with each long list stored once."""

import json
import shlex
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from octopus_check.core import limits
from octopus_check.core.digests import digest
from octopus_check.core.errors import ClaimError
from octopus_check.core.files import read_text, shown, write_text
from octopus_check.evidence.lock.entries import FORMAT, MOST_CELLS, Lock

ONE_LINE_FIELDS = ("origin", "value", "listed_units")
FIRST_ORIGIN = {"evidence", "model", "sae", "layers", "sampling", "seed", "files", "folders"}
FIRST_ORIGIN |= {"norms", "norm_is_guess", "norms_are_relative"}
Json = dict[str, Any]


def mending_command(study: Path) -> str:
    return f"pytest {shlex.quote(shown(study))} --claims-update-lock"


def _rows(data: Json) -> Iterator[Json]:
    for sweep in data.get("sweeps", {}).values():
        for metric in sweep["metrics"].values():
            yield from metric.get("rows", ())


class _Shared:
    """Long texts by their digests. Ids that are nearly a longer list refer to it, with the places that they lack."""

    def __init__(self, lists: Iterable[str]) -> None:
        self.texts: dict[str, str] = {}
        self.ids: dict[str, Json] = {}
        wholes: dict[str, list[str]] = {}
        for text in sorted(set(lists), key=lambda text: (-len(text), text)):
            own = text.split(" ")
            parts = ((key, _places_lacking(whole, own)) for key, whole in wholes.items())
            key, without = next(((key, places) for key, places in parts if places), (None, None))
            if key is None:
                wholes[self.stored(text)] = own
            self.ids[text] = {"shared": key, "without": without} if key else {"shared": self.stored(text)}

    def stored(self, text: str) -> str:
        key = digest(text)[:16]
        self.texts[key] = text
        return key


def _places_lacking(whole: list[str], part: list[str]) -> list[int] | None:
    if len(part) < len(whole) / 2:
        return None
    present = set(part)
    if [each for each in whole if each in present] != part:
        return None
    return [place for place, each in enumerate(whole) if each not in present]


def _with_shared_texts(data: Json) -> Json:
    rows, files = list(_rows(data)), data.get("prompt_files", {})
    long_files = {key: " ".join(ids) for key, ids in files.items() if len(ids) > MOST_CELLS}
    listing = [sweep for sweep in data.get("sweeps", {}).values() if "listed_units" in sweep]
    lists = [*long_files.values(), *(sweep["listed_units"] for sweep in listing), *(row["prompts"] for row in rows)]
    shared = _Shared(lists)
    for sweep in listing:
        sweep["listed_units"] = shared.ids[sweep["listed_units"]]
    files |= {key: shared.ids[text] for key, text in long_files.items()}
    for row in rows:
        row["prompts"] = shared.ids[row["prompts"]]
        if "bits" in row:
            row["bits"] = {"shared": shared.stored(row["bits"])}
    return data | ({"shared": shared.texts} if shared.texts else {})


def _spelt_out(data: Json) -> Json:
    texts = data.pop("shared")
    if any(digest(text)[:16] != key for key, text in texts.items()):
        raise ValueError("a shared list was edited")

    def text_of(reference: Json) -> str:
        text: str = texts[reference["shared"]]
        if without := set(reference.get("without", ())):
            return " ".join(each for place, each in enumerate(text.split(" ")) if place not in without)
        return text

    files = data.get("prompt_files", {})
    files |= {key: text_of(ids).split(" ") for key, ids in files.items() if isinstance(ids, dict)}
    for part in (*data.get("sweeps", {}).values(), *_rows(data)):
        part |= {name: text_of(part[name]) for name in ("listed_units", "prompts", "bits") if name in part}
    return data


def _without_repeats(pairs: list[tuple[str, Any]]) -> Json:
    if len(mapping := dict(pairs)) < len(pairs):
        raise ValueError("a key is repeated")
    return mapping


def _is_of_format_1(lock: Lock) -> bool:
    """By what it holds too, since any lock can say so."""
    sweeps = lock.sweeps.values()
    metrics = [metric for sweep in sweeps for metric in sweep.metrics.values()]
    later = [
        lock.prompt_units,
        *(sweep.listed_units or sweep.origin.model_fields_set - FIRST_ORIGIN for sweep in sweeps),
        *(metric.model_fields_set - {"fingerprint", "cells"} for metric in metrics),
        *(fact.model_fields_set - {"fingerprint", "folders", "value"} for fact in lock.facts.values()),
    ]
    return lock.format == 1 and not any(later) and not any(cell.dropped for each in metrics for cell in each.cells)


def _migrated(lock: Lock) -> Lock:
    """Gives a checksum to each part that had none in the lock's format, and to no other."""
    if lock.format >= 4 or lock.prompt_checksums or any(sweep.checksum for sweep in lock.sweeps.values()):
        return lock
    if is_first := _is_of_format_1(lock):
        lock.facts = {key: fact.sealed({}) for key, fact in lock.facts.items()}
    for sweep in lock.sweeps.values():
        for metric in sweep.metrics.values() if is_first else ():
            metric.format = 1
            metric.checksum = sweep.checksum_of(metric)
        if not (sweep.metrics and all(map(sweep.is_edited, sweep.metrics))):  # each one's checksum covers its sweep
            sweep.checksum = sweep.checksum_of()
    for pin, ids in lock.prompt_files.items():
        if is_first or lock.prompt_units.get(pin, {}).keys() == set(ids):
            lock.prompt_checksums[pin] = lock.checksum_of_prompts(pin)
    return lock


def read_lock(path: Path) -> Lock:
    text = read_text(path, limits.DATA_FILE_BYTES)
    try:
        data = json.loads(text, object_pairs_hook=_without_repeats)
        if isinstance(data, dict) and isinstance(data.get("format"), int) and not 1 <= data["format"] <= FORMAT:
            raise ClaimError(f"{shown(path)} has format {data['format']}; upgrade octopus-check to read it")
        return _migrated(Lock.model_validate(_spelt_out(data) if isinstance(data, dict) and "shared" in data else data))
    except ValidationError as error:
        first = error.errors()[0]
        cause = f"is damaged at {'.'.join(map(str, first['loc']))}: {first['msg']}"
    except (ValueError, RecursionError, LookupError, TypeError, AttributeError) as error:
        conflict = any(line.startswith(("<<<<<<<", ">>>>>>>")) for line in text.split("\n"))
        cause = "has an unresolved merge conflict" if conflict else f"is truncated or damaged ({error})"
    raise ClaimError(
        f"{shown(path)} {cause}. Restore it from version control, or delete it and run: {mending_command(path.parent)}"
    )


def _block(brackets: str, lines: Iterable[str], depth: int) -> str:
    inside = ",".join(f"\n{' ' * (depth + 1)}{line}" for line in lines)
    return f"{brackets[0]}{inside}\n{' ' * depth}{brackets[1]}" if inside else brackets


def _layout(value: Any, depth: int = 0, key: str = "") -> str:
    if key in ("cells", "rows") and isinstance(value, list):
        return _block("[]", map(json.dumps, value), depth)
    if not isinstance(value, dict) or (key in ONE_LINE_FIELDS and depth == 3):
        return json.dumps(value, ensure_ascii=False)
    entries = sorted(value.items()) if depth == 1 else value.items()
    return _block("{}", (f"{json.dumps(name)}: {_layout(item, depth + 1, name)}" for name, item in entries), depth)


def write_lock(path: Path, lock: Lock) -> None:
    write_text(path, _layout(_with_shared_texts(lock.model_dump(mode="json", exclude_defaults=True))) + "\n")
