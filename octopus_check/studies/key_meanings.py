"""What each key means, from the docstring under it. pydantic would read them all at every start."""

import ast
import inspect
import itertools
import textwrap
from functools import cache

from pydantic import BaseModel


def key_meanings(kind: type[BaseModel]) -> dict[str, str]:
    """By each key's name in a file. A subclass that declares a key again gives it its own meaning, or none."""
    docstrings: dict[str, str | None] = {}
    for parent in reversed(kind.__mro__[: kind.__mro__.index(BaseModel)]):
        docstrings |= _docstrings(parent)
    found = {
        field.alias or name: field.description or docstrings.get(name) for name, field in kind.model_fields.items()
    }
    return {key: meaning for key, meaning in found.items() if meaning}


@cache
def _docstrings(kind: type) -> dict[str, str | None]:
    try:
        [definition] = ast.parse(textwrap.dedent(inspect.getsource(kind))).body
    except (OSError, TypeError):  # it was typed at a prompt, or made by a call
        return {}
    assert isinstance(definition, ast.ClassDef)
    found: dict[str, str | None] = {}
    for line, after in itertools.zip_longest(definition.body, definition.body[1:]):
        if isinstance(line, ast.AnnAssign) and isinstance(line.target, ast.Name):
            found[line.target.id] = ast.get_docstring(ast.Module([after], [])) if after else None
    return found
