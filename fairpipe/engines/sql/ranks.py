"""Rank sums: the AUC of each group, and DeLong's variance, with no score leaving the database."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from sqlglot import exp

from fairpipe.cubes.cube import CELL, TRUE, UNDECIDED, Cube
from fairpipe.cubes.fields import Known, Score, Weight
from fairpipe.cubes.specs import AREA, NOISE, RanksSpec, squared_measure
from fairpipe.data import classes
from fairpipe.data.dataset import Dataset
from fairpipe.data.keys import as_key
from fairpipe.data.reader import SPAN
from fairpipe.data.sources.databases.sql import Sql, aliased, form, ladder, literal
from fairpipe.data.world import HIDDEN
from fairpipe.engines.sql.queries import Need, Query
from fairpipe.engines.sql.rows import BY_DAY
from fairpipe.engines.sql.terms import Key, UncountableError
from fairpipe.engines.sql.translation import Translator
from fairpipe.statel import syntax as s

_MOST_BRANCHES, _GLANCE = 10_000, 100_000
_ORDER = "PARTITION BY pile ORDER BY score NULLS LAST"
"""No score is null, but this is the order in which PostgreSQL has grouped them."""
_PLACE, _PILE = HIDDEN + "place", HIDDEN + "pile"


@dataclass(frozen=True)
class Ranking:
    """Steps can merge groups, so its query is written once the counted rows have shown how."""

    dataset: Dataset
    spec: RanksSpec
    spans: range
    score: Sql
    weight: Sql

    @staticmethod
    def of(dataset: Dataset, spec: RanksSpec, spans: range, translator: Translator) -> "Ranking":
        terms = [translator.term(each.of(dataset.outline)) for each in (Score(), Weight())]
        score, weight = (term.sql for term in terms)
        if score is None or weight is None:
            roles = dataset.outline.roles
            for name, term in zip((roles.score, roles.weight), terms, strict=True):
                if (
                    name
                    and term.sql is None
                    and term.columns == {name}
                    and not translator.stored[name]
                ):
                    raise UncountableError(
                        f"`auc` needs column {name!r} as numbers, but the database gives it as "
                        "text (cast it in a `query`)"
                    )
            raise UncountableError("`auc` ranks scores or weights that a step has computed")
        return Ranking(dataset, spec, spans, score, weight)

    def areas(
        self, cube: pl.DataFrame, need: Need, query: Query, groups: pl.DataFrame
    ) -> pl.DataFrame:
        """`groups` are the answer to the query that has served the `need` for the cube."""
        cells = self._piled(cube)
        if cells.is_empty():
            return pl.DataFrame(schema={CELL: pl.Int64, AREA: pl.Float64, NOISE: pl.Float64})
        keys = [key for key in query.keys if key in need.keys]
        too_many = UncountableError("`auc` is asked for in too many groups to rank them in SQL")
        if BY_DAY in keys:
            raise too_many
        keys, piles = _deciding(keys, self._piles(cells, keys, query, groups))
        if piles.height > _MOST_BRANCHES:
            raise too_many
        pile, by_row = _branches(query, keys, piles), self._is_faster_by_row(query)
        sums = query.rows.table.ask(self._query(query, pile, by_row=by_row))
        counted = {f"n{c}": pl.col("w").filter(pl.col(_PILE) % 2 == c).sum() for c in (0, 1)}
        first = cells.group_by(pile=pl.col(_PILE) // 2 * 2).agg(pl.min(CELL), **counted)
        found = first.join(sums.cast({"pile": pl.Int64}), "pile", "left").fill_null(0)
        if not all(np.allclose(found[f"w{c}"], found[f"n{c}"], 1e-9, 0) for c in (0, 1)):
            raise UncountableError("the rows that `auc` ranks are not those that were counted")
        area, pairs = pl.col("won") / pl.col("w0") / pl.col("w1"), pl.col("w0") * pl.col("w1")

        def spread(own: int, mean: pl.Expr) -> pl.Expr:
            """Of how much of the other class each row of this one outscores."""
            q, b, bb = (pl.col(f"{name}{own}") for name in ("q", "qb", "qbb"))
            return (bb - 2 * mean * b + mean * mean * q).clip(0)

        noise = (spread(1, area * pl.col("w0")) + spread(0, (1 - area) * pl.col("w1"))) / pairs**2
        return found.select(CELL, area.clip(0, 1).alias(AREA), noise.alias(NOISE))

    def outline(self, need: Need, query: Query) -> Sql:
        """The query, with PILE(…) for the CASE that only the counted rows can fill in."""
        keys = (key for key in query.keys if key in need.keys and key != BY_DAY)
        parts = [(key.test or query.rows.stored[min(key.columns)].sql).copy() for key in keys]
        return self._query(query, exp.Anonymous(this="PILE", expressions=parts))

    def _piled(self, frame: pl.DataFrame) -> pl.DataFrame:
        """The cells that count, each with its pile: twice its group, and one for a positive."""
        roles = self.dataset.outline.roles
        cube = Cube(
            frame, replace(roles, negatives=classes.negatives(classes.seen_in(frame, roles), roles))
        )
        label = cube.truth(s.Outcome("actual"))
        counts = (
            (label != UNDECIDED) & frame[Known(Score()).name].to_numpy() & (cube.measure("w") > 0)
        )
        for row in self.spec.given:
            counts &= cube.truth(row) == TRUE
        names = (key.removeprefix("key:") for key in self.spec.cells.keys if key.startswith("key:"))
        pile = pl.Series(_PILE, 2 * cube.grouped((*names,)).group + label, pl.Int64)
        return frame.with_columns(pile, pl.int_range(pl.len()).alias(CELL)).filter(counts)

    def _piles(
        self, cells: pl.DataFrame, keys: Sequence[Key], query: Query, groups: pl.DataFrame
    ) -> pl.DataFrame:
        """Each combination of the keys' values, with the pile of its rows, if they count."""
        rows = query.counted(groups).with_row_index(_PLACE).filter(pl.col(SPAN).is_in(self.spans))
        world, axes = self.dataset.made_from(rows.lazy()), self.spec.cells.axes
        found = world.frame.select(_PLACE, *(each.of(world).alias(each.name) for each in axes))
        schema = found.collect_schema()
        found = found.with_columns(as_key(pl.col(e.name), schema[e.name]) for e in axes if e.is_key)
        piled = found.collect().join(cells, self.spec.cells.keys, nulls_equal=True)
        values = pl.DataFrame([query.values(groups, key) for key in keys]).with_row_index(_PLACE)
        table = values[rows[_PLACE]].join(piled.select(_PLACE, _PILE), _PLACE, "left")
        return table.drop(_PLACE).unique()

    def _rows(self, query: Query, **columns: Sql) -> exp.Select:
        rows = query.rows.select(aliased(columns | {"score": self.score}))
        return rows.where(query.rows.within(query.cuts, self.spans), copy=False)

    def _is_faster_by_row(self, query: Query) -> bool:
        """Adding up the rows of each score first pays only where many are tied."""
        table = query.rows.table
        if (
            self.dataset.outline.roles.weight is not None
            or not table.database.counts_faster_than_it_sums
        ):
            return False
        first = self._rows(query).limit(_GLANCE).subquery("r")
        few_ties = exp.select("COUNT(DISTINCT score) > 0.9 * COUNT(score)").from_(first)
        return bool(table.ask(few_ties).item())

    def _query(self, query: Query, pile: Sql, *, by_row: bool = False) -> Sql:
        """For each class c and score: m, its weight; q, that weight as the variance takes it; and
        b, the weight of the other class below it, with a tie as half."""
        rows = self._rows(query, pile=pile, w=self.weight)
        piled = exp.select("pile - pile % 2 AS pile", "score").from_(rows.subquery("r"))
        # The test would work each row's pile out once more.
        if pile.find(exp.Null, exp.Anonymous):
            piled = piled.where("pile IS NOT NULL")
        is_squared = squared_measure(self.dataset.outline.roles) == "w2"
        ranked = _by_row(piled) if by_row else _by_score(piled, is_squared=is_squared)
        sums = ["pile", "SUM(m1 * b1) AS won"]
        for c in (0, 1):
            q = f"q{c}" if is_squared else f"m{c}"
            sums += [f"SUM(m{c}) AS w{c}", f"SUM({q}) AS q{c}", f"SUM({q} * b{c}) AS qb{c}"]
            sums.append(f"SUM({q} * b{c} * b{c}) AS qbb{c}")
        return exp.select(*sums).from_(ranked.subquery("b")).group_by("pile")


def _by_score(rows: exp.Select, *, is_squared: bool) -> exp.Select:
    levels, below = [], ["*"]
    for c, other in ((0, 1), (1, 0)):
        levels.append(f"SUM(CASE WHEN pile % 2 = {c} THEN w ELSE 0 END) AS m{c}")
        levels += [f"SUM(CASE WHEN pile % 2 = {c} THEN w * w ELSE 0 END) AS q{c}"] * is_squared
        below.append(f"SUM(m{other}) OVER ({_ORDER} ROWS UNBOUNDED PRECEDING) - m{other} / 2 b{c}")
    return exp.select(*below).from_(rows.select(*levels).group_by("1", "2").subquery("l"))


def _by_row(rows: exp.Select) -> exp.Select:
    """Without weights."""

    def below(each: str) -> str:
        tied = f"COUNT({each}) OVER ({_ORDER} RANGE BETWEEN CURRENT ROW AND CURRENT ROW)"
        return f"COUNT({each}) OVER ({_ORDER}) - CAST({tied} AS DOUBLE) / 2"

    rows = rows.select("NULLIF(pile % 2 = 1, FALSE) AS positive")
    m1 = "CAST(positive IS NOT NULL AS DOUBLE) AS m1"
    counted = exp.select("pile", m1, f"{below('positive')} AS b0", f"{below('*')} AS b")
    inner = counted.from_(rows.subquery("l")).subquery("c")
    return exp.select("*", "1 - m1 AS m0", "b - b0 AS b1").from_(inner)


def _deciding(keys: Sequence[Key], piles: pl.DataFrame) -> tuple[list[Key], pl.DataFrame]:
    """Without the keys that the pile does not depend on."""
    kept = dict(zip(piles.columns, keys, strict=False))
    for name in [*kept]:
        fewer = piles.drop(name).unique()
        if fewer.height == (fewer.drop(_PILE).n_unique() if len(kept) > 1 else 1):
            piles = fewer
            del kept[name]
    return [*kept.values()], piles.sort(pl.all())


def _branches(query: Query, keys: Sequence[Key], piles: pl.DataFrame) -> Sql:
    """Nested CASEs that give each row its pile."""

    def test(key: Key, value: object) -> Sql:
        if key.test is None:
            return query.rows.stored[min(key.columns)].equals(value)
        if value is None:
            return form("x IS NULL", x=key.test)
        return form("x = y", x=key.test, y=literal(value))

    def below(depth: int, rows: list[tuple[object, ...]]) -> Sql:
        if len(found := {row[-1] for row in rows}) == 1:
            return exp.Null() if None in found else literal(found.pop())
        # As the database compares them: 0.0 is -0.0, and NaN is itself.
        by_value: dict[object, list[tuple[object, ...]]] = {}
        for row in rows:
            value = row[depth]
            by_value.setdefault(value if value == value else math.nan, []).append(row)
        *others, last = by_value.values()
        rungs = [(test(keys[depth], part[0][depth]), below(depth + 1, part)) for part in others]
        return ladder(rungs, below(depth + 1, last)) if rungs else below(depth + 1, last)

    return exp.Cast(this=below(0, piles.rows()), to=exp.DataType.build("INT"))
