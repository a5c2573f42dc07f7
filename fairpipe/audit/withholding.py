"""Taking out what a result says of a few people. No status changes.

What names a group is worded in many places. So where small groups were compared, each check is
judged once more without them, and only that finding is let out.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from functools import cached_property
from itertools import permutations

import polars as pl

from fairpipe.audit.causes import drift
from fairpipe.audit.profiles import calibration, net_benefit, thresholds
from fairpipe.audit.withheld_classes import aliases, renamed
from fairpipe.audit.withheld_cubes import columns, has_small_groups, small_worlds
from fairpipe.audit.withheld_values import is_of_values, rests_on_few
from fairpipe.base.notices import Notice, notice
from fairpipe.checks import messages
from fairpipe.checks.accounting import Accounts
from fairpipe.checks.base import Check
from fairpipe.checks.planner import Planner
from fairpipe.checks.previous import judged
from fairpipe.checks.structure import CubeStructure
from fairpipe.checks.verdict import Verdict
from fairpipe.config.model import Config
from fairpipe.cubes.cube import FALSE, TRUE
from fairpipe.cubes.fields import Truth, truths_in
from fairpipe.cubes.specs import CLASSES, AggregateSpec, size_measure
from fairpipe.cubes.view import View
from fairpipe.metrics.cubes import Cubes
from fairpipe.metrics.distances import rarest_value, smaller_side
from fairpipe.metrics.means import REGRESSION
from fairpipe.metrics.rates import RATES
from fairpipe.metrics.table import cases, start_for
from fairpipe.statel import syntax as s
from fairpipe.statel.evidence import Counts, Finding, Measure
from fairpipe.statel.scope import key_text, scope_text
from fairpipe.store.cubes import TrippedGuard

WITHHELD = "the figures are withheld"
# These tables speak only of compared groups or of no people. Others must show their groups' sizes.
_HARMLESS = (
    "significance",
    "adjusted",
    "windows",
    "previous",
    "thresholds",
    "coverage",
    "drivers",
    "change",
)
_MOST_KEYS_NAMED = 3


def as_if_stated(config: Config) -> Config:
    """The config that would compare only the groups which may be published."""
    least = config.least_published
    changes = {"withhold_under": least, "min_group_size": max(least, config.min_group_size)}
    return config.model_copy(update=changes)


class Screen:
    def __init__(self, config: Config, cubes: Cubes, as_of: datetime) -> None:
        self._config, self._cubes, self._as_of = config, cubes, as_of
        self._least, self._is_default = config.least_published, config.withhold_under is None

    def verdict(
        self, check: Check, whole: Verdict, planner: Planner, guards: Sequence[TrippedGuard]
    ) -> Verdict:
        if not self._least:
            return whole
        verdict = whole
        if self._must_judge_again(check, whole):
            structure = CubeStructure(as_if_stated(self._config), self._large, self._as_of)
            verdict = judged(check, structure, planner.recalled)
            verdict = Accounts(self._large, planner, guards).settled(check, verdict)
            kept = ("severity", "coverage", "waived", "waiver")
            verdict = replace(verdict, **{name: getattr(whole, name) for name in kept})
        shown = self._without_figures_of_few(verdict)
        where = "`fairpipe explain` on the config shows them"
        if verdict.status != whole.status:
            reason = f"{WITHHELD}, as the outcome rests on fewer than {self._least:,} people"
            finding = whole.finding and Finding(
                (verdict.finding or whole.finding).formula,
                whole.finding.scope,
                whole.status,
                reason=reason,
            )
            message = f"{reason}; {where}. Without them it is {shown.status}: {shown.message}"
            withheld = replace(whole, formula=verdict.formula, value=None, witness=None, tables={})
            return replace(withheld, finding=finding, message=message)
        if (verdict.value, verdict.witness) != (whole.value, whole.witness):
            message = (
                f"{shown.message}. This leaves out groups of fewer than {self._least:,} people, "
                f"which were judged too; {where}"
            )
            return replace(shown, value=None, message=message)
        if self._is_default and WITHHELD in shown.message:
            return replace(shown, message=f"{shown.message}; {where}")
        return shown

    def with_tables(self, verdict: Verdict) -> Verdict:
        """Apart from `verdict`, since most tables are only worked out when they are asked for."""
        return replace(verdict, tables=self._tables(verdict.tables))

    def notices(self, notices: Sequence[Notice], planner: Planner) -> list[Notice]:
        """After the verdicts, which bring notices of their own."""
        if self._has_small or self._aliases:
            of_whole = {each for each in self._cubes.notices if each.code != "hiring_unknown"}
            unnamed = {*map(scope_text, small_worlds(self._cubes, planner, self._least))}
            notices = [n for n in notices if n not in of_whole and unnamed.isdisjoint(n.places)]
            is_raised = self._config.min_group_size < self._least
            notices += (
                n for n in self._large.notices if not (is_raised and n.code == "small_groups")
            )
        shown = [each.withheld(self._least, self._may_be_named) for each in notices]
        is_told = self._has_small or self._aliases or self._config.withhold_under
        return [notice("withheld", least=self._least), *shown] if is_told else shown

    def statistics(self, table: pl.DataFrame) -> pl.DataFrame:
        cubes, people = self._cubes, pl.col("rows")
        weights = [
            each.roles.weights if each.roles.weight else None for each in cubes.worlds.values()
        ]
        if cubes.roles(()).weights == "counts":
            # A transformation may have turned the counts into other weights.
            is_counted = (pl.col("world") == "") | all(each == "counts" for each in weights)
            people = pl.when(is_counted).then(cases()).otherwise(people)
        if "sampling" not in weights:
            is_mean = pl.col("statistic").is_in([each.name for each in REGRESSION])
            people = (
                pl.when(is_mean & (pl.col("denominator") > 0)).then("denominator").otherwise(people)
            )
        if self._config.threshold == "soft" and "sampling" not in weights:
            # A rate is then made of each class's sum of scores.
            classes = pl.col("numerator"), pl.col("denominator") - pl.col("numerator")
            rarer = pl.min_horizontal(pl.when(each > 0).then(each) for each in classes)
            rarer = rarer.filter(pl.col("statistic") == "base_rate").min()
            is_plain = pl.col("statistic").is_in([e.name for e in RATES if not e.needs_label])
            scored = pl.when(pl.col("denominator") > 0).then("denominator")
            rarer = pl.when(is_plain).then(scored).otherwise(rarer.over("world", "by", "key"))
            people = pl.min_horizontal(people, rarer)
        if not self._least:
            return table
        table = table.filter(people >= self._least)
        if "sampling" in weights and (few := [*self._weighted_by_few(table)]):
            table = table.join(pl.concat(few), few[0].columns, "anti", maintain_order="left")
        return self._of_common_classes(table)

    def _weighted_by_few(self, table: pl.DataFrame) -> Iterator[pl.DataFrame]:
        """The table cannot show whose means those are."""
        cubes = self._cubes
        for by, name in table.filter(world="").select("by", "statistic").unique().rows():
            if is_of_values(cubes, (), term := s.Statistic(name)):
                estimate = cubes.estimate(start_for(cubes, term), term, tuple(by))
                is_few = rests_on_few(cubes, estimate, term, self._least)
                keys = pl.DataFrame({"key": estimate.view.grid.key_column}).filter(is_few)
                yield keys.with_columns(by=pl.lit(by, pl.List(pl.String)), statistic=pl.lit(name))

    def profiles(self, tables: Mapping[str, pl.DataFrame]) -> dict[str, pl.DataFrame]:
        """The tables about the whole audit."""
        if not (self._is_default and self._least):
            return self._tables(tables)
        again = dict(tables)
        binned = {
            "thresholds": thresholds,
            "calibration": calibration,
            "decision_curve": net_benefit,
        }
        for name, module in binned.items():
            if name in tables:
                pieces = module.tables(as_if_stated(self._config), self._large)
                again[name] = pl.concat([tables[name].clear(), *pieces])
        if "drift" in tables:
            again["drift"] = pl.concat(
                drift.tables(as_if_stated(self._config), self._cubes, self._as_of)
            )
        # The law prescribes every row of the hiring tables.
        return self._tables(again) | {name: tables[name] for name in {"hiring"} & tables.keys()}

    @cached_property
    def _has_small(self) -> bool:
        """Whether groups that are withheld may have been compared."""
        return self._is_default and has_small_groups(self._cubes.worlds, self._least)

    @cached_property
    def _aliases(self) -> dict[str, str]:
        return aliases(self._cubes.worlds, self._config)

    @cached_property
    def _large(self) -> Cubes:
        cubes, config = self._cubes, as_if_stated(self._config)
        worlds = renamed(cubes.worlds, self._aliases)
        return Cubes(config, worlds, cubes.files, cubes.custom, cubes.device)

    def _of_common_classes(self, table: pl.DataFrame) -> pl.DataFrame:
        if "class" not in table.columns or not self._aliases:
            return table
        return table.filter(~pl.col("class").is_in([*self._aliases]).fill_null(False))

    def _must_judge_again(self, check: Check, verdict: Verdict) -> bool:
        # No cube shows how small a group of probabilities is.
        if self._aliases or (self._is_default and self._config.probabilities):
            return True
        if check.keyword != "scan":
            return self._has_small
        # A scan is costly, and names only the subgroups that it lists.
        found = verdict.tables.get("subgroups")
        is_few = pl.min_horizontal("rows", "other_rows") < self._least
        return self._is_default and found is not None and found.select(is_few.any()).item()

    def _may_be_named(self, value: str) -> bool:
        return not self._least or value in self._large_names

    @cached_property
    def _large_names(self) -> set[str]:
        """Of the groups and classes that are known to have enough people."""
        names: set[str] = set()
        for world in self._cubes.worlds.values():
            is_large = pl.col(size_measure(world.roles)).sum() >= self._least
            for cube in world.cubes.values():
                keys = columns(cube, "key:")
                classes = [(side.name,) for side in CLASSES if side.name in cube.columns]
                sizes = range(1, min(len(keys), _MOST_KEYS_NAMED) + 1)
                for by in [*classes, *(by for size in sizes for by in permutations(keys, size))]:
                    large = cube.group_by(by).agg(is_large.alias("large")).filter("large")
                    names.update(map(key_text, large.select(by).iter_rows()))
        return names

    def _without_figures_of_few(self, verdict: Verdict) -> Verdict:
        finding = verdict.finding and self._finding(verdict.finding)
        if finding is None or finding is verdict.finding:
            return verdict
        message = messages.message(finding, self._cubes, verdict.confidence)
        witness = messages.witness(finding)
        return replace(
            verdict, finding=finding, value=None, message=message, witness=witness, tables={}
        )

    def _tables(self, tables: Mapping[str, pl.DataFrame]) -> dict[str, pl.DataFrame]:
        if not self._least:
            return dict(tables)
        kept = {}
        for name, table in tables.items():
            has_groups = {"by", "key"} <= set(table.columns)
            if has_groups:
                table = self._of_large_groups(table)
            if "rows" in table.columns:
                table = table.filter(pl.col("rows") >= self._least)
            is_sized = has_groups or "rows" in table.columns
            if is_sized or name in _HARMLESS or (self._is_default and not self._has_small):
                kept[name] = self._of_common_classes(table)
        return kept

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
            cubes, scope, term = self._cubes, breakdown.scope, breakdown.term
            if isinstance(breakdown.counts, Counts) and not s.columns_in(term):
                if not is_of_values(cubes, scope, term):
                    return False
                by = breakdown.groups.grouping
                is_few = rests_on_few(cubes, cubes.estimate(scope, term, by), term, self._least)
                if not is_few[cubes.compared(scope, by)[1]].any():
                    return False
            return any(self._is_of_few(breakdown.measure(i)) for i in range(len(breakdown.values)))
        if measure.parts:
            return any(map(self._is_of_few, measure.parts))
        if not measure.rows:
            return False
        if is_of_values(self._cubes, measure.scope, measure.term):
            estimate, group = self._cubes.locate(measure.scope, measure.term)
            is_few = rests_on_few(self._cubes, estimate, measure.term, self._least)
            if group is not None and is_few[group]:
                return True
        return any(0 < n < self._least for n in self._people(measure))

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
        if isinstance(term, s.Distance):
            yield smaller_side(term, view, cubes.cells_in(scope, view))
            if term.kind == "winf":
                # It is the distance between two values, which may be two people's own.
                yield rarest_value(term, view, cubes.cells_in(scope, view))
        for row in filter(None, rows):
            for part in truths_in(row):
                assert isinstance(part, Truth)
                yield count(view, part.row)
                yield count(view, part.row, FALSE)
            if s.columns_in(row):
                yield count(view, row)
