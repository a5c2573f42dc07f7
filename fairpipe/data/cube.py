"""Cubes: one read of a world gives a small table of counts for each need.

A cube has a column for each dimension, and the measures `n` (rows), `w` (Σw) and `w2` (Σw²).
For each quantity x it adds Σw·x, Σw·x², Σw²·x and Σw²·x². Cubes add.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import or_

import polars as pl

from fairpipe.data import outcomes
from fairpipe.data.counting import ROWS, Batch, Counter, add_up
from fairpipe.data.dimensions import (
    ACTUAL,
    PREDICTED,
    Dimension,
    GroupKey,
    Output,
    Quantity,
    outputs,
)
from fairpipe.data.joint import Carried
from fairpipe.data.keys import as_key
from fairpipe.data.vocabulary import Vocabulary, own_categories
from fairpipe.data.world import HIDDEN, REPEATS, Roles, World
from fairpipe.errors import InputError
from fairpipe.wording import some

WEIGHTS = ("w", "w2")
MOMENTS = ("wx", "wx2", "w2x", "w2x2")
BATCH_ROWS = 1 << 19
# Needs are counted together up to this many cells, which still fit the processor's cache.
SHARED_CELLS = 1 << 14


@dataclass(frozen=True)
class Need:
    """What one cube must hold. Each also gets both classes, and any real-valued output."""

    dimensions: frozenset[Dimension] = frozenset()
    quantities: frozenset[Quantity] = frozenset()

    def __or__(self, other: "Need") -> "Need":
        return Need(self.dimensions | other.dimensions, self.quantities | other.quantities)

    @cached_property
    def is_optional(self) -> bool:
        return any(dimension.is_optional for dimension in self.dimensions)

    @property
    def carried(self) -> set[Carried]:
        return {each for each in (*self.dimensions, *self.quantities) if isinstance(each, Carried)}

    @property
    def group_columns(self) -> list[str]:
        """The user's own, without the hidden ones."""
        columns = (each.column for each in self.axes if isinstance(each, GroupKey))
        return [column for column in columns if not column.startswith(HIDDEN)]

    @cached_property
    def axes(self) -> list[Dimension]:
        return [*sorted(self.dimensions, key=lambda each: each.name), PREDICTED, ACTUAL]

    @cached_property
    def keys(self) -> list[str]:
        return [dimension.name for dimension in self.axes]

    @cached_property
    def measures(self) -> list[str]:
        names = sorted(quantity.name for quantity in self.quantities)
        return [ROWS, *WEIGHTS, *(f"{moment}:{name}" for name in names for moment in MOMENTS)]

    @cached_property
    def id(self) -> str:
        """Its name in stored runs."""
        asked = (each.name for each in self.quantities if not isinstance(each, Output))
        return repr([*self.keys[:-2], *sorted(asked)])


def size_measure(roles: Roles) -> str:
    """The measure that says how many people a cell is about."""
    return "w" if roles.weights == "counts" else ROWS


def read_cubes(
    world: World,
    needs: Iterable[Need],
    *,
    max_cells: float = math.inf,
    on_batch: Callable[[pl.DataFrame], None] | None = None,
    has_dictionaries: bool = False,
    has_repeats: bool = False,
) -> dict[str, pl.DataFrame]:
    """The cube of each need, by its id, from one read of the world in bounded memory.

    Where the source `has_dictionaries`, as Parquet does, Polars codes its text at next to no cost.
    Where the world `has_repeats`, each row stands for as many as its column REPEATS says.
    """
    needs = list(dict.fromkeys(need | Need(quantities=outputs(world.roles)) for need in needs))
    query = rows_for(world, needs, has_repeats=has_repeats)
    schema = query.collect_schema()
    texts = [name for name, dtype in schema.items() if dtype == pl.String]
    if has_dictionaries:
        query = query.cast({name: own_categories() for name in texts})
    vocabularies = {} if has_dictionaries else {name: Vocabulary() for name in texts}
    counting = None
    for frame in query.collect_batches(chunk_size=BATCH_ROWS):
        if frame.is_empty():
            continue
        frame = frame.with_columns(each.encode(frame[name]) for name, each in vocabularies.items())
        if on_batch is not None:
            on_batch(frame)
        counting = counting or _Counting(needs, frame, max_cells)
        counting.add(Batch(frame))
    return (counting or _Counting(needs, pl.DataFrame(schema=schema), 0)).cubes()


class _Counting:
    """The counters of one read. An optional need that grows large is given up, and left empty."""

    def __init__(self, needs: Sequence[Need], sample: pl.DataFrame, max_cells: float) -> None:
        self._needs, self._schema, self._max_cells = needs, sample.schema, max_cells
        self._members = dict(_share(needs, sample))
        self._counters = {shared: self._counter(shared) for shared in self._members}

    def add(self, batch: Batch) -> None:
        for shared, counter in list(self._counters.items()):
            counter.add(batch)
            if self._is_given_up(shared, counter.cells):
                del self._counters[shared]

    def cubes(self) -> dict[str, pl.DataFrame]:
        cubes = {}
        for shared, counter in self._counters.items():
            table = counter.result()
            for need in self._members[shared]:
                cube = _finish(table, shared, need)
                cubes[need.id] = cube.clear() if self._is_given_up(need, cube.height) else cube
        for need in self._needs:
            if need.id not in cubes:
                cubes[need.id] = _finish(self._counter(need).result(), need, need)
        return cubes

    def _counter(self, need: Need) -> Counter:
        sums = [name for name in need.measures if name in self._schema and name != ROWS]
        return Counter(need.keys, sums, self._schema)

    def _is_given_up(self, need: Need, cells: int) -> bool:
        if need.is_optional:
            return cells > SHARED_CELLS
        _limit_cells(need, cells, self._max_cells)
        return False


def add_cubes(parts: Sequence[Mapping[str, pl.DataFrame]]) -> dict[str, pl.DataFrame]:
    """The cubes of all the rows, given those of each part of them."""

    def total(cube: pl.DataFrame) -> pl.DataFrame:
        first_measure = cube.columns.index(ROWS)
        return add_up(cube, cube.columns[:first_measure], cube.columns[first_measure:])

    return {name: total(pl.concat(part[name] for part in parts)) for name in parts[0]}


def rows_for(world: World, needs: Iterable[Need], *, has_repeats: bool = False) -> pl.LazyFrame:
    """The one query that feeds all the needs: a column a dimension, and one a sum."""
    need = reduce(or_, needs, Need())
    columns = {dimension.name: dimension.of(world) for dimension in need.axes}
    weight = None if world.roles.weight is None else outcomes.weight(world)
    if weight is not None:
        columns |= {"w": weight, "w2": weight * weight}
    for quantity in need.quantities:
        x = quantity.of(world).fill_nan(None).fill_null(0.0)
        moments = [x, x * x]
        if weight is not None:
            moments = [factor * each for factor in (weight, weight * weight) for each in moments]
        names = (f"{moment}:{quantity.name}" for moment in MOMENTS)
        columns |= dict(zip(names, moments, strict=False))
    if has_repeats:
        sums = {name: columns[name] * pl.col(REPEATS) for name in need.measures if name in columns}
        columns |= {ROWS: pl.col(REPEATS), **sums}
    rows = world.frame.select(**columns)
    return rows.with_columns(
        pl.nth(position).cast(pl.String)
        for position, dtype in enumerate(rows.collect_schema().dtypes())
        if isinstance(dtype, pl.Categorical | pl.Enum | pl.Null)
    )


def _share(needs: Sequence[Need], sample: pl.DataFrame) -> list[tuple[Need, list[Need]]]:
    """Which needs to count together: fewer passes over the rows, yet no crossing that explodes."""
    head = sample.head(1 << 15)
    sizes = {key: head.get_column(key).n_unique() for key in {k for n in needs for k in n.keys}}

    def cells(need: Need) -> int:
        # A key that is constant so far may vary later.
        return math.prod(max(sizes[key], 2) for key in need.keys)

    shares: list[tuple[Need, list[Need]]] = []
    for need in sorted(needs, key=cells, reverse=True):
        if need.is_optional and cells(need) > SHARED_CELLS:
            continue
        for position, (shared, members) in enumerate(shares):
            fits = cells(shared | need) <= max(SHARED_CELLS, cells(shared))
            if fits and shared.is_optional == need.is_optional:
                shares[position] = shared | need, [*members, need]
                break
        else:
            shares.append((need, [need]))
    return shares


def _finish(table: pl.DataFrame, shared: Need, need: Need) -> pl.DataFrame:
    """The need's own cube out of the shared one, with keys as text and every measure."""
    if need.dimensions != shared.dimensions:
        table = add_up(table, need.keys, [name for name in need.measures if name in table.schema])

    def key(dimension: Dimension) -> pl.Expr:
        column = pl.col(dimension.name)
        shown = as_key(column, table.schema[dimension.name]) if dimension.is_key else column
        return shown.alias(dimension.name)

    def measure(name: str) -> pl.Expr:
        if name in table.schema:
            return pl.col(name)
        # Without weights w is 1, and so is w².
        same = pl.col(ROWS) if name in WEIGHTS else pl.col("w" + name.removeprefix("w2"))
        return same.cast(pl.Float64).alias(name)

    return table.select(*map(key, need.axes), *map(measure, need.measures))


def _limit_cells(need: Need, cells: int, max_cells: float) -> None:
    if cells > max_cells:
        crossed = some([key.partition(":")[2] for key in need.keys[:-2]])
        raise InputError(
            f"crossing {crossed} makes more than {max_cells:,} cells; cross fewer columns, "
            "bin the wide ones, or raise `limits.max_cells`"
        )
