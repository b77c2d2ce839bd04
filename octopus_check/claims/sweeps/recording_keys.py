"""The keys that say where a sweep's recording is, and how its rows are laid out."""

import re
from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, WithJsonSchema, model_validator

from octopus_check.core.parsing.closed import Closed, Invalid
from octopus_check.core.parsing.records import column_name
from octopus_check.core.parsing.references import AnyFile, File, PublishedFile
from octopus_check.core.parsing.values import Positive, Several, Text

RECORDED_SET = "recording"  # the one prompt set of a sweep that names none
SHAPE_KEYS = {"intervention", "id", "best", "repeats", "missing", "ignore"}
RECORDING_KEYS = ("columns", "direction_norm", "unit_name", "allow_biased", *sorted(SHAPE_KEYS))
# An `intervention` is known only to its recording, so these keys would describe something else.
STEERING_KEYS = (
    "features",
    "vector",
    "also",
    "mode",
    "match",
    "direction_norm",
    "each_feature",
    "components",
    "each_component",
)


def _as_text(value: Any) -> Any:
    """A Python caller gives 16 or True, where YAML gives their text."""
    return str(value) if isinstance(value, int | float) else value


ColumnValue = Annotated[str, BeforeValidator(_as_text), WithJsonSchema({"type": ["string", "number", "boolean"]})]


class RecordedFile(Closed):
    """One file of a recording, and which of its rows count. A bare value is its `file`."""

    shorthand = "file"
    file: AnyFile
    """A JSON, JSON Lines, CSV or Parquet file. It may be gzipped."""
    rows: ColumnValue | None = None
    """The path to the list of rows in JSON, such as `results/samples`. The step `*` takes every item."""
    set: dict[str, ColumnValue] = Field(default_factory=dict)
    """`{COLUMN: VALUE}` for columns that the file lacks, such as `coefficient`."""
    where: dict[str, Several[ColumnValue]] = Field(default_factory=dict)
    """`{COLUMN: VALUE}` or `{COLUMN: [VALUES]}`: only the rows that match in every column are kept."""
    columns: dict[str, str] = Field(default_factory=dict)
    """`{OUR NAME: THEIR NAME}` for this file, over the sweep's `columns`."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        if not isinstance(value, dict) or "file" in value or "url" not in value:
            return super().expand(value)
        address = {key: value[key] for key in value if key in PublishedFile.model_fields}
        return {"file": PublishedFile.model_validate(address)} | {
            key: value[key] for key in value if key not in address
        }

    def __hash__(self) -> int:
        return hash((self.file, self.rows))

    @property
    def shape(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude={"file"}, exclude_defaults=True)


class Best(Closed):
    """The column by which each unit's best row is chosen. A bare value is `highest`."""

    shorthand = "highest"
    highest: Text | None = None
    """A column in which more is better."""
    lowest: Text | None = None
    """A column in which less is better."""

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if len(self.model_fields_set) != 1:
            raise Invalid("give a column, or {lowest: COLUMN}")
        return self

    @property
    def column(self) -> str:
        return self.highest or self.lowest or ""


class RecordingKeys(Closed):
    recorded: Several[RecordedFile] | None = None
    """JSON, JSON Lines, CSV or Parquet files to take the samples from. Without `prompts`, all of theirs are taken."""
    columns: dict[str, str] = Field(default_factory=dict)
    """`{OUR NAME: THEIR NAME}` for a recording's columns."""
    direction_norm: Positive | None = None
    """For a recording: the length of the summed direction, which otherwise only the SAE can tell."""
    intervention: Text | None = None
    """For a recording: what was done at the coefficients other than 0, in words, in place of `features`."""
    id: Several[str] | None = None
    """For a recording: the columns that name a unit, where units are not prompts."""
    unit_name: Annotated[Text, Field(max_length=40)] | None = None
    """What reports call one such unit. By default, the last column of `id`."""
    best: Best | None = None
    """For a recording: keep each unit's row with the highest value in this column. A tie goes to the first."""
    allow_biased: Text | None = None
    """Why checks may judge the very column by which `best` or `where` keeps rows. Reports print the reason."""
    repeats: Literal["pool", "first"] | None = None
    """For a recording with several rows for a unit: `pool` them as its samples, or keep the `first`."""
    missing: Literal["error", "drop"] = "error"
    """For a recording: `drop` leaves a blank out of the metrics that read it. Reports count what was dropped."""
    ignore: dict[str, Text] = Field(default_factory=dict)
    """`{COLUMN: REASON}` for a recording's columns that only look like doses, completions or settings. With `id`,
    `prompt` says why units may share prompts."""

    @property
    def files(self) -> list[File]:
        return [part.file for part in self.recorded or ()]

    @property
    def id_columns(self) -> list[str]:
        return [column_name(column) for column in self.id or ()]

    @property
    def ignored_columns(self) -> set[str]:
        return set(map(column_name, self.ignore))

    @property
    def unit(self) -> str:
        """What one unit is called, in the singular."""
        if not self.id:
            return "prompt"
        return self.unit_name or re.sub(r"_?\b(?:id|idx|index|name)$", "", _words(self.id[-1])).strip() or "unit"

    def shape(self, content: Callable[[File], str]) -> dict[str, Any]:
        """For the fingerprint: how the files are read. It is empty where none of these keys is used."""
        shape = self.model_dump(mode="json", include=SHAPE_KEYS, exclude_defaults=True)
        parts = self.recorded or ()
        if not shape and not any(part.shape for part in parts):
            return {}
        # It matters which file has which `set`, and which comes first for a tie.
        return shape | {"recorded": [(content(part.file), part.shape) for part in parts]}

    @model_validator(mode="after")
    def _keys_fit_together(self) -> Self:
        if not self.recorded and (keys := self.given(*RECORDING_KEYS)):
            raise Invalid("this is for a sweep with `recorded`", keys[0])
        if self.intervention and (keys := self.given(*STEERING_KEYS)):
            raise Invalid(f"`intervention` takes the place of `{keys[0]}`", keys[0])
        if self.intervention and not any(getattr(self, "coefficients", None) or ()):
            raise Invalid("give `coefficients`, such as [0, 1], where 0 is the baseline", "intervention")
        if not self.recorded and not self.given("prompts"):
            raise Invalid("this key is required", "prompts")
        if self.id and self.given("prompts"):
            raise Invalid("`id` takes the place of `prompts`; a file's `where` keeps some of its rows", "prompts")
        if self.unit_name and not self.id:
            raise Invalid("this names the units of `id`", "unit_name")
        if self.allow_biased and not (self.best or any(part.where for part in self.recorded or ())):
            raise Invalid("this is for a sweep with `best` or `where`", "allow_biased")
        if len(keys := self.given("best", "repeats", "samples")) > 1:
            raise Invalid(f"`{keys[0]}` already says what becomes of a unit's rows", keys[1])
        if own := sorted(self.ignored_columns & {"coefficient", "completion", *([] if self.id else ["prompt"])}):
            raise Invalid(f"the column {own[0]!r} is always read; `columns` can give that name to another", "ignore")
        return self


def _words(column: str) -> str:
    return column_name(column).replace("_", " ")
