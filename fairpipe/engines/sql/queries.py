"""What each cube needs of the database, and the few GROUP BYs that serve them all."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import polars as pl
from sqlglot import exp

from fairpipe.cubes.specs import AggregateSpec
from fairpipe.data.clock import DAY
from fairpipe.data.reader import SPAN
from fairpipe.data.sources.databases.sql import Sql, aliased, form
from fairpipe.data.timeline import Spans
from fairpipe.data.world import TIMES, with_series
from fairpipe.engines.sql.rows import BY_DAY, SqlRows, ticks_of
from fairpipe.engines.sql.terms import Key, UncountableError, numbered
from fairpipe.engines.sql.times import COUNT, FIRST, LAST

MOST_GROUPS = 1_000_000
"""That one query may give."""

# Guesses, which decide only what is counted together.
_VALUES, _DAYS, _GROUPS_TOGETHER = 6, 60, 500_000


@dataclass(frozen=True, eq=False)
class Need:
    """One cube of one world, for all of its windows in one unbroken stretch of time."""

    world: int
    spec: AggregateSpec
    spans: range
    keys: frozenset[Key]
    sums: dict[str, Sql]
    """The measures that differ within a group, by the hidden column that is to hold each."""


@dataclass(frozen=True, eq=False)
class Query:
    rows: SqlRows
    cuts: Spans
    needs: tuple[Need, ...]
    is_dated: bool = False
    """The calendar is taken from it."""

    @cached_property
    def keys(self) -> list[Key]:
        keys = {key for need in self.needs for key in need.keys}
        return sorted(
            keys, key=lambda key: (sorted(key.columns), key.test.sql() if key.test else "")
        )

    @cached_property
    def ticks(self) -> tuple[int | None, int | None]:
        """From when to when it counts rows."""
        return ticks_of(self.cuts, self.spans)

    @cached_property
    def spans(self) -> range:
        spans = hull(need.spans for need in self.needs)
        # A query for the few other rows would go through them all once more.
        return self.cuts.between(None, None) if self.is_dated and not spans.start else spans

    @cached_property
    def sql(self) -> Sql:
        rows, times, (start, _) = self.rows, self.rows.times, self.ticks
        # Counting a text makes a row look wider than a group. Else PostgreSQL may expect only the
        # merging of its workers' groups to spill, and do without them.
        inner: dict[str, Sql] = {"one": form("CAST('' AS TEXT)")}
        outer, groups = {COUNT: form("COUNT(x)", x=exp.column("one"))}, list[Sql]()

        def each_row(name: str, values: Sql) -> Sql:
            inner[name] = values
            return exp.column(name)

        for name, key in self._named.items():
            stored = rows.stored[min(key.columns)]
            own = numbered(stored.sql) if stored.dtype == pl.Boolean else stored.key or stored.sql
            groups.append(group := each_row(name, key.test or own))
            outer[name] = group if key.test else stored.sent(form(stored.of_key, x=group))
        for place, names in enumerate(self._examples):
            first, *others = columns = [rows.stored[name] for name in names]
            together = exp.array(*(form("CAST(x AS DOUBLE)", x=each.sql) for each in columns))
            least = form("MIN(x)", x=each_row(f"v{place}", together if others else first.sql))
            outer[f"v{place}"] = first.sent(least)
        for place, values in enumerate(self._sums):
            outer[f"s{place}"] = form("SUM(x)", x=each_row(f"s{place}", values))
        if times is not None and len(self.spans) > 1:
            groups.append(each_row("span", times.span(self.cuts, self.spans)))
            outer["span"] = groups[-1]
        if times is not None and BY_DAY in self.keys:
            groups += [each_row(f"d{n}", day) for n, day in enumerate(times.day(start))]
            outer |= times.ends(each_row("moment", times.stored.sql))
        for join in rows.joins_for(inner.values()):
            if join.may_match is not None:
                doubt = each_row(name := f"untidy_{join.table.alias}", join.may_match)
                outer[name] = form("COUNT(CASE WHEN x THEN 1 END)", x=doubt)
        chosen = rows.select(aliased(inner)).where(rows.within(self.cuts, self.spans), copy=False)
        query = exp.select(*aliased(outer)).group_by(*groups).limit(MOST_GROUPS + 1)
        source = rows.table.database.to_group(chosen).subquery("r", copy=False)
        return query.from_(source, copy=False)

    def counted(self, answer: pl.DataFrame) -> pl.DataFrame:
        """One of the reader's rows for each group, with its SPAN and its TIMES."""
        rows, values = self.rows, dict[str, pl.Series]()
        for join in rows.joins:
            if (name := f"untidy_{join.table.alias}") in answer and answer[name].sum():
                raise join.doubt
        for key in self._named.values():
            if key.test is None:
                values[min(key.columns)] = self.values(answer, key)
        for place, names in enumerate(self._examples):
            for index, name in enumerate(names):
                found = answer[f"v{place}"]
                found = found.list.get(index) if len(names) > 1 else found
                values[name] = rows.stored[name].received(found)
        if rows.times is not None and BY_DAY in self.keys:
            first, last = (rows.times.days(rows.times.ticks(answer, end)) for end in (FIRST, LAST))
            if not first.equals(last):
                raise UncountableError("the time zone's days do not begin where they seemed to")
            values[DAY] = first
        counts = answer[COUNT].alias(TIMES), self.span_of(answer)
        return with_series(rows.typed(values, answer.height), *counts)

    def sums(self, answer: pl.DataFrame, needs: Iterable[Need]) -> list[pl.Series]:
        named = {name: sql for need in needs for name, sql in need.sums.items()}
        return [answer[f"s{self._sums.index(sql)}"].alias(name) for name, sql in named.items()]

    def span_of(self, answer: pl.DataFrame) -> pl.Series:
        if "span" in answer:
            return answer["span"].cast(pl.UInt16).alias(SPAN)
        return pl.repeat(self.spans.start, answer.height, dtype=pl.UInt16, eager=True).alias(SPAN)

    def values(self, answer: pl.DataFrame, key: Key) -> pl.Series:
        found = answer[f"k{self.keys.index(key)}"]
        return found if key.test else self.rows.stored[min(key.columns)].received(found)

    def halves(self) -> list["Query"]:
        middle = len(self.needs) // 2
        parts = self.needs[:middle], self.needs[middle:]
        return [replace(self, needs=part, is_dated=False) for part in parts]

    @cached_property
    def _sums(self) -> list[Sql]:
        return [*dict.fromkeys(sql for need in self.needs for sql in need.sums.values())]

    @cached_property
    def _examples(self) -> list[list[str]]:
        """The tested columns. Those that are compared with each other come from one row."""
        exact = {name for key in self.keys if key.test is None for name in key.columns}
        tested = [key.columns - exact for key in self.keys]
        linked = {name for names in tested if len(names) > 1 for name in names}
        alone = sorted({name for names in tested for name in names} - linked)
        return [*([name] for name in alone), *filter(None, [sorted(linked)])]

    @cached_property
    def _named(self) -> dict[str, Key]:
        return {f"k{place}": key for place, key in enumerate(self.keys) if key != BY_DAY}


def packed(rows: SqlRows, cuts: Spans, needs: Iterable[Need]) -> list[Query]:
    """Few passes over the rows, yet no crossing that explodes."""

    def size(keys: Iterable[Key]) -> int:
        splits, exact = Counter[frozenset[str]](), {}
        for key in keys:
            splits[key.columns] += key.splits
            if key.test is None:
                is_truth = key != BY_DAY and rows.stored[min(key.columns)].dtype == pl.Boolean
                exact[key.columns] = _DAYS if key == BY_DAY else 2 if is_truth else _VALUES
        return math.prod(exact.get(columns, count + 1) for columns, count in splits.items())

    groups: list[tuple[set[Key], list[Need]]] = []
    for need in sorted(needs, key=lambda each: (-len(each.spans), -size(each.keys))):
        for keys, members in groups:
            if size(keys | need.keys) <= max(_GROUPS_TOGETHER, size(keys)):
                keys.update(need.keys)
                members.append(need)
                break
        else:
            groups.append(({*need.keys}, [need]))
    return [Query(rows, cuts, tuple(members)) for _, members in groups]


def unbroken(ranges: Iterable[range]) -> list[range]:
    """The stretches that they cover, the newest first."""
    stretches: list[range] = []
    for each in sorted(ranges, key=lambda each: each.start):
        touches = stretches and each.start <= stretches[-1].stop
        stretches.append(hull([stretches.pop(), each]) if touches else each)
    return stretches[::-1]


def holds(outer: range, inner: range) -> bool:
    return outer.start <= inner.start and inner.stop <= outer.stop


def hull(ranges: Iterable[range]) -> range:
    starts, stops = zip(*((each.start, each.stop) for each in ranges), strict=True)
    return range(min(starts), max(stops))
