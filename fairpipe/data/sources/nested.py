"""Values inside a struct, a list or JSON text, named like `model.score` or `probability[1]`."""

import json
import re

import polars as pl

from fairpipe.data.sources.spec import Wanted, fold
from fairpipe.data.sources.table import ExtendedTable, Table

_STEP = re.compile(r"\.([^.\[\]]+)|\[(\d{1,6})\]")


def with_inner_values(table: Table, wanted: Wanted) -> Table:
    """With a column for each wanted name that is no header, but leads into one."""
    paths = {}
    for name in sorted(name for name in wanted.named if _STEP.search(name)):
        roots = [] if fold(name) in map(fold, table.headers) else table.headers
        for index, root in enumerate(roots):
            start, path = name[: len(root)], name[len(root) :]
            is_path = path and fold(start) == fold(root) and not _STEP.sub("", path)
            if is_path and _leads_somewhere(table, index, path):
                paths[name] = index, path
    return _Unnested(table, paths) if paths else table


def is_vector(dtype: pl.DataType) -> bool:
    """As Spark ML stores probabilities."""
    fields = [field.name for field in dtype.fields] if isinstance(dtype, pl.Struct) else []
    return fields == ["type", "size", "indices", "values"]


def _leads_somewhere(table: Table, index: int, path: str) -> bool:
    dtype = table.dtypes[index]
    if not (dtype.is_nested() or dtype == pl.String):
        return False
    try:
        found = table.sample(index).to_frame().select(_inside(pl.first(), dtype, path))
    except (pl.exceptions.PolarsError, LookupError):
        return False
    return dtype != pl.String or found.to_series().count() > 0


def _inside(values: pl.Expr, dtype: pl.DataType, path: str) -> pl.Expr:
    steps = [field or int(place) for field, place in _STEP.findall(path)]
    if dtype == pl.String:
        keys = (f"[{json.dumps(step, ensure_ascii=False)}]" for step in steps)
        return values.str.json_path_match("$" + "".join(keys))
    for step in steps:
        if isinstance(step, str) and isinstance(dtype, pl.Struct):
            values, dtype = values.struct.field(step), pl.Schema(dtype.to_schema())[step]
        elif isinstance(step, int) and isinstance(dtype, pl.List | pl.Array):
            items = values.cast(pl.List(dtype.inner))
            values, dtype = items.list.get(step, null_on_oob=True), pl.Schema({"": dtype.inner})[""]
        elif isinstance(step, int) and is_vector(dtype):
            values, dtype = _of_vector(values, step), pl.Float64()
        else:
            raise LookupError(step)
    return values


def _of_vector(vector: pl.Expr, place: int) -> pl.Expr:
    """A sparse one, of type 0, lists the places of all values that are not 0."""
    kind, size, indices, values = map(vector.struct.field, ("type", "size", "indices", "values"))
    at = (
        pl.when(kind == 1).then(place).otherwise(indices.list.eval(pl.element() < place).list.sum())
    )
    is_listed = (kind == 1) | indices.list.contains(place)
    return (
        pl.when(is_listed).then(values.list.get(at, null_on_oob=True)).when(size > place).then(0.0)
    )


class _Unnested(ExtendedTable):
    def __init__(self, table: Table, paths: dict[str, tuple[int, str]]) -> None:
        self._table, self._paths = table, paths
        roots = pl.LazyFrame(schema={str(at): table.dtypes[at] for at, _ in paths.values()})
        inner = roots.select(**{name: self.added(name)[1] for name in paths})
        super().__init__(table, inner.collect_schema())

    def added(self, header: str) -> tuple[int, pl.Expr]:
        index, path = self._paths[header]
        return index, _inside(pl.col(str(index)), self._table.dtypes[index], path)

    def is_untyped(self, index: int) -> bool:
        if index < self._own:
            return super().is_untyped(index)
        return self._table.dtypes[self._paths[self.headers[index]][0]] == pl.String

    def examined(self) -> Table:
        table = self._table.examined()
        return self if table is self._table else _Unnested(table, self._paths)
