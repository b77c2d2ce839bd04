"""The key `corpus`."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from octopus_check.core import limits
from octopus_check.core.parsing.closed import Closed, Invalid
from octopus_check.core.parsing.references import AnyFile
from octopus_check.core.parsing.values import WHOLE, Several, Text, whole


class CorpusSpec(Closed):
    """The texts on which features are measured. A bare value is its `file`."""

    shorthand = "file"

    file: Several[AnyFile] | None = None
    """Text with one document a line, JSON Lines, Parquet, CSV or JSON. A file may be packed with gzip."""
    dataset: Annotated[str, Field(pattern=r"^(\w[\w.-]*/)?\w[\w.-]*$")] | None = None
    """A data set on the hub, in place of `file`."""
    files: Text | None = None
    """A pattern for the data set's files, such as `data/train-*`. By default, its Parquet and JSON Lines files for
    training."""
    revision: str | None = None
    """The data set's commit, tag or branch."""
    column: Text = "text"
    """The column that holds the text."""
    format: Literal["text", "jsonl", "parquet", "csv", "json"] | None = None
    """The files' format, where their names do not tell it."""
    tokens: Annotated[int, Field(ge=1, le=limits.CORPUS_TOKENS), BeforeValidator(whole), WHOLE] = 1_000_000
    """The most tokens to read, from the start."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if len(self.given("file", "dataset")) != 1:
            raise Invalid("give either `file`, or a `dataset` on the hub")
        if self.file and (keys := self.given("files", "revision")):
            raise Invalid("this is for a `dataset` on the hub", keys[0])
        return self

    @property
    def name(self) -> str:
        return self.dataset or ", ".join(file.name for file in self.file or ())
