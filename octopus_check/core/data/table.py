"""Tables as plain data, which a terminal, a notebook and a page all show."""

from pydantic import BaseModel


class Piece(BaseModel):
    """Part of a text. With a value, it is a token on which a feature is active."""

    text: str
    value: float = 0
    strength: float = 0  # from 0 to 1


class Table(BaseModel):
    title: str
    rows: list[list[str]]  # the first is the header
    note: str = ""
    marked: list[list[Piece]] = []  # what a page shows in place of the last cell of each row after the header
    shades: list[list[float]] = []  # of a map: from -1 to 1, for each cell after the header and the first column
    links: list[str] = []  # the cells that are web addresses
    leads_to: dict[str, str] = {}  # for a cell of the column `feature`, the title of the table with more on it
    is_folded: bool = False  # whether a page shows only its title at first
