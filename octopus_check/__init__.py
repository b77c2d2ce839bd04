"""Claims about sparse-autoencoder features, written in YAML and checked by pytest."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from octopus_check.common.errors import ClaimError
    from octopus_check.common.options import Options
    from octopus_check.discovery.discover import discover
    from octopus_check.discovery.matrix import matrix
    from octopus_check.discovery.relabel import relabel
    from octopus_check.discovery.screen import screen
    from octopus_check.run.session import Session

__all__ = ["ClaimError", "Options", "Session", "discover", "matrix", "relabel", "screen"]
_HOMES = {"ClaimError": "common.errors", "Options": "common.options", "Session": "run.session"}


def __getattr__(name: str) -> Any:
    # Every pytest run on the machine imports this package, so its parts load on first use.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES.get(name, 'discovery.' + name)}"), name)
