"""The keys of `vector` that say where in its file a vector is."""

from typing import Literal, Self

from pydantic import model_validator

from octopus_check.parsing.closed import Closed, Invalid
from octopus_check.parsing.values import Index

VectorRows = Literal["resid_post", "resid_pre", "hidden_states"]


class VectorFileKeys(Closed):
    key: str | None = None
    """The tensor's name, where the file has several. Nested names are joined by `/`."""
    rows: VectorRows | None = None
    """For a stack with a row for each layer: row N is block N's output (`resid_post`) or its input (`resid_pre`), or
    the rows are transformers' `hidden_states`. Each steered layer takes its own row."""
    row: Index | None = None
    """For a stack: the one 0-based row to use, at every steered layer."""

    @model_validator(mode="after")
    def _one_choice_of_rows(self) -> Self:
        if self.rows and self.row is not None:
            raise Invalid("give `rows`, for a row at each layer, or `row`, for one row at all layers", "row")
        return self
