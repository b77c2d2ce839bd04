"""Values as a notebook has them, turned into the plain ones that a YAML file would give."""

import functools
import inspect
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ParamSpec, TypeVar, get_origin

import numpy as np

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")


def plain(value: Any) -> Any:
    if isinstance(value, np.floating):
        return float(str(value))  # a float32's 0.4 is 0.4, and not 0.4000000059604645
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return {plain(key): plain(item) for key, item in value.items()}
    if hasattr(value, "__array__"):  # NumPy's arrays, pandas' columns and torch's tensors
        array = np.asarray(value)
        return [plain(item) for item in array] if array.ndim else plain(array[()])
    if isinstance(value, Iterable) and not isinstance(value, str | bytes):
        return [plain(item) for item in value]
    return value


def listed(value: Any) -> list[Any]:
    """One value, or several."""
    value = plain(value)
    return value if isinstance(value, list) else [value]


def takes_python_values(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    """Make a function's arguments plain, and let one value stand where it takes a `Sequence`."""
    signature = inspect.signature(function)

    @functools.wraps(function)
    def wrapped(*positional: Arguments.args, **named: Arguments.kwargs) -> Returned:
        given = signature.bind(*positional, **named)
        for name, value in given.arguments.items():
            is_list = get_origin(signature.parameters[name].annotation) is Sequence and value is not None
            given.arguments[name] = listed(value) if is_list else plain(value)
        return function(*given.args, **given.kwargs)

    return wrapped
