"""Claims about sparse-autoencoder features, written in YAML and checked by pytest."""

import typing
from importlib import import_module

if typing.TYPE_CHECKING:
    from octopus_check.checks.base import Check, MetricCheck, OneSelection, each_dose
    from octopus_check.checks.comparisons import Comparison
    from octopus_check.checks.protocols import Evidence, Plot, Scope
    from octopus_check.checks.selections import Selection
    from octopus_check.core.data.requests import Edit
    from octopus_check.core.data.samples import Sample
    from octopus_check.core.data.table import Table
    from octopus_check.core.errors import ClaimError
    from octopus_check.core.options import Options
    from octopus_check.core.parsing.closed import Invalid
    from octopus_check.core.parsing.values import Amount, Count, Number, Several, Share, Text
    from octopus_check.explore.attribute import attribute
    from octopus_check.explore.challenge import challenge
    from octopus_check.explore.discover import discover
    from octopus_check.explore.inspection import inspect
    from octopus_check.explore.matrix import matrix
    from octopus_check.explore.relabel import relabel
    from octopus_check.explore.screen import screen
    from octopus_check.metrics.base import Meter, Metric
    from octopus_check.modes.base import Mode
    from octopus_check.run.json_report import Report
    from octopus_check.run.results import Result
    from octopus_check.run.sweep_rows import SweepResult
    from octopus_check.session import Session
    from octopus_check.stats.effects import Effect
    from octopus_check.stats.estimates import Gap, Level
    from octopus_check.stats.statements import All, Any, Beyond, Fact, Statement

# fmt: off
__all__ = [
    "All", "Amount", "Any", "Beyond", "Check", "ClaimError", "Comparison", "Count", "Edit", "Effect", "Evidence",
    "Fact", "Gap", "Invalid", "Level", "Meter", "Metric", "MetricCheck", "Mode", "Number", "OneSelection", "Options",
    "Plot", "Report", "Result", "Sample", "Scope", "Selection", "Session", "Several", "Share", "Statement",
    "SweepResult", "Table", "Text", "attribute", "challenge", "discover", "each_dose", "inspect", "matrix", "relabel",
    "screen",
]
# fmt: on
_NAMES_BY_MODULE = {
    "checks.base": ("Check", "MetricCheck", "OneSelection", "each_dose"),
    "checks.protocols": ("Evidence", "Plot", "Scope"),
    "checks.selections": ("Selection",),
    "checks.comparisons": ("Comparison",),
    "core.errors": ("ClaimError",),
    "core.options": ("Options",),
    "core.data.requests": ("Edit",),
    "modes.base": ("Mode",),
    "stats.effects": ("Effect",),
    "core.data.samples": ("Sample",),
    "core.data.table": ("Table",),
    "explore.attribute": ("attribute",),
    "explore.challenge": ("challenge",),
    "explore.discover": ("discover",),
    "explore.inspection": ("inspect",),
    "explore.matrix": ("matrix",),
    "explore.relabel": ("relabel",),
    "explore.screen": ("screen",),
    "metrics.base": ("Meter", "Metric"),
    "core.parsing.closed": ("Invalid",),
    "core.parsing.values": ("Amount", "Count", "Number", "Several", "Share", "Text"),
    "run.json_report": ("Report",),
    "run.results": ("Result",),
    "session": ("Session",),
    "run.sweep_rows": ("SweepResult",),
    "stats.estimates": ("Gap", "Level"),
    "stats.statements": ("All", "Any", "Beyond", "Fact", "Statement"),
}


def __getattr__(name: str) -> object:
    # Every pytest run on the machine imports this package, so its parts load on first use.
    for module, names in _NAMES_BY_MODULE.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
