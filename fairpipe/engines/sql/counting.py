"""One source's requests, as queries and then as cubes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import polars as pl
from sqlglot import exp

from fairpipe.base.errors import TransientError
from fairpipe.base.wording import some
from fairpipe.cubes.fields import Score, Weight
from fairpipe.cubes.specs import (
    AggregateSpec,
    CalendarSpec,
    ClusterSpec,
    ColumnsSpec,
    RanksSpec,
    Spec,
)
from fairpipe.data.reader import SPAN
from fairpipe.data.sources.databases.sql import Sql, form
from fairpipe.data.world import HIDDEN, TIMES, with_series
from fairpipe.engines.base import Answer, Request
from fairpipe.engines.polars.counting import Counting
from fairpipe.engines.polars.engine import answer_of, planned_read
from fairpipe.engines.polars.query import expressions
from fairpipe.engines.polars.worlds import Windows
from fairpipe.engines.sql.calendars import SqlCalendar
from fairpipe.engines.sql.clusters import as_rows, by_cluster
from fairpipe.engines.sql.measures import measure
from fairpipe.engines.sql.queries import MOST_GROUPS, Need, Query, holds, hull, packed, unbroken
from fairpipe.engines.sql.ranks import Ranking
from fairpipe.engines.sql.rows import BY_DAY, SqlRows
from fairpipe.engines.sql.terms import UncountableError
from fairpipe.engines.sql.times import COUNT, FIRST, LAST
from fairpipe.engines.sql.tracing import Trace

FEW_VALUES = 1_000
"""A column of measurements with more would give away the rows themselves."""


@dataclass(eq=False)
class _CountedWindows(Windows):
    """Its rows bring the sums of what differs among those that they stand for."""

    measures: dict[str, pl.Expr] = field(default_factory=dict)
    counting: Counting = field(default_factory=Counting)

    def summed(self, name: str, values: pl.Expr) -> pl.Expr:
        return self.measures[name]


class SqlCount:
    def __init__(
        self, rows: SqlRows, requests: Mapping[int, Request], calendar: CalendarSpec
    ) -> None:
        self.rows, self._asked = rows, requests
        self._calendar = None if rows.times is None else SqlCalendar(rows.times, calendar)
        traces = {r.dataset.derivations: r.dataset for r in requests.values()}
        self._traces = {name: Trace.of(each, rows.translator) for name, each in traces.items()}
        self._requests = {
            number: replace(each, specs=tuple(dict.fromkeys(map(_cube_for, each.specs))))
            for number, each in requests.items()
        }
        read = planned_read(rows.reader, self._requests, is_by_part=False)
        self._cuts, self._totals = read.spans, dict[int, int]()
        self._served: dict[tuple[int, AggregateSpec], tuple[Need, Query, pl.DataFrame]] = {}
        self._worlds = [
            _CountedWindows(each.dataset, each.specs, each.spans) for each in read.worlds
        ]
        # The years between a baseline and the window are not counted.
        self._stretches = unbroken(each for world in self._worlds for each in world.spans.values())
        self.rankings = {
            (n, spec): Ranking.of(requests[n].dataset, spec, spans, self._trace(world).translator)
            for world in self._worlds
            for n, spans in world.spans.items()
            for spec in requests[n].specs
            if isinstance(spec, RanksSpec)
        }

    @cached_property
    def queries(self) -> list[Query]:
        needs = [need for place in range(len(self._worlds)) for need in self._needs(place)]
        apart = ([each for each in needs if holds(own, each.spans)] for own in self._stretches)
        queries = [query for own in apart for query in packed(self.rows, self._cuts, own)]
        if BY_DAY in queries[0].keys and not self.rows.reader.timeline.known:
            queries[0] = replace(queries[0], is_dated=True)
        return queries

    @property
    def statements(self) -> list[Sql]:
        """Those that can be known beforehand."""
        faults = [join.faults_query for join in self.rows.joins]
        dated = self.queries[0].ticks if self.queries[0].is_dated else None
        days = self._calendar.statements(dated) if self._calendar else []
        return [*faults, *(each.sql for each in self.queries), *days]

    @property
    def rank_statements(self) -> list[Sql]:
        """In outline."""
        return [
            ranking.outline(need, query)
            for (number, spec), ranking in self.rankings.items()
            for query in self.queries
            for need in query.needs
            if need.spec == _cube_for(spec) and number in self._served_by(need)
        ]

    def answers(self) -> dict[int, Answer]:
        self._refuse_measurements()
        for query in self.queries:
            for answered, groups in self._answered(query):
                self._count(answered, groups)
        answers = {}
        for world in self._worlds:
            world.counting.settle()
            for number in world.specs:
                answer = answer_of(self._requests[number], number, world, world.counting, None, {})
                for spec in self._asked[number].specs:
                    cube = answer.cubes[spec.id] = answer.cubes[_cube_for(spec).id]
                    if isinstance(spec, ClusterSpec):
                        answer.cubes[spec.id], rows = as_rows(spec, cube)
                        answer.rows[spec.id] = [rows]
                    elif isinstance(spec, RanksSpec):
                        served = self._served[number, _cube_for(spec)]
                        areas = self.rankings[number, spec].areas(cube, *served)
                        answer.rows[spec.id] = [areas.lazy()]
                answers[number] = answer
        return answers

    def _count(self, query: Query, groups: pl.DataFrame) -> None:
        if query.is_dated and self._calendar is not None:
            days = groups.select(FIRST, LAST, COUNT)
            self.rows.reader.timeline.known[0] = self._calendar.counted(query.ticks, days)
        groups = groups.filter(query.span_of(groups).is_not_null() & (groups[COUNT] > 0))
        rows = query.counted(groups)
        self._confirm_same_rows(query, rows)
        for place in dict.fromkeys(need.world for need in query.needs):
            world = self._worlds[place]
            needs = {need.spec: need for need in query.needs if need.world == place}
            asked = {n: [s for s in specs if s in needs] for n, specs in world.specs.items()}
            if rows.height:
                own = with_series(rows, *query.sums(groups, needs.values()))
                world.count(own, {n: specs for n, specs in asked.items() if specs}, world.counting)
        for need in query.needs:
            self._served |= {(n, need.spec): (need, query, groups) for n in self._served_by(need)}

    def _served_by(self, need: Need) -> list[int]:
        return [n for n, own in self._worlds[need.world].spans.items() if holds(need.spans, own)]

    def _trace(self, world: Windows) -> Trace:
        return self._traces[world.dataset.derivations]

    def _needs(self, place: int) -> Iterator[Need]:
        world, trace = self._worlds[place], self._trace(self._worlds[place])
        specs = dict.fromkeys(_cube_for(spec) for each in world.specs.values() for spec in each)
        columns = expressions(world.dataset.outline, specs)
        axes = {key for spec in specs for key in spec.keys}
        terms = {name: trace.translator.term(columns[name]) for name in axes}
        sums: dict[str, dict[str, Sql]] = {}
        for name in columns.keys() - axes:
            world.measures[name], sums[name], terms[name] = measure(name, columns[name], trace)
        for spec in specs:
            names = [name for name in (*spec.keys, *spec.measures) if name in terms]
            keys = frozenset(trace.keys).union(*(terms[name].keys for name in names))
            own = {hidden: sql for name in names for hidden, sql in sums.get(name, {}).items()}
            windows = [world.spans[n] for n, each in world.specs.items() if spec in each]
            for stretch in self._stretches:
                if inside := [each for each in windows if holds(stretch, each)]:
                    yield Need(place, spec, hull(inside), keys, own)

    def _answered(self, query: Query) -> Iterator[tuple[Query, pl.DataFrame]]:
        answer = self.rows.table.ask(query.sql)
        if answer.height <= MOST_GROUPS:
            yield query, answer
        elif len(query.needs) > 1:
            for half in query.halves():
                yield from self._answered(half)
        elif not query.needs[0].spec.is_optional:
            names = sorted(name for key in query.keys for name in key.columns if HIDDEN not in name)
            raise UncountableError(
                f"{some([*map(repr, dict.fromkeys(names))])} make over {MOST_GROUPS:,} groups"
            )

    def _refuse_measurements(self) -> None:
        """Those whose own values are keys, unless they have few."""
        rows, wanted = self.rows, next(iter(self._asked.values())).dataset.inputs.job.wanted
        roles = [world.dataset.outline.roles for world in self._worlds]
        classes = {n for r in roles if r.task != "regression" for n in (r.label, r.prediction)}
        exact = {min(key.columns) for q in self.queries for key in q.keys if key.test is None}
        for name in sorted(exact.intersection(rows.columns) - wanted.codes - classes):
            dtype = rows.reader.schema[name]
            if dtype.is_numeric() or dtype == pl.Datetime:
                rows.reader.remember(("few", name), lambda: self._refuse_many(name))  # noqa: B023

    def _refuse_many(self, name: str) -> None:
        values = self.rows.select([exp.alias_(self.rows.stored[name].sql, "x")]).distinct()
        tests = [*filter(None, (self.rows.within(self._cuts, each) for each in self._stretches))]
        values = values.where(exp.or_(*tests) if tests else None).limit(FEW_VALUES + 1)
        query: Sql = exp.select(form("COUNT(*)")).from_(values.subquery("v"))
        if self.rows.table.ask(query).item() > FEW_VALUES:
            steps = dict.fromkeys(
                f"step `{step.keyword}`"
                for world in self._worlds
                for step in world.dataset.steps
                if name in step.reads
            )
            raise UncountableError(
                f"{' or '.join([*steps, 'a check'])} needs each value of column {name!r}, which "
                f"has more than {FEW_VALUES:,}"
            )

    def _confirm_same_rows(self, query: Query, rows: pl.DataFrame) -> None:
        """Spark has no snapshot, nor has a view of files, and a query may draw at random."""
        found = dict.fromkeys(query.spans, 0) | dict(rows.group_by(SPAN).agg(pl.sum(TIMES)).rows())
        if any(self._totals.setdefault(span, count) != count for span, count in found.items()):
            raise TransientError(f"{self.rows.table.name} changed while it was read")


def _cube_for(spec: Spec) -> AggregateSpec:
    if isinstance(spec, ClusterSpec):
        return by_cluster(spec)
    if isinstance(spec, RanksSpec) and {*spec.columns} == {Score(), Weight()}:
        return replace(spec.cells, is_private=True)
    if isinstance(spec, ColumnsSpec):
        names = some([each.name.rpartition(":")[2] for each in spec.columns])
        raise UncountableError(f"a check needs each row's {names}")
    return spec
