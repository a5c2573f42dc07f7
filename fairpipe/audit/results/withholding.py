"""A result without what it says of fewer than `withhold_under` people. No status changes."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

import polars as pl

from fairpipe.audit.catalog import LABEL_FREE
from fairpipe.audit.explaining import messages
from fairpipe.audit.model import Model
from fairpipe.audit.model.cells import FALSE, TRUE, View
from fairpipe.audit.model.distances import distance_cells
from fairpipe.audit.planning import routes
from fairpipe.audit.reading.aggregation import Reading
from fairpipe.audit.results.result import Result
from fairpipe.audit.results.verdict import Verdict
from fairpipe.data.cube import Need, size_measure
from fairpipe.data.dimensions import Truth, truths_in
from fairpipe.data.joint import BEFORE
from fairpipe.statel import syntax as s
from fairpipe.statel.evidence import Counts, Finding, Measure

WITHHELD = "the figures are withheld"
# These tables speak only of compared groups or of no people. Others must show their groups' sizes.
_HARMLESS = ("significance", "adjusted", "windows", "previous")
_HINT = re.compile(r"; the nearest is (['\"]).*\1", re.DOTALL)
_QUOTED = re.compile(r"""(?<!\w)('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")""")


def withheld(result: Result, model: Model) -> Result:
    """`model` is the one that judged the result, and still has the rows."""
    least = model.config.withhold_under
    if least is None:
        return result
    screen = _Screen(model, least)
    note = f"groups of fewer than {least:,} people are withheld (withhold_under)"
    readings = {world: screen.reading(reading) for world, reading in model.readings.items()}
    return replace(
        result,
        verdicts=[screen.verdict(verdict) for verdict in result.verdicts],
        statistics_frame=large_groups(result.statistics_frame, model, least),
        tables=screen.tables(result.tables),
        warnings=[note, *dict.fromkeys(map(screen.warning, result.warnings))],
        model=Model(result.model.plan, readings, result.model.files),
    )


def large_groups(statistics: pl.DataFrame, model: Model, least: int) -> pl.DataFrame:
    people = pl.col("rows")
    if model.roles(()).weights == "counts":
        decided = pl.when(pl.col("statistic").is_in(LABEL_FREE)).then("denominator")
        # A transformation may have turned the counts into other weights.
        are_all_counts = all(each.roles.weights == "counts" for each in model.readings.values())
        is_counted = (pl.col("world") == "") | are_all_counts
        people = (
            pl.when(is_counted).then(decided.max().over("world", "by", "key")).otherwise(people)
        )
    return statistics.filter(people >= least)


class _Screen:
    def __init__(self, model: Model, least: int) -> None:
        self._model, self._least = model, least
        terms = [node for formula in model.plan.usage.formulas for node in s.walk(formula)]
        self._summed_over = [
            *({*t.by, *t.control} for t in terms if isinstance(t, s.Disparity) and t.control),
            *(
                {*t.variable}
                for t in terms
                if isinstance(t, s.Distance) and isinstance(t.variable, tuple)
            ),
        ]
        self._small_names = {
            repr(name)
            for reading in model.readings.values()
            for cube in reading.cubes.values()
            for column in _keys(cube)
            for name in cube.filter(self._is_small(reading, [column]))[column].drop_nulls().unique()
        }

    def verdict(self, verdict: Verdict) -> Verdict:
        finding = verdict.finding and self._finding(verdict.finding)
        if finding is None or finding is verdict.finding:
            return replace(verdict, tables=self.tables(verdict.tables))
        message = messages.message(finding, self._model, verdict.confidence)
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

    def warning(self, text: str) -> str:
        def hidden(quoted: re.Match[str]) -> str:
            return "(withheld)" if quoted[0] in self._small_names else quoted[0]

        def few(rows: re.Match[str]) -> str:
            is_few = float(rows[1].replace(",", "")) < self._least
            return f"in fewer than {self._least:,} {rows[2]}s" if is_few else rows[0]

        text = re.sub(r"\bin (\d[\d,.]*) (row|case)s?\b", few, _HINT.sub("", text))
        return _QUOTED.sub(hidden, text)

    def reading(self, reading: Reading) -> Reading:
        cubes = {need: self._cube(reading, cube) for need, cube in reading.cubes.items()}
        return replace(
            reading,
            cubes={need: cube for need, cube in cubes.items() if cube is not None},
            notes=tuple(map(self.warning, reading.notes)),
        )

    def _cube(self, reading: Reading, cube: pl.DataFrame) -> pl.DataFrame | None:
        """Small groups are never compared, so they can go. If any other cell would have to go, the
        whole cube does: a later run that read the rest would get wrong answers."""
        keys = _keys(cube)
        if keys:
            large = cube.filter(~self._is_small(reading, keys))
            columns = {name.rpartition("key:")[2] for name in keys}
            is_summed = any(summed <= columns for summed in self._summed_over)
            if large.height < cube.height and (is_summed or BEFORE in "".join(cube.columns)):
                return None
            cube = large
        rows = [name for name in cube.columns if name.removeprefix(BEFORE).startswith("row:")]
        has_small = rows and cube.select(self._is_small(reading, keys + rows).any()).item()
        return None if has_small else cube

    def _is_small(self, reading: Reading, columns: list[str]) -> pl.Expr:
        size = pl.col(size_measure(reading.roles))
        return size.sum().over(columns) < self._least

    def _of_large_groups(self, table: pl.DataFrame) -> pl.DataFrame:
        large: set[tuple[object, object]] = {((), ())}
        for by in map(tuple, table["by"].drop_nulls().unique().to_list()):
            for scope in {(), self._model.config.label_start}:
                if by and self._model.has(scope, routes.need_of_groups(by)):
                    view = self._model.view(scope, Need(), by)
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
        model, scope, term = self._model, measure.scope, measure.term

        def count(view: View, row: s.Row, truth: int = TRUE) -> float:
            group = model.group_of(scope, view)
            sizes = view.remember(
                ("people", row, truth), lambda: view.total("size", view.cells.truth(row) == truth)
            )
            return 0.0 if group is None else float(sizes[group])

        yield count(model.view(scope, Need()), s.Constant(True))
        if isinstance(term, s.Distance):
            view = distance_cells(model, scope, term)[0]
            rows: list[s.Row | None] = [term.left, term.right]
        elif isinstance(term, s.Probability | s.Count):
            view = model.view(scope, routes.need_of_term(term, model.config))
            rows = [term.row] if isinstance(term, s.Count) else [term.event, term.condition]
        else:
            return
        for row in filter(None, rows):
            for part in truths_in(row):
                assert isinstance(part, Truth)
                yield count(view, part.row)
                yield count(view, part.row, FALSE)
            if s.columns_in(row):
                yield count(view, row)


def _keys(cube: pl.DataFrame) -> list[str]:
    return [name for name in cube.columns if name.removeprefix(BEFORE).startswith("key:")]
