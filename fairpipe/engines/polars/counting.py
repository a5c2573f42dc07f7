"""From batches of a world's rows to its cubes. A span of time is one more key."""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence

import numpy as np
import polars as pl

from fairpipe.base.errors import InputError
from fairpipe.base.wording import some
from fairpipe.cubes.cube import CELL
from fairpipe.cubes.specs import ROWS, WEIGHTS, AggregateSpec, ColumnsSpec
from fairpipe.data.keys import as_key
from fairpipe.data.reader import SPAN
from fairpipe.data.world import with_series
from fairpipe.engines.polars.counter import Batch, Counter
from fairpipe.engines.polars.query import Share, shares
from fairpipe.store.cache import PART


class Counting:
    """What some batches of one world have given. Countings add."""

    def __init__(self) -> None:
        self._counters: dict[tuple[Share, Hashable], Counter] = {}
        self._tables: dict[Share, list[pl.DataFrame]] = {}
        self.columns: dict[tuple[int, ColumnsSpec], list[tuple[pl.DataFrame, pl.LazyFrame]]] = {}
        """For each request and spec: each batch's cells, and its rows."""

    def count(self, batch: Batch, specs: Sequence[AggregateSpec], max_cells: float) -> None:
        schema = batch.schema
        keys = dict.fromkeys(key for spec in specs for key in spec.keys)
        sizes = {key: batch.variety(key) for key in keys}
        counters = []
        for share in shares(specs, sizes):
            keys_of, measures = [SPAN, *share[0].keys], share[0].measures
            name = share, (ROWS in schema, *(schema[key] for key in keys_of))
            if name not in self._counters:
                sums = [measure for measure in measures if measure in schema]
                self._counters[name] = Counter(keys_of, sums, schema)
            counters.append(self._counters[name])
        batch.count_for(counters)
        self.limit(max_cells)

    def keep(self, batch: Batch, request: int, spec: ColumnsSpec) -> None:
        rows, (cells, places) = batch.frame, batch.cells(spec.cells.keys)
        sums = {name: rows[name].to_numpy() for name in spec.cells.measures if name in rows}
        totals = [pl.Series(name, np.bincount(places, each)) for name, each in sums.items()]
        cells = cells.hstack([pl.Series(ROWS, np.bincount(places)), *totals])
        # Not as series, which would write out a constant, such as a weight of 1, for every row.
        columns = rows.select(pl.Series(CELL, places), *(field.name for field in spec.columns))
        found = _as_text(cells), _as_text(columns).lazy()
        self.columns.setdefault((request, spec), []).append(found)

    def limit(self, max_cells: float) -> None:
        for ((_, members), _), counter in self._counters.items():
            if not (members[0].is_private or members[0].is_optional):
                limit_cells(members[0], counter.cells, max_cells)

    def absorb(self, other: "Counting") -> None:
        for name, counter in other._counters.items():
            if self._counters.setdefault(name, counter) is not counter:
                self._counters[name].absorb(counter)
        for share, tables in other._tables.items():
            self._tables.setdefault(share, []).extend(tables)
        for asked, batches in other.columns.items():
            self.columns.setdefault(asked, []).extend(batches)

    def settle(self, part: int = 0) -> None:
        """Turn the counters into tables, which mean the same in every process."""
        for (share, _), counter in self._counters.items():
            table = _as_text(counter.result())
            table = table.insert_column(0, pl.Series(PART, np.full(table.height, part)))
            self._tables.setdefault(share, []).append(table)
        self._counters = {}

    def cubes(
        self,
        specs: Iterable[AggregateSpec],
        spans: range,
        schema: pl.Schema,
        parts: Collection[int] | None = None,
    ) -> dict[str, pl.DataFrame]:
        """Each spec's sums over the spans. Given `parts`: of those, and with PART as a key."""
        is_kept = pl.col(SPAN).is_between(spans.start, spans.stop, "left")
        if parts is not None:
            is_kept &= pl.col(PART).is_in(parts)
        found: dict[AggregateSpec, list[pl.DataFrame]] = {spec: [] for spec in specs}
        for (_, members), tables in self._tables.items():
            if wanted := [spec for spec in members if spec in found]:
                table = pl.concat(tables).filter(is_kept)
                for spec in wanted:
                    found[spec].append(table)
        first = [] if parts is None else [PART]
        queries = [_summed(spec, tables, schema, first) for spec, tables in found.items()]
        cubes = pl.collect_all(queries, engine="in-memory", optimizations=pl.QueryOptFlags.none())
        return {spec.id: cube for spec, cube in zip(found, cubes, strict=True)}

    def kept(
        self, request: int, spec: ColumnsSpec, schema: pl.Schema
    ) -> tuple[pl.DataFrame, list[pl.LazyFrame]]:
        """A cube that has each batch's cells in turn, and the rows with their cells in it."""
        tables, rows, start = [], [], 0
        for cells, batch in self.columns.get((request, spec), ()):
            tables.append(cells)
            rows.append(batch.with_columns(pl.col(CELL).cast(pl.Int64) + start))
            start += cells.height
        if not tables:
            columns = {field.name: schema[field.name] for field in spec.columns}
            rows = [pl.LazyFrame(schema={CELL: pl.Int64, **columns})]
        return _finished(spec.cells, _stacked(spec.cells, tables, schema, []), []).collect(), rows


def limit_cells(spec: AggregateSpec, cells: int, max_cells: float) -> None:
    if cells > max_cells:
        crossed = some([each.name.partition(":")[2] for each in spec.crossed])
        raise InputError(
            f"crossing {crossed} makes more than {max_cells:,} cells; cross fewer columns, "
            "bin the wide ones, or raise `limits.max_cells`"
        )


def without_partial(
    cubes: Mapping[str, pl.DataFrame], specs: Sequence[AggregateSpec]
) -> dict[str, pl.DataFrame]:
    """An optional cube is left empty if it is large, or was given up in some batch."""
    rows, whole = max((cube[ROWS].sum() for cube in cubes.values()), default=0), dict(cubes)
    for spec in specs:
        cube = cubes[spec.id]
        if spec.is_optional and (cube.height > spec.most_cells or cube[ROWS].sum() < rows):
            whole[spec.id] = cube.clear()
    return whole


def _as_text(table: pl.DataFrame) -> pl.DataFrame:
    codes = [name for name, dtype in table.schema.items() if isinstance(dtype, pl.Categorical)]
    return with_series(table, *(table[name].cast(pl.String) for name in codes)) if codes else table


def _summed(
    spec: AggregateSpec, tables: Sequence[pl.DataFrame], schema: pl.Schema, first: list[str]
) -> pl.LazyFrame:
    stacked = _stacked(spec, tables, schema, first)
    sums = pl.col([name for name in spec.measures if name == ROWS or name in schema]).sum()
    return _finished(
        spec, stacked.group_by(*first, *spec.keys, maintain_order=True).agg(sums), first
    )


def _stacked(
    spec: AggregateSpec, tables: Sequence[pl.DataFrame], schema: pl.Schema, first: list[str]
) -> pl.LazyFrame:
    types = {PART: pl.Int64(), ROWS: pl.Int64(), **schema}
    names = [*first, *spec.keys, *(name for name in spec.measures if name in types)]
    if not tables:
        return pl.LazyFrame(schema={name: types[name] for name in names})
    return pl.concat(pl.DataFrame([table[name] for name in names]) for table in tables).lazy()


def _finished(spec: AggregateSpec, table: pl.LazyFrame, first: list[str]) -> pl.LazyFrame:
    """With keys as text, and every measure."""
    schema = table.collect_schema()
    keys = (
        as_key(pl.col(each.name), schema[each.name]).alias(each.name) if each.is_key else each.name
        for each in spec.axes
    )

    def measure(name: str) -> pl.Expr:
        if name in schema:
            return pl.col(name)
        # Without weights w is 1, and so is w².
        same = pl.col(ROWS) if name in WEIGHTS else pl.col("w" + name.removeprefix("w2"))
        return same.cast(pl.Float64).alias(name)

    return table.select(*first, *keys, *map(measure, spec.measures))
