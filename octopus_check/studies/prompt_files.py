"""Prompts in a file: a line of text for each, or a row of a CSV or JSON file with its answer, foils and fields."""

import ast
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from octopus_check.common.errors import ClaimError
from octopus_check.common.files import shown
from octopus_check.datatypes.samples import Prompt
from octopus_check.parsing.closed import Invalid, describe
from octopus_check.parsing.json_rows import NoRows
from octopus_check.parsing.records import column_name, open_handwritten, parse_json
from octopus_check.studies.prompt_keys import TEXT_KEYS, as_prompt, first_repeat

FOIL_COLUMN = re.compile(r"foils?_?\d*")


def read_prompts(path: Path, name: str | None = None) -> tuple[Prompt, ...]:
    """`name` tells the format, where the path is only that of a download."""
    try:
        with open_handwritten(path, name) as records:
            if records.header:
                _verify_header(records.header, records.header_place)
            placed = [(where, _as_keys(where, record)) for where, record in records.placed()]
    except NoRows as error:
        raise ClaimError(f"{name or shown(path)}: a JSON file of prompts is a list") from error
    prompts = tuple(_prompt(where, written) for where, written in placed)
    if not prompts:
        raise ClaimError(f"{name or shown(path)}: holds no prompts")
    if (repeat := first_repeat(prompts)) is not None:
        raise ClaimError(f"{placed[repeat][0]}: this prompt is listed twice, and would count as two")
    return prompts


def _prompt(where: str, written: Any) -> Prompt:
    try:
        return as_prompt(written)
    except ValidationError as error:
        keys, problem = describe(error.errors()[0])
    except ValueError as error:
        keys, problem = getattr(error, "keys", ()), str(error)
    # The hints on YAML's syntax do not apply to these files.
    raise ClaimError(": ".join([where, *map(str, keys[:1]), problem.partition(". (YAML")[0]]))


def _verify_header(header: Sequence[str], where: str) -> None:
    columns = list(map(column_name, header))
    if not {*TEXT_KEYS, "messages"} & set(columns):
        raise ClaimError(
            f"{where}: the first row must be a header with a column `user`, `prompt` or `text`, and it has "
            f"{', '.join(columns)[:80]!r}. A file with one prompt on each line and no header ends in .txt"
        )
    if "answer" in columns and any(each.startswith(" ") and each.strip() for each in header):
        raise ClaimError(
            f"{where}: the header has spaces after its separators, so an answer's leading space could be either its "
            "own or the file's layout. Remove those spaces, in the rows too"
        )


def _as_keys(where: str, row: Any) -> Any:
    """With its columns as the keys of an inline prompt."""
    if not isinstance(row, dict):
        return row
    values = {column_name(column): value for column, value in row.items()}
    text_key = next((key for key in TEXT_KEYS if key in values), None)
    keys = {key: values.pop(key) for key in (text_key, "answer") if key in values}
    keys |= {key: value for key in ("system", "messages") if (value := values.pop(key, None))}
    if "messages" in keys:
        keys["messages"] = _list_in(keys["messages"]) or keys["messages"]
    try:
        foils = list(_foils({column: values.pop(column) for column in list(values) if FOIL_COLUMN.fullmatch(column)}))
    except Invalid as error:
        raise ClaimError(f"{where}: {error}") from error
    return keys | ({"foils": foils} if foils else {}) | {"fields": values}


def _foils(columns: Mapping[str, Any]) -> Iterator[Any]:
    for column, value in columns.items():
        if value is None or value == "":  # prompts may have different numbers of foils
            continue
        if column != "foils":
            yield value
        elif (listed := _list_in(value)) is not None:
            yield from listed
        elif isinstance(value, str) and re.search(r"[,;]\s|^\s*\[|\s\|", value):
            raise Invalid(
                f"foils: {value!r} could be one foil or several. Write a JSON list, put `|` between them with no "
                "space before it, or give each a column: foil_1, foil_2"
            )
        else:
            yield from value.split("|") if isinstance(value, str) else [value]


def _list_in(value: Any) -> list[Any] | None:
    """A list, or the text of one as JSON or pandas writes it."""
    if isinstance(value, str) and value.lstrip().startswith("["):
        with suppress(ClaimError):
            return list(parse_json(value, ""))
        with suppress(ValueError, SyntaxError, RecursionError):
            value = ast.literal_eval(value.strip())
    return value if isinstance(value, list) else None
