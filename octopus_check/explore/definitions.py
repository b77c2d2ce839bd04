"""What stands behind a metric's name, in a line."""

from octopus_check.core.parsing.closed import Closed
from octopus_check.metrics.base import Metric, MetricRegistry
from octopus_check.metrics.text.lemmas import Lemmas
from octopus_check.metrics.text.program import Function


def definition(registry: MetricRegistry, name: str) -> str:
    """With the definition of each metric that it names."""
    named = dict.fromkeys(each for part in registry.parts(name) for each in part.members() if isinstance(each, str))
    return "; ".join([_own(registry[name]), *(f"`{each}` is {_own(registry[each])}" for each in named)])


def _own(metric: Metric) -> str:
    if isinstance(metric, Lemmas) and metric.model_fields_set == {"lemmas"}:
        return f"whether a sample has any of the nouns {', '.join(metric.lemmas)}"
    summary = (type(metric).__doc__ or "").partition("\n")[0].rstrip(".")
    if metric.model_fields_set == {"builtin"} and summary:
        return f'the built-in {metric.built_in}, "{summary}"'
    return _written(metric)


def _written(value: object) -> str:
    """Much as a study writes it."""
    if isinstance(value, Closed):
        given = {each.alias or key: key for key, each in type(value).model_fields.items() if value.given(key)}
        return "{" + ", ".join(f"{alias}: {_written(getattr(value, key))}" for alias, key in given.items()) + "}"
    if isinstance(value, tuple | list):
        return f"[{', '.join(map(_written, value))}]"
    if isinstance(value, Function):
        return f"{value.path.name}:{value.name}"
    if isinstance(value, bool):
        return str(value).lower()
    return str(getattr(value, "name", value))  # a file or a model as it was written, and not its path here
