"""Taking out what a result says of fewer than `withhold_under` people. No status changes."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import polars as pl

from fairpipe.base.notices import Notice
from fairpipe.checks import messages
from fairpipe.checks.verdict import Verdict
from fairpipe.config.usage import Usage
from fairpipe.cubes.cube import FALSE, TRUE, WorldCubes
from fairpipe.cubes.fields import Truth, truths_in
from fairpipe.cubes.joint import BEFORE
from fairpipe.cubes.specs import AggregateSpec, size_measure
from fairpipe.cubes.view import View
from fairpipe.metrics.cubes import Cubes
from fairpipe.metrics.table import cases
from fairpipe.statel import syntax as s
from fairpipe.statel.evidence import Counts, Finding, Measure

WITHHELD = "the figures are withheld"
# These tables speak only of compared groups or of no people. Others must show their groups' sizes.
_HARMLESS = ("significance", "adjusted", "windows", "previous")


def large_groups(statistics: pl.DataFrame, cubes: Cubes, least: int) -> pl.DataFrame:
    people = pl.col("rows")
    if cubes.roles(()).weights == "counts":
        # A transformation may have turned the counts into other weights.
        are_all_counts = all(each.roles.weights == "counts" for each in cubes.worlds.values())
        people = pl.when((pl.col("world") == "") | are_all_counts).then(cases()).otherwise(people)
    return statistics.filter(people >= least)


class Screen:
    def __init__(self, cubes: Cubes, usage: Usage, least: int) -> None:
        self._cubes, self._least = cubes, least
        terms = [node for formula in usage.formulas for node in s.walk(formula)]
        self._summed_over = [
            *({*t.by, *t.control} for t in terms if isinstance(t, s.Disparity) and t.control),
            *(
                {*t.variable}
                for t in terms
                if isinstance(t, s.Distance) and isinstance(t.variable, tuple)
            ),
        ]
        self._small_names = {
            name
            for world in cubes.worlds.values()
            for cube in world.cubes.values()
            for column in _keys(cube)
            for name in cube.filter(self._is_small(world, [column]))[column].drop_nulls().unique()
        }

    def verdict(self, verdict: Verdict) -> Verdict:
        finding = verdict.finding and self._finding(verdict.finding)
        if finding is None or finding is verdict.finding:
            return replace(verdict, tables=self.tables(verdict.tables))
        message = messages.message(finding, self._cubes, verdict.confidence)
        witness = messages.witness(finding)
        return replace(
            verdict, finding=finding, value=None, message=message, witness=witness, tables={}
        )

    def tables(self, tables: Mapping[str, pl.DataFrame]) -> dict[str, pl.DataFrame]:
        kept = {}
        for name, table in tables.items():
            has_groups = {"by", "key"} <= set(table.columns)
            if has_groups:
                table = self._of_large_groups(table)
            if "rows" in table.columns:
                table = table.filter(pl.col("rows") >= self._least)
            if has_groups or "rows" in table.columns or name in _HARMLESS:
                kept[name] = table
        return kept

    def notice(self, notice: Notice) -> Notice:
        return notice.withheld(self._least, self._small_names.__contains__)

    def world(self, world: WorldCubes) -> WorldCubes:
        kept = {spec: self._cube(world, cube) for spec, cube in world.cubes.items()}
        return replace(world, cubes={spec: cube for spec, cube in kept.items() if cube is not None})

    def _cube(self, world: WorldCubes, cube: pl.DataFrame) -> pl.DataFrame | None:
        """Small groups are never compared, so they can go. If any other cell would have to go, the
        whole cube does: a later run that read the rest would get wrong answers."""
        keys = _keys(cube)
        if keys:
            large = cube.filter(~self._is_small(world, keys))
            columns = {name.rpartition("key:")[2] for name in keys}
            is_summed = any(summed <= columns for summed in self._summed_over)
            if large.height < cube.height and (is_summed or BEFORE in "".join(cube.columns)):
                return None
            cube = large
        rows = [name for name in cube.columns if name.removeprefix(BEFORE).startswith("row:")]
        has_small = rows and cube.select(self._is_small(world, keys + rows).any()).item()
        return None if has_small else cube

    def _is_small(self, world: WorldCubes, columns: list[str]) -> pl.Expr:
        size = pl.col(size_measure(world.roles))
        return size.sum().over(columns) < self._least

    def _of_large_groups(self, table: pl.DataFrame) -> pl.DataFrame:
        large: set[tuple[object, object]] = {((), ())}
        for by in map(tuple, table["by"].drop_nulls().unique().to_list()):
            for scope in {(), self._cubes.settings.label_start}:
                if by and self._cubes.has(scope, AggregateSpec.by(by)):
                    view = self._cubes.view(scope, by=by)
                    sizes = zip(view.grid.key_list, view.total("size"), strict=True)
                    large |= {(by, key) for key, size in sizes if size >= self._least}
        groups = table.select("by", "key").iter_rows()
        keep = [(tuple(by or ()), tuple(key or ())) in large for by, key in groups]
        return table.filter(pl.Series(keep, dtype=pl.Boolean))

    def _finding(self, finding: Finding) -> Finding:
        """The finding itself, if nothing in it is withheld."""
        if finding.measure is not None and self._is_of_few(finding.measure):
            reason = f"{WITHHELD}, being about fewer than {self._least:,} people"
            return Finding(finding.formula, finding.scope, finding.status, reason=reason)
        parts = tuple(map(self._finding, finding.parts))
        is_same = all(new is old for new, old in zip(parts, finding.parts, strict=True))
        return finding if is_same else replace(finding, parts=parts)

    def _is_of_few(self, measure: Measure) -> bool:
        breakdown = measure.breakdown
        if breakdown is not None:
            if isinstance(breakdown.counts, Counts) and not s.columns_in(breakdown.term):
                return False
            return any(self._is_of_few(breakdown.measure(i)) for i in range(len(breakdown.values)))
        if measure.parts:
            return any(map(self._is_of_few, measure.parts))
        return bool(measure.rows) and any(0 < n < self._least for n in self._people(measure))

    def _people(self, measure: Measure) -> Iterator[float]:
        """How many the term is measured on, and how many each of its conditions picks out."""
        cubes, scope, term = self._cubes, measure.scope, measure.term

        def count(view: View, row: s.Row, truth: int = TRUE) -> float:
            group = cubes.group_of(scope, view)
            sizes = view.remember(
                ("people", row, truth), lambda: view.total("size", view.cube.truth(row) == truth)
            )
            return 0.0 if group is None else float(sizes[group])

        yield cubes.size(scope)
        if isinstance(term, s.Distance):
            rows: list[s.Row | None] = [term.left, term.right]
        elif isinstance(term, s.Probability | s.Count):
            rows = [term.row] if isinstance(term, s.Count) else [term.event, term.condition]
        else:
            return
        view = cubes.estimate(scope, term).view
        for row in filter(None, rows):
            for part in truths_in(row):
                assert isinstance(part, Truth)
                yield count(view, part.row)
                yield count(view, part.row, FALSE)
            if s.columns_in(row):
                yield count(view, row)


def _keys(cube: pl.DataFrame) -> list[str]:
    return [name for name in cube.columns if name.removeprefix(BEFORE).startswith("key:")]
