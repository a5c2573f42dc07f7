"""The columns that Hive-style folders add to a file."""

from pathlib import PurePath
from urllib.parse import unquote

import polars as pl

from fairpipe.data.sources.spec import Wanted
from fairpipe.data.sources.table import ExtendedTable, Table

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


def with_partitions(table: Table, below: PurePath, wanted: Wanted) -> Table:
    """With a column for each `key=value` folder, and for a time named like `year/month/day`."""
    pairs = [folder.partition("=") for folder in below.parts[:-1] if "=" in folder[1:]]
    values = {
        unquote(key): None if value in ("", _HIVE_NULL) else unquote(value)
        for key, _, value in pairs
    }
    for name in sorted(wanted.times):
        if name not in values and all(key in values for key in name.split("/")):
            values[name] = _time([values[key] for key in name.split("/")])
    values = {key: value for key, value in values.items() if key not in table.headers}
    return _Partition(table, values) if values else table


def _time(parts: list[str | None]) -> str | None:
    """From a date, or a year, month and day, and then perhaps an hour and a minute."""
    if None in parts:
        return None
    first, *rest = (str(part).zfill(2) for part in parts)
    if len(first) == 4:
        first, rest = "-".join([first, *rest, "01"][:3]), rest[2:]
    return f"{first} {':'.join([*rest, '00'][:2])}" if rest else first


class _Partition(ExtendedTable):
    def __init__(self, table: Table, values: dict[str, str | None]) -> None:
        super().__init__(table, dict.fromkeys(values, pl.String()))
        self._values = values

    def added(self, header: str) -> tuple[None, pl.Expr]:
        return None, pl.lit(self._values[header], pl.String)

    def constant(self, index: int) -> pl.Series | None:
        if index < self._own:
            return None
        return pl.Series([self._values[self.headers[index]]], dtype=pl.String)

    def is_untyped(self, index: int) -> bool:
        return index >= self._own or super().is_untyped(index)

    def sample(self, index: int) -> pl.Series:
        cell = self.constant(index)
        return super().sample(index) if cell is None else cell

    def examined(self) -> Table:
        table = self._table.examined()
        return self if table is self._table else _Partition(table, self._values)
