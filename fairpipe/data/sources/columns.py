"""Matching headers to the names that a config uses, and giving each column one type."""

from collections.abc import Sequence

import polars as pl

from fairpipe.base.errors import InputError, list_problems
from fairpipe.base.wording import did_you_mean, some
from fairpipe.data.keys import as_key
from fairpipe.data.sources.spec import SourceSpec, Wanted, fold
from fairpipe.data.sources.table import Table
from fairpipe.data.world import HIDDEN


def match_columns(
    description: str, tables: Sequence[Table], spec: SourceSpec, wanted: Wanted
) -> list[dict[str, int]]:
    """For each table, the position of every column that is kept."""
    problems: list[str] = []
    found = [_positions(table, wanted, problems) for table in tables]
    for name in sorted(wanted.named):
        lacking = [table for table, kept in zip(tables, found, strict=True) if name not in kept]
        if 0 < len(lacking) < len(tables) and not spec.fill_absent:
            problems.append(
                f"column {name!r} is absent from {some([t.name for t in lacking], most=3)}; "
                "set `fill_absent: true` in `source` to read it as missing there"
            )
    headers = {header for table in tables for header in table.headers}
    folded = set(map(fold, headers))
    for key, names in (("text", spec.text), ("missing", spec.missing)):
        if key == "text" or isinstance(names, dict):
            problems += [
                f"`{key}` names the column {name!r}, which is absent{did_you_mean(name, headers)}"
                for name in names
                if fold(name) not in folded
            ]
    if problems:
        raise InputError(list_problems(f"{description} cannot be read", problems))
    return found


def _positions(table: Table, wanted: Wanted, problems: list[str]) -> dict[str, int]:
    alike: dict[str, list[int]] = {}
    for index, header in enumerate(table.headers):
        alike.setdefault(fold(header), []).append(index)
    kept: dict[str, int] = {}
    for name in sorted(wanted.named):
        near = alike.get(fold(name), [])
        exact = [index for index in near if table.headers[index] == name]
        # `Sex` in the data is not also `sex` where the config uses both: a step makes that.
        matches = exact or [index for index in near if table.headers[index] not in wanted.named]
        if len(matches) > 1 and not _are_alike(table, matches):
            places = " and ".join(str(index + 1) for index in matches)
            problems.append(
                f"column {name!r} is there twice in {table.name} (columns {places}), with "
                "different values; rename one"
            )
        if matches:
            kept[name] = matches[0]
    if wanted.everything:
        taken = set(kept.values())
        for index, header in enumerate(table.headers):
            if index not in taken and not header.startswith(HIDDEN):
                is_free = header and header not in kept
                kept[header if is_free else f"{header or 'column'}_{index + 1}"] = index
    return dict(sorted(kept.items(), key=lambda item: item[1]))


def _are_alike(table: Table, columns: list[int]) -> bool:
    first, *others = table.read(dict.fromkeys(columns)).collect()
    return all(first.equals(other, check_dtypes=True) for other in others)


def common_type(dtypes: Sequence[pl.DataType]) -> pl.DataType | None:
    """The type that holds them all without loss, or None."""
    kinds = [dtype for dtype in dict.fromkeys(dtypes) if dtype != pl.Null]
    if len(kinds) <= 1:
        return kinds[0] if kinds else pl.Null()
    if all(dtype.is_integer() or dtype == pl.Boolean for dtype in kinds):
        return pl.Int128() if pl.UInt64 in kinds or pl.Int128 in kinds else pl.Int64()
    if all(dtype.is_numeric() or dtype == pl.Boolean for dtype in kinds):
        return pl.Float64()
    if all(dtype in (pl.Date, pl.Datetime) for dtype in kinds):
        zones = {dtype.time_zone if isinstance(dtype, pl.Datetime) else None for dtype in kinds}
        if None in zones and len(zones) > 1:
            return None
        return pl.Datetime("us", zones.pop() if len(zones) == 1 else "UTC")
    is_scalar = not any(dtype.is_nested() or dtype in (pl.Binary, pl.Object) for dtype in kinds)
    return pl.String() if is_scalar and any(map(is_text, kinds)) else None


def is_text(dtype: pl.DataType) -> bool:
    return dtype in (pl.String, pl.Categorical, pl.Enum)


def convert(values: pl.Expr, dtype: pl.DataType, target: pl.DataType) -> pl.Expr:
    if dtype == target:
        return values
    if target == pl.String:
        return as_key(values, dtype)
    if dtype == pl.Float32:
        # Widened directly, 0.7 would become 0.69999999 and fall short of a threshold of 0.7.
        values = values.cast(pl.String)
    return values.cast(target)
