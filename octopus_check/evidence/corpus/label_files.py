"""Labels of many features, from a table or from Neuronpedia's export."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from octopus_check.core.data.models import SaeFacts
from octopus_check.core.data.samples import tidied
from octopus_check.core.errors import ClaimError
from octopus_check.core.parsing.records import FORMATS, column_name, format_of, open_records
from octopus_check.core.parsing.references import File, LocalFile
from octopus_check.core.parsing.values import feature
from octopus_check.evidence.inputs import Inputs

FEATURE_COLUMNS = ("feature", "feature_id", "feature_index", "latent")
LABEL_COLUMNS = ("label", "explanation", "description")
SOURCE_LAYER = re.compile(r"[0-9]+(?=-|$)")


class Labels(NamedTuple):
    by_feature: dict[int, list[str]]
    assumed: str | None  # the source on Neuronpedia, if only the claim says that it is this SAE


def listed_files(files: Sequence[File]) -> list[File]:
    found: list[File] = []
    for file in files:
        if isinstance(file, LocalFile) and file.path.is_dir():
            names = sorted(path.name for path in file.path.iterdir() if format_of(path.name) and path.name[0] != ".")
            found += [LocalFile(f"{file.name}/{name}", file.path / name) for name in names]
        else:
            found.append(file)
    return found


def read_labels(files: Sequence[File], inputs: Inputs, sae: SaeFacts, stated: str | None) -> Labels:
    by_feature: dict[int, list[str]] = {}
    sources: dict[tuple[str, str], str] = {}  # each model and layer that the rows name, with its first row
    for file in listed_files(files):
        if (file_format := format_of(file.name)) is None:
            raise ClaimError(f"{file.name}: the name of a file of labels ends in one of {', '.join(FORMATS)}")
        with open_records(inputs.unpacked(file).rewound(), file.name, file_format) as records:
            for where, record in records.placed():
                if not isinstance(record, dict):
                    raise ClaimError(f"{where}: expected a row with a `feature` and a `label`")
                row = _named_as_ours({column_name(key): value for key, value in record.items()})
                by_feature.setdefault(_feature(row, where, sae), []).append(_label(row, where))
                model, layer = ("" if row.get(key) is None else str(row[key]).strip() for key in ("modelid", "layer"))
                sources.setdefault((model, layer), where)
    if not by_feature:
        raise ClaimError(f"{', '.join(file.name for file in files)}: there are no labels")
    for (model, layer), where in sources.items():
        _require_own_source(model, layer, where, sae, stated)
    if len(sources) > 1:
        raise ClaimError(f"{list(sources.values())[1]}: its model or layer differs from that of the rows before it")
    return Labels(by_feature, None if sae.neuronpedia_id else stated)


def _named_as_ours(row: dict[str, Any]) -> dict[str, Any]:
    """Only beside Neuronpedia's id of a model is `index` the feature. Elsewhere it is a data frame's row number."""
    if "modelid" not in row and "model_id" not in row:
        return row
    names = {"model_id": "modelid", "source": "layer"} | ({} if row.keys() & FEATURE_COLUMNS else {"index": "feature"})
    return {ours: row[theirs] for theirs, ours in names.items() if theirs in row} | row


def _value(row: dict[str, Any], columns: tuple[str, ...], where: str) -> Any:
    if not (found := [each for each in columns if each in row]):
        raise ClaimError(f"{where}: there is no column {' or '.join(map(repr, columns))}; it has {', '.join(row)}")
    if len(found) > 1:
        raise ClaimError(f"{where}: the columns {' and '.join(map(repr, found))} could each be meant; rename one")
    return row[found[0]]


def _feature(row: dict[str, Any], where: str, sae: SaeFacts) -> int:
    try:
        found = feature(_value(row, FEATURE_COLUMNS, where))
    except ValueError as error:
        raise ClaimError(f"{where}: the feature {error}") from error
    if not 0 <= found < sae.features:
        raise ClaimError(f"{where}: the SAE has features 0 to {sae.features - 1}, so a label of {found} is for another")
    return found


def _label(row: dict[str, Any], where: str) -> str:
    label = _value(row, LABEL_COLUMNS, where)
    return "" if label is None else " ".join(tidied(str(label)).split())


def _require_own_source(model: str, layer: str, where: str, sae: SaeFacts, stated: str | None) -> None:
    """Features of every SAE have the same numbers, so only the rows can tell that they are of another."""
    own = sae.neuronpedia_id or stated
    if stated and own != stated:
        raise ClaimError(f"the claim says that its SAE is {stated} on Neuronpedia, but the SAE's files say {own}")
    if model and own is None:
        raise ClaimError(
            f"{where}: these labels are for {model}/{layer} on Neuronpedia, and the SAE's files do not say that it is "
            f"that one. If it is, give `neuronpedia: {model}/{layer}` under `labels`"
        )
    if model and own != f"{model}/{layer}":
        raise ClaimError(f"{where}: these labels are for {model}/{layer}, but the claim's SAE is {own} on Neuronpedia")
    number, hook = SOURCE_LAYER.match(layer), sae.hook
    # The stream between two blocks is named after either.
    if number and not sae.neuronpedia_id and int(number[0]) not in (hook.layer, hook.layer + (not hook.inside_block)):
        raise ClaimError(f"{where}: these labels are for layer {layer}, but the claim's SAE is {hook}")
