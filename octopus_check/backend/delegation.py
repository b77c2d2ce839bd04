"""A back end that hands every use of a model's weights to a cluster, and answers the rest itself."""

import collections.abc
import inspect
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, get_args, get_origin, get_type_hints

from octopus_check.core.data.models import ModelSource

if TYPE_CHECKING:
    from octopus_check.backend.cluster import DaskCluster

# Methods that take a model and read only its config or its tokenizer.
WITHOUT_WEIGHTS = frozenset({"facts", "tokenizer"})


class Delegating:
    """Stands in for `local`, or for a part of it such as `features`. It goes by signatures, so it lists no methods."""

    def __init__(self, local: object, cluster: Callable[[], "DaskCluster"], prefix: str = "") -> None:
        self._local, self._cluster, self._prefix = local, cluster, prefix

    def __getattr__(self, name: str) -> Any:
        member = getattr(self._local, name)
        if not callable(member):
            return Delegating(member, self._cluster, f"{self._prefix}{name}.")
        return member if name in WITHOUT_WEIGHTS else partial(self._call, name, member)

    def _call(self, name: str, method: Callable[..., Any], *positional: Any, **named: Any) -> Any:
        arguments = inspect.signature(method).bind(*positional, **named).arguments
        if not any(isinstance(value, ModelSource) for value in arguments.values()):
            return method(**arguments)
        if name == "generate":
            return self._cluster().generate(*arguments.values())
        if items := _indexed_parameter(method):
            return self._cluster().map(self._prefix + name, arguments, items)
        return self._cluster().call(self._prefix + name, arguments)


def _indexed_parameter(method: Callable[..., Any]) -> str | None:
    """If `method` yields (index, value), the sequence whose items it numbers. Workers can then share those out."""
    hints = get_type_hints(method)
    result = hints.pop("return")
    if get_origin(result) is not collections.abc.Iterator or get_args(get_args(result)[0])[:1] != (int,):
        return None
    return next(name for name, hint in hints.items() if get_origin(hint) is collections.abc.Sequence)
