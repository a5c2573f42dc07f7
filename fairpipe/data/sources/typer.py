"""Deciding every column's reading and type, across all of a source's tables."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import polars as pl

from fairpipe.base.errors import InputError, damaged_file, list_problems
from fairpipe.base.notices import Notice, notice
from fairpipe.data.keys import as_names
from fairpipe.data.sources.columns import common_type, is_text, match_columns
from fairpipe.data.sources.inference import Evidence, settle
from fairpipe.data.sources.nested import is_vector
from fairpipe.data.sources.part import Column, Part
from fairpipe.data.sources.readings import ClassName, Reading
from fairpipe.data.sources.spec import SourceSpec, Wanted, fold
from fairpipe.data.sources.table import Table


@contextmanager
def blaming(name: str) -> Iterator[None]:
    """Turn a failure to read into an error that names the file."""
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise damaged_file(name, cause) from None


@dataclass
class Typer:
    description: str
    tables: Sequence[Table]
    spec: SourceSpec
    wanted: Wanted

    def __post_init__(self) -> None:
        self.notices: list[Notice] = []
        self._positions = match_columns(self.description, self.tables, self.spec, self.wanted)
        self._evidence: dict[tuple[str, str | None], Evidence] = {}
        for table, positions in zip(self.tables, self._positions, strict=True):
            for name, index in positions.items():
                if self._needs_reading(name, table, index):
                    fresh = Evidence(name, self.spec, self.wanted, table.separator)
                    evidence = self._evidence.setdefault((name, table.separator), fresh)
                    evidence.columns.append((table, index))

    def from_samples(self) -> list[Part]:
        with blaming(self.description):
            for evidence in self._evidence.values():
                evidence.take_samples()
        if any(map(self._is_in_doubt, self._evidence.values())):
            return self.from_all_rows()
        with blaming(self.description):
            for evidence in self._evidence.values():
                evidence.confirm_guess()
        return self._parts()

    def from_all_rows(self) -> list[Part]:
        problems: dict[str, str] = {}
        for evidence in self._evidence.values():
            evidence.cells = {}
        for table, positions in zip(self.tables, self._positions, strict=True):
            if positions:
                with blaming(table.name):
                    self._study(table, positions, problems)
        if problems:
            raise InputError(self._message(list(problems.values())))
        return self._parts()

    def _study(self, table: Table, positions: dict[str, int], problems: dict[str, str]) -> None:
        for name, batch, first_row in self._cells(table, positions):
            if name not in problems:
                try:
                    self._evidence[name, table.separator].study(table, batch, first_row)
                except InputError as error:
                    problems[name] = str(error)

    def _cells(
        self, table: Table, positions: dict[str, int]
    ) -> Iterator[tuple[str, pl.Series, int | None]]:
        """Batches of the columns of text, each with its first row. A database keeps its rows."""
        texts = [
            (n, index) for n, index in positions.items() if self._needs_reading(n, table, index)
        ]
        if table.remote is not None:
            yield from ((name, each, None) for name, index in texts for each in table.cells(index))
            return
        # Typed columns are read too, to find a damaged file.
        rows, first_row = table.read(dict.fromkeys(positions.values())), 0
        for batch in rows.collect_batches(chunk_size=250_000):
            yield from ((name, batch[str(index)], first_row) for name, index in texts)
            first_row += len(batch)

    def _needs_reading(self, name: str, table: Table, index: int) -> bool:
        dtype = table.dtypes[index]
        if name in self.wanted.times and (dtype.is_numeric() or dtype == pl.Null):
            return True
        must_parse = name in self.wanted.numbers or name in self.wanted.times
        is_unparsed = is_text(dtype) or dtype in (pl.Null, pl.Binary)
        return table.is_untyped(index) or (must_parse and is_unparsed)

    def _stored_type(self, name: str, table: Table, index: int) -> pl.DataType:
        dtype = table.dtypes[index]
        if dtype == pl.Binary and name in self.wanted.named and _spell_text(table.sample(index)):
            return pl.String()
        if isinstance(dtype, pl.Enum):
            names = dtype.categories
            return dtype if as_names(names).equals(names) else pl.String()
        return dtype

    def _is_in_doubt(self, evidence: Evidence) -> bool:
        if evidence.name not in self.wanted.named:
            return False
        if evidence.is_blank and not evidence.must_parse:
            return True
        count = len(self._readings(evidence))
        return count > 1 or (count == 0 and evidence.must_parse)

    def _readings(self, evidence: Evidence) -> list[Reading]:
        return settle(evidence, self._evidence.values())

    def _parts(self) -> list[Part]:
        problems: list[str] = []
        readings: dict[tuple[str, str | None], Reading] = {}
        for key, evidence in self._evidence.items():
            found = self._readings(evidence)
            if len(found) > 1 and evidence.name in self.wanted.named:
                problems.append(evidence.ambiguity())
            stays_text = len(found) != 1 or (evidence.is_blank and not evidence.must_parse)
            readings[key] = Reading() if stays_text else found[0]
        if problems:
            raise InputError(self._message(problems))
        columns: list[dict[str, Column]] = [{} for _ in self.tables]
        for name in dict.fromkeys(name for positions in self._positions for name in positions):
            for kept, column in zip(columns, self._unite(name, readings, problems), strict=False):
                kept[name] = column
        if problems:
            raise InputError(self._message(problems))
        self._match_classes(columns)
        return [Part(t, kept, self.spec) for t, kept in zip(self.tables, columns, strict=True)]

    def _match_classes(self, columns: list[dict[str, Column]]) -> None:
        """Where only one of label and prediction holds a word, both are read as text."""
        names = self.wanted.classes.intersection(columns[0])
        if len({is_text(columns[0][name].dtype) for name in names}) > 1:
            for kept in columns:
                for name in names:
                    if kept[name].reading is not None or is_text(kept[name].dtype):
                        kept[name] = replace(kept[name], dtype=pl.String(), reading=ClassName())

    def _unite(
        self, name: str, readings: dict[tuple[str, str | None], Reading], problems: list[str]
    ) -> list[Column]:
        """The column in each table, all of one type; nothing where there is no such type."""
        found: list[tuple[int | None, Reading | None]] = []
        origins: dict[pl.DataType, str] = {}
        for table, positions in zip(self.tables, self._positions, strict=True):
            index, reading = positions.get(name), None
            if index is not None and self._needs_reading(name, table, index):
                reading = readings[name, table.separator]
                origins.setdefault(reading.dtype, table.name)
            elif index is not None:
                origins.setdefault(self._stored_type(name, table, index), table.name)
            found.append((index, reading))
        dtype = common_type(list(origins))
        if dtype is None or not self._suits(name, dtype):
            if name in self.wanted.named:
                kinds = ", ".join(f"{kind} in {origin}" for kind, origin in origins.items())
                hint = next(filter(None, (_inner_hint(name, kind) for kind in origins)), "")
                problems.append(f"column {name!r} {self._demand(name)}, but is {kinds}{hint}")
            return []
        is_declared_text = fold(name) in map(fold, self.spec.text) and not dtype.is_nested()
        if is_declared_text and name not in self.wanted.numbers | self.wanted.times:
            dtype = pl.String()
        if dtype == pl.String:
            found = [(index, reading and Reading()) for index, reading in found]
        elif dtype == pl.Float64 and len(origins) > 1 and self.wanted.is_code(name):
            dtype = pl.String()  # As floats, long ids would merge.
        if name in self.wanted.named:
            guesses = dict.fromkeys(reading.note for _, reading in found if reading)
            is_declared = self.spec.decimal is not None
            self.notices += [
                notice("column_read_as", column=name, how=guess).at(self.description)
                for guess in guesses
                if guess and not (is_declared and guess.endswith("with a decimal comma"))
            ]
        return [Column(dtype, index, reading) for index, reading in found]

    def _suits(self, name: str, dtype: pl.DataType) -> bool:
        if name in self.wanted.times:
            return dtype in (pl.Date, pl.Datetime)
        return name not in self.wanted.numbers or dtype.is_numeric() or dtype == pl.Boolean

    def _demand(self, name: str) -> str:
        if name in self.wanted.times:
            return "must hold dates or times, all with a time zone or all without"
        return "must hold numbers" if name in self.wanted.numbers else "must have one type"

    def _message(self, problems: list[str]) -> str:
        if len(problems) == 1 and not problems[0].startswith("column"):
            return problems[0]
        return list_problems(f"{self.description} cannot be read", problems)


def _spell_text(values: pl.Series) -> bool:
    """Bytes may also be an id, such as a UUID."""
    cells = (value.decode(errors="surrogateescape") for value in values.drop_nulls())
    return all(cell.rstrip("\0").strip().isprintable() for cell in cells)


def _inner_hint(name: str, dtype: pl.DataType) -> str:
    if isinstance(dtype, pl.Struct) and dtype.fields and not is_vector(dtype):
        return f"; name the value inside it, as in '{name}.{dtype.fields[-1].name}'"
    return f"; name the value inside it, as in '{name}[1]'" if dtype.is_nested() else ""
