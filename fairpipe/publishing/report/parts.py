"""What pages are made of. Text is escaped when it is drawn, unless it is Markup."""

from collections.abc import Sequence
from dataclasses import dataclass

from markupsafe import Markup


@dataclass(frozen=True)
class Cell:
    text: str
    style: str = ""
    link: str = ""

    @property
    def classes(self) -> str:
        """A word that long may break anywhere, or it would push its table off the page."""
        is_unbroken = self.style == "" and any(len(word) > 18 for word in self.text.split())
        return "unbroken" if is_unbroken else self.style


@dataclass(frozen=True)
class Table:
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    omitted: int = 0
    """Rows that the page has no room for."""
    is_matrix: bool = False
    """It keeps its shape on a phone, where other wide tables become lists."""

    @property
    def is_wide(self) -> bool:
        figures = (cell.text for row in self.rows for cell in row if cell.style == "number")
        return len(self.columns) > 4 or (
            len(self.columns) > 2 and any("(" in each for each in figures)
        )

    def is_numeric(self, column: int) -> bool:
        return any("number" in row[column].style for row in self.rows)


@dataclass(frozen=True)
class Panel:
    title: str
    note: str = ""
    chart: Markup | None = None
    table: Table | None = None
    """Beside a chart it holds the chart's figures, folded."""
    is_folded: bool = False
    is_printed: bool = True


@dataclass(frozen=True)
class Section:
    anchor: str
    title: str
    lead: str
    panels: Sequence[Panel]


def number(text: str) -> Cell:
    return Cell(text, "number")
