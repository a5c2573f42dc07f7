"""One gap between two groups, taken apart."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from functools import cached_property

import numpy as np
import polars as pl

from fairpipe.audit.causes.blocks import Block, Tally, blocks
from fairpipe.audit.causes.change import Change, change_since
from fairpipe.checks.baseline import in_baseline
from fairpipe.cubes.features import Feature
from fairpipe.metrics.clusters import largest_effect
from fairpipe.metrics.cubes import Cubes
from fairpipe.metrics.strata import strata_of, strata_spec
from fairpipe.statel import syntax as s
from fairpipe.statel.printer import to_text
from fairpipe.statel.scope import Key, Scope
from fairpipe.statistics import kitagawa
from fairpipe.statistics.segments import (
    ALPHA,
    BOTTOM,
    CASES,
    TOP,
    Conditions,
    Segment,
    find_segments,
    gap,
    totals,
)
from fairpipe.statistics.strata import standardising_factors

LEAST_CASES = 30
"""Under this the normal approximation is not to be trusted."""
_FIGURES = dict.fromkeys(("rows", "lower", "higher"), pl.Float64)
SEGMENTS = {"formula": pl.String, "contribution": pl.Float64, "share": pl.Float64, **_FIGURES}
DAYS = {"day": pl.Date, **_FIGURES, "is_since_onset": pl.Boolean}


@dataclass(frozen=True)
class Onset:
    day: date
    before: float
    after: float


@dataclass(eq=False)
class Gap:
    """The higher group's value less the lower's. No figure of it is about a few people."""

    cubes: Cubes
    scope: Scope
    disparity: s.Disparity
    keys: tuple[Key, Key]
    """The lower group and the higher."""
    has_baseline: bool

    @cached_property
    def tallies(self) -> list[Tally]:
        """The first has the features that are crossed."""
        return self._tallies(self.scope)

    @cached_property
    def value(self) -> float:
        return float(gap(totals(self.tallies[0].sums)))

    @cached_property
    def split(self) -> kitagawa.Split:
        return kitagawa.split(*self.tallies[0].sums[[TOP, BOTTOM]])

    @cached_property
    def drivers(self) -> pl.DataFrame:
        names = [feature.column for feature in self.tallies[0].features]
        parts = sorted(zip(names, self.split.features, strict=True), key=lambda part: -part[1])
        schema = {"feature": pl.String, "contribution": pl.Float64}
        return pl.DataFrame([*parts, (None, self.split.rest)], schema, orient="row")

    @cached_property
    def segments(self) -> pl.DataFrame:
        """Those of the tally with the strongest, so that none overlaps another."""
        found = max(map(self._segments_in, self.tallies), key=lambda each: each[0])[1]
        return pl.DataFrame(found, SEGMENTS, orient="row")

    @cached_property
    def onset(self) -> Onset | None:
        """The days from some day on are one more kind of segment."""
        if (tally := self._days) is None or (count := len(tally.levels[0])) < 2:
            return None
        later = np.triu(np.ones((count - 1, count), bool), 1)
        found = next(self._search(tally, [later]), None)
        if found is None:
            return None
        day = date.fromisoformat(str(tally.levels[0][found.conditions[0][1] + 1]))
        return Onset(day, self.value - found.contribution, float(gap(found.sums)))

    @cached_property
    def days(self) -> pl.DataFrame | None:
        if (tally := self._days) is None:
            return None
        onset, days = self.onset, (date.fromisoformat(str(day)) for day in tally.levels[0])
        rows = [
            (day, *self._figures(tally.sums[..., place]), onset is not None and day >= onset.day)
            for place, day in enumerate(days)
        ]
        return pl.DataFrame(rows, DAYS, orient="row").filter(pl.col("rows") >= self._fewest)

    @cached_property
    def change(self) -> Change | None:
        # With `control`, the two periods' values are standardised to different mixes.
        if not self.has_baseline or self.disparity.control:
            return None
        then = self._tallies(in_baseline(self.scope))
        return (
            change_since(then[0], self.tallies[0], self._least, self._inflation) if then else None
        )

    @property
    def _fewest(self) -> int:
        return max(self.cubes.settings.least_published, 1)

    @property
    def _least(self) -> int:
        return max(self._fewest, LEAST_CASES)

    @property
    def _inflation(self) -> float:
        return largest_effect(self.cubes, self.scope)

    @cached_property
    def _days(self) -> Tally | None:
        found = self._tallies(self.scope, of_days=True)
        return found[0] if found and None not in found[0].levels[0] else None

    def _tallies(self, scope: Scope, *, of_days: bool = False) -> list[Tally]:
        spec = strata_spec(self.disparity, self.cubes.settings)
        found = map(self._tally, blocks(self.cubes, scope, spec, of_days=of_days))
        return [tally for tally in found if tally.features]

    def _tally(self, block: Block) -> Tally:
        term, factors = self.disparity, None
        if term.control:
            strata = strata_of(self.cubes, self.scope, term)
            factor = standardising_factors(strata.totals).numpy().ravel()
            factors = strata.ratio.view.grid.keys.with_columns(factor=factor)
        tally = block.tally(self.cubes, term.term, term.by, self.keys, factors)
        return tally.only([each for each in tally.features if each.column not in self._unfit])

    @cached_property
    def _unfit(self) -> set[str]:
        """The groups' own column would explain everything, and young rows lack a late one."""
        settings = self.cubes.settings
        is_young = settings.maturity and not settings.period_of(self.scope).lag
        late = (name for name in settings.features if is_young and settings.lineage.is_late([name]))
        return {*self.disparity.by, *late}

    def _search(
        self, tally: Tally, conditions: list[Conditions], searches: int = 1
    ) -> Iterator[Segment]:
        alpha = ALPHA / searches
        return find_segments(
            tally.sums, conditions, least=self._least, alpha=alpha, inflation=self._inflation
        )

    def _segments_in(self, tally: Tally) -> tuple[float, list[tuple[object, ...]]]:
        offered = [*map(Feature.conditions, tally.features, tally.levels)]
        conditions = [np.array([*each.values()]) for each in offered]
        found = [*self._search(tally, conditions, len(self.tallies))]
        rows, cases = list[tuple[object, ...]](), tally.sums[CASES].sum()
        for segment in found:
            chosen = ([*offered[axis]][row] for axis, row in segment.conditions)
            parts = [p for row in chosen for p in (row.parts if isinstance(row, s.And) else [row])]
            text = to_text(parts[0] if len(parts) == 1 else s.And((*parts,)))
            share = segment.sums[CASES].sum() / cases
            rows.append((text, segment.contribution, share, *self._figures(segment.sums)))
        return found[0].evidence if found else -1, rows

    def _figures(self, sums: kitagawa.Floats) -> tuple[float | None, ...]:
        """The cases of both groups, and the value in each."""
        values = (
            float(top / bottom) if cases >= self._fewest and bottom else None
            for top, bottom, cases in sums[[TOP, BOTTOM, CASES]].T
        )
        return float(sums[CASES].sum()), *values
