"""Working out how a column of text is to be read, from a sample or from all of it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import polars as pl

from fairpipe.base.errors import InputError
from fairpipe.data.sources.readings import (
    MARKERS,
    Number,
    Reading,
    Truth,
    clean,
    code_readings,
    number_readings,
)
from fairpipe.data.sources.spec import SourceSpec, Wanted, fold
from fairpipe.data.sources.table import Table
from fairpipe.data.sources.times import time_readings, years_ahead
from fairpipe.data.sources.totals import starts_with_total

_WITNESSES_AT_ONCE = 20


@dataclass
class Evidence:
    """Cells of one column that settle its reading, from tables that write values alike."""

    name: str
    spec: SourceSpec
    wanted: Wanted
    separator: str | None
    columns: list[tuple[Table, int]] = field(default_factory=list)
    cells: dict[str, None] = field(default_factory=dict)

    @property
    def must_parse(self) -> bool:
        return self.name in self.wanted.numbers or self.name in self.wanted.times

    def take_samples(self) -> None:
        samples = [table.sample(index).cast(pl.String) for table, index in self.columns]
        self.cells = dict.fromkeys(self._cleaned(pl.concat(samples, how="vertical"))["cell"])

    def readings(self, more: Sequence[str] = ()) -> list[Reading]:
        """Those that fit the cells so far; several where the cells are ambiguous."""
        cells = [*self.cells, *more]
        if self.name in self.wanted.times:
            found = time_readings(cells, self.spec.date_format)
            # The declared format may be that of the audit's `time` alone.
            return found or (time_readings(cells, None) if self.name in self.wanted.dates else [])
        if not self.must_parse and fold(self.name) in map(fold, self.spec.text):
            return []
        values = [cell for cell in cells if cell not in MARKERS]
        if values and all(value.lower() in ("true", "false") for value in values):
            return [Truth(markers=len(values) < len(cells))]
        if self.wanted.is_code(self.name) and not self.must_parse:
            return code_readings(cells)
        stored = any(table.stores_numbers for table, _ in self.columns)
        return number_readings(
            cells, zeros=self.must_parse, decimal=self.spec.decimal, stored=stored
        )

    @property
    def is_blank(self) -> bool:
        return all(cell in MARKERS for cell in self.cells)

    def confirm_guess(self) -> None:
        """The sample is of the oldest rows. If the spelling has changed since, a window whose
        cells fit either one, as 03/04/1990 does, would be misread."""
        is_date, found = self.name in self.wanted.dates, self.readings()
        is_declared = self.spec.decimal is not None and not is_date
        # A `time` that is text is read in every row.
        is_clock = self.name in self.wanted.times and not is_date
        is_guess = len(found) > 1 or any(each.note for each in found)
        if is_guess and self.must_parse and not (is_declared or is_clock):
            for table, index in self.columns:
                may_skip_rows = table.remote is not None or len(table.row_groups(None)) > 1
                for batch in table.cells(index) if may_skip_rows else ():
                    self.study(table, batch, None)

    def study(self, table: Table, batch: pl.Series, first_row: int | None) -> None:
        """Keep cells that rule a reading out, until the readings left fit the whole batch."""
        cell, readings = pl.col("cell"), self.readings()
        if not readings:
            return
        rows = self._cleaned(batch)
        self.cells |= dict.fromkeys(rows.filter(cell.is_in(MARKERS))["cell"])
        if self.is_blank and not self.must_parse:
            self.cells |= dict.fromkeys(rows.filter(~cell.is_in(MARKERS))["cell"].head(1))
            readings = self.readings()
        while readings:
            misfits = rows.filter(pl.any_horizontal(each.misfit(cell) for each in readings))
            if misfits.is_empty():
                return
            for row, value in misfits.head(_WITNESSES_AT_ONCE).iter_rows():
                readings = [] if value in self.cells else self.readings([value])
                if not readings and self.must_parse:
                    place = None if first_row is None else first_row + row
                    raise InputError(self._refusal(table, place, value))
                self.cells[value] = None
                if not readings:
                    break

    def ambiguity(self) -> str:
        table = self.columns[0][0]
        start = f"{table.name}: column {self.name!r} is ambiguous"
        if self.name in self.wanted.times and self.spec.date_format:
            return f"{start}, and not all of it fits `date_format`; write all its dates alike"
        if self.name in self.wanted.times:
            value = next(cell for cell in self.cells if len(time_readings([cell], None)) > 1)
            clock = " %H:%M" + ":%S" * (value.count(":") > 1) if ":" in value else ""
            mark = "/" if "/" in value else "-"
            year = "%Y" if len(value.split(mark)[2].split()[0]) >= 4 else "%y"
            day, month = (
                f"{a}{mark}{b}{mark}{year}{clock}" for a, b in (("%d", "%m"), ("%m", "%d"))
            )
            return (
                f"{start}: {value!r} may have the day or the month first; "
                f'in `source`, set `date_format: "{day}"` or `date_format: "{month}"`'
            )
        value = next(c for c in self.cells if c not in MARKERS and ("," in c or "." in c))
        return (
            f"{start}: {value!r} may have a decimal mark or a thousands separator; "
            'in `source`, set `decimal: ","` or `decimal: "."`'
        )

    def _cleaned(self, cells: pl.Series) -> pl.DataFrame:
        """Each distinct cell that is not missing, with the row where it first occurs."""
        declared = self.spec.markers(self.name)
        return (
            pl.LazyFrame({"cell": cells.cast(pl.String)})
            .select(cell=clean(pl.col("cell")))
            .with_row_index()
            .filter(~pl.col("cell").is_in(pl.Series(declared, dtype=pl.String).implode()))
            .unique("cell", keep="first", maintain_order=True)
            .collect(engine="in-memory")
        )

    def _refusal(self, table: Table, row: int | None, value: str) -> str:
        is_time = self.name in self.wanted.times
        alone = Evidence(self.name, self.spec, self.wanted, self.separator).readings([value])
        if starts_with_total([value]):
            remedy = "if that row holds totals, set `footer: 1` in `source`"
        elif is_time and years_ahead([value]):
            remedy = (
                "a two-digit year that lies ahead may be of the last century; write four digits, "
                "or if it does lie ahead, set `date_format` with %y in `source`"
            )
        elif is_time and self.spec.date_format:
            remedy = f"that does not fit `date_format` {self.spec.date_format!r} (strftime codes)"
        elif not (is_time or alone) and number_readings([value], zeros=True, decimal=None):
            remedy = f'that does not fit `decimal: "{self.spec.decimal}"`'
        elif alone and self.cells:
            other = next((cell for cell in self.cells if cell not in MARKERS), value)
            remedy = f"write it like the values before it, such as {other!r}"
        else:
            remedy = (
                f"correct it, or if it means missing add `missing: [{value[:60]!r}]` to `source`"
            )
            if is_time:
                remedy += "; `date_format` declares another spelling"
            elif row == 0:
                remedy += "; if the column holds names, compare it with a name in quotes"
        place = table.name if row is None else f"{table.name}, {table.place(row)}"
        return (
            f"{place}: column {self.name!r} must hold "
            f"{'dates or times' if is_time else 'numbers'}, but has {value[:60]!r}; {remedy}"
        )


def settle(evidence: Evidence, others: Iterable[Evidence]) -> list[Reading]:
    """The column's readings, less one that the other columns or common practice rule out."""
    found = evidence.readings()
    if len(found) < 2 or not isinstance(found[0], Number):
        return found
    point, comma = found
    # Only in a text file has one program written all the columns.
    fellows = [each.readings() for each in others if each.separator == evidence.separator]
    numbers = [each[0] for each in fellows if len(each) == 1 and evidence.separator]
    marks = {n.decimal for n in numbers if isinstance(n, Number) and n.decimal and not n.ornate}
    if len(marks) == 1:
        return [point if marks == {"."} else comma]
    is_in_doubt = any("," in cell for cell in evidence.cells) or any(
        table.may_group_with_points(index) for table, index in evidence.columns
    )
    return found if is_in_doubt else [point]
