"""All the rows that a config names."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import polars as pl

from fairpipe.base.notices import Notice
from fairpipe.data.sources.columns import is_text
from fairpipe.data.sources.nested import with_inner_values
from fairpipe.data.sources.part import Part
from fairpipe.data.sources.readings import MARKERS, clean
from fairpipe.data.sources.spec import SourceSpec, Wanted, fold
from fairpipe.data.sources.table import SAMPLE_ROWS, Remote, Table
from fairpipe.data.sources.times import look_like_times
from fairpipe.data.sources.typer import Typer, blaming
from fairpipe.data.world import named


class Source:
    """Types come from a sample and scans are strict: when one fails, call `reconsider`."""

    def __init__(
        self,
        description: str,
        tables: Sequence[Table],
        spec: SourceSpec,
        wanted: Wanted,
        *,
        notices: Sequence[Notice] = (),
        is_examined: bool = False,
    ) -> None:
        with blaming(description):
            tables = _with_late_columns([with_inner_values(t, wanted) for t in tables], wanted)
            dates = (n for n in wanted.dates - wanted.numbers if _holds_dates(n, tables, spec))
            wanted = replace(wanted, times=wanted.times.union(dates))
        typer = Typer(description, tables, spec, wanted)
        parts = typer.from_all_rows() if is_examined else typer.from_samples()
        self.description = description
        self.parts: tuple[Part, ...] = tuple(parts)
        self.columns = tuple(dict.fromkeys(name for table in tables for name in table.headers))
        self.schema = pl.Schema({name: c.dtype for name, c in self.parts[0].columns.items()})
        self._spec, self._wanted, self._is_examined = spec, wanted, is_examined
        self._opening_notices, self._typing_notices = tuple(notices), tuple(typer.notices)

    @property
    def notices(self) -> tuple[Notice, ...]:
        """What was guessed. Scans can add to it, so read it after them."""
        by_note: dict[Notice, list[str]] = {}
        for part in self.parts:
            for note in part.table.notices:
                by_note.setdefault(note, []).append(part.name)
        of_files = [
            note.at(f"{names[0]}{f' and {len(names) - 1} more' if names[1:] else ''}")
            for note, names in by_note.items()
        ]
        return (*self._opening_notices, *of_files, *self._typing_notices)

    @property
    def remote(self) -> Remote | None:
        return self.parts[0].table.remote

    def values(self, name: str, at_hand: Callable[[], pl.LazyFrame]) -> pl.LazyFrame:
        """Some of a column's values: those at hand, or the distinct ones from a database."""
        index = self.parts[0].columns[name].index
        if self.remote is None or index is None or index >= len(self.remote.headers):
            return at_hand().select(named(name))
        return self.parts[0].typed(pl.LazyFrame({str(index): self.remote.distinct(index)}), [name])

    def scan(self) -> pl.LazyFrame:
        scans = [part.scan() for part in self.parts]
        return scans[0] if len(scans) == 1 else pl.concat(scans)

    def confirm_unchanged(self) -> None:
        for part in self.parts:
            part.confirm_unchanged()

    def reconsider(self, error: BaseException) -> "Source":
        """The source as all of its rows show it to be; raises `error` if that is no different."""
        self.confirm_unchanged()
        if self._is_examined:
            raise error
        try:
            revised = self.examined()
        finally:
            self.confirm_unchanged()
        pairs = zip(revised.parts, self.parts, strict=True)
        if all(new.table is old.table and new.columns == old.columns for new, old in pairs):
            raise error
        return revised

    def examined(self) -> "Source":
        """The source with types that fit every row."""
        return Source(
            self.description,
            [part.table.examined() for part in self.parts],
            self._spec,
            self._wanted,
            notices=self._opening_notices,
            is_examined=True,
        )


def _holds_dates(name: str, tables: Sequence[Table], spec: SourceSpec) -> bool:
    """Going by the first values that the column has as text."""
    for table in () if fold(name) in map(fold, spec.text) else tables:
        for index, header in enumerate(table.headers):
            if fold(header) == fold(name) and is_text(table.dtypes[index]):
                is_missing = pl.first().is_in([*MARKERS, *spec.markers(name)])
                for batch in _sample_first(table, index):
                    cells = batch.cast(pl.String).to_frame().select(clean(pl.first()))
                    if values := cells.filter(~is_missing).to_series()[:SAMPLE_ROWS].to_list():
                        return look_like_times(values, spec.date_format)
    return False


def _sample_first(table: Table, index: int) -> Iterator[pl.Series]:
    yield table.sample(index)
    yield from table.cells(index)


def _with_late_columns(tables: Sequence[Table], wanted: Wanted) -> Sequence[Table]:
    """Where a JSON file's start lacks a column that other files have, its rest may not."""
    if len({tuple(table.headers) for table in tables}) == 1:
        return tables
    found = [set(map(fold, wanted.named)).intersection(map(fold, t.headers)) for t in tables]
    anywhere = set().union(*found)
    return [
        t if names == anywhere else t.examined() for t, names in zip(tables, found, strict=True)
    ]
