"""The cubes that are keyed by features, and a term's sums in their strata."""

import math
from collections.abc import Container, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from fairpipe.base.memo import Memo
from fairpipe.cubes.cube import Cube
from fairpipe.cubes.features import FEATURE, Feature, Level, features_in
from fairpipe.cubes.grid import Floats, Grid, Indices, in_reading_order
from fairpipe.cubes.specs import ROWS, TOTALS, AggregateSpec, size_measure, squared_measure
from fairpipe.cubes.view import View
from fairpipe.data.clock import DAY
from fairpipe.data.world import Roles
from fairpipe.metrics.cubes import Cubes
from fairpipe.metrics.ratios import Ratio
from fairpipe.statel import syntax as s
from fairpipe.statel.scope import Key, Scope
from fairpipe.statistics.segments import totals

DAYS = Feature(DAY)
MOST_DENSE = 1 << 21


@dataclass(frozen=True)
class Tally:
    """The sums of `statistics.segments`, with an axis for each feature."""

    features: list[Feature]
    levels: list[list[Level]]
    sums: Floats

    def only(self, features: Container[Feature]) -> "Tally":
        axes = [axis for axis, feature in enumerate(self.features) if feature in features]
        levels = [self.levels[axis] for axis in axes]
        return Tally([self.features[axis] for axis in axes], levels, totals(self.sums, *axes))

    def widened(self, levels: list[list[Level]]) -> "Tally":
        sums = np.zeros((*self.sums.shape[:2], *map(len, levels)))
        pairs = zip(self.levels, levels, strict=True)
        places = [[*map(wide.index, own)] for own, wide in pairs]
        sums[np.ix_(*map(range, sums.shape[:2]), *places)] = self.sums
        return Tally(self.features, levels, sums)


@dataclass(frozen=True)
class Margin:
    """One feature in each group. The tables are (groups, levels)."""

    keys: list[Key]
    levels: list[Level]
    weights: Floats
    sizes: Floats


@dataclass(eq=False)
class Block(Memo):
    """A cube that crosses some features with some groups."""

    frame: pl.DataFrame
    roles: Roles
    features: list[Feature]

    @cached_property
    def levels(self) -> list[list[Level]]:
        """Missing comes last."""
        columns = (self.frame[feature.name] for feature in self.features)
        return [[*in_reading_order(each), *[None] * each.has_nulls()] for each in columns]

    def margin(self, feature: Feature, by: s.Grouping = ()) -> Margin:
        axis, groups = self.features.index(feature), self._groups
        grid, count = self._coarser(by), len(self.levels[axis])

        def table(measure: str) -> Floats:
            places, values = groups.group * count + self._codes[axis], self.frame[measure]
            sums = np.bincount(places, values.to_numpy(), groups.size * count)
            return sums.astype(np.float64, copy=False).reshape(-1, count)

        def summed(measure: str) -> Floats:
            sums = np.zeros((grid.size, count))
            np.add.at(sums, grid.group, self.remember((axis, measure), lambda: table(measure)))
            return sums

        return Margin(
            grid.key_list, self.levels[axis], summed("w"), summed(size_measure(self.roles))
        )

    def tally(
        self,
        cubes: Cubes,
        term: s.Term,
        by: s.Grouping,
        keys: tuple[Key, Key],
        factors: pl.DataFrame | None = None,
    ) -> Tally:
        """`factors` reweigh the cells: some keys, and then a column of numbers."""
        view, places = self.remember((by, keys), lambda: self._of_groups(by, keys))
        sums = _sums(cubes.ratio_in(view, term))
        if factors is not None:
            own = view.cube.frame.join(factors, factors.columns[:-1], "left", maintain_order="left")
            factor = own[factors.columns[-1]].fill_null(0).to_numpy()
            weights = (factor, factor, factor**2, factor**2, factor**2, factor > 0)
            sums = [each * weight for each, weight in zip(sums, weights, strict=True)]
        shape = (2, *map(len, self.levels))
        dense = np.stack([np.bincount(places, each, math.prod(shape)) for each in sums])
        return Tally(self.features, self.levels, dense.reshape(-1, *shape).astype(np.float64))

    @cached_property
    def _codes(self) -> list[Indices]:
        """Each cell's place among each feature's levels."""
        return [
            self.frame[feature.name]
            .cast(pl.Enum([level for level in levels if level is not None]))
            .to_physical()
            .fill_null(len(levels) - 1)
            .to_numpy()
            for feature, levels in zip(self.features, self.levels, strict=True)
        ]

    @cached_property
    def _groups(self) -> Grid:
        keys = (name for name in self.frame.columns if name.startswith("key:"))
        return Grid.of(self.frame, tuple(name.removeprefix("key:") for name in keys))

    def _coarser(self, by: s.Grouping) -> Grid:
        """Its cells are the finest groups."""
        keys = self._groups.keys if self._groups.by else pl.DataFrame({"everyone": [None]})
        return self.remember(by, lambda: Grid.of(keys, by))

    def _of_groups(self, by: s.Grouping, keys: tuple[Key, Key]) -> tuple[View, Indices]:
        coarse, shape = self._coarser(by), [*map(len, self.levels)]
        sides = [keys.index(key) if key in keys else -1 for key in coarse.key_list]
        side = np.array(sides)[coarse.group][self._groups.group]
        kept = side >= 0
        cube = Cube(self.frame.drop(each.name for each in self.features).filter(kept), self.roles)
        grid = Grid(by, pl.DataFrame([*keys], coarse.keys.schema, orient="row"), side[kept])
        places = np.ravel_multi_index([each[kept] for each in (side, *self._codes)], (2, *shape))
        return View(cube, grid, np.ones(len(places), bool)), places


def blocks(
    cubes: Cubes, scope: Scope, spec: AggregateSpec = TOTALS, *, of_days: bool = False
) -> list[Block]:
    """Those that answer the spec, each feature in one, and the first listed in the first."""
    order = [DAY] if of_days else cubes.settings.features
    fitting = [
        block
        for block in cubes.remember(("blocks", scope), lambda: [*_whole_blocks(cubes, scope)])
        if block.features[0].column in order
        and {*spec.keys, *spec.measures} <= {*block.frame.columns}
    ]

    def other_keys(block: Block) -> list[str]:
        return [name for name in block.frame.columns if not name.startswith(FEATURE)]

    chosen = min(map(other_keys, fitting), key=lambda names: (len(names), names), default=None)
    found = (block for block in fitting if other_keys(block) == chosen)
    return sorted(found, key=lambda block: order.index(block.features[0].column))


def _whole_blocks(cubes: Cubes, scope: Scope) -> Iterator[Block]:
    """An engine gives up a cube that grows too large."""
    if not cubes.has(scope, TOTALS):
        return
    world, order = cubes.world(scope), [*cubes.settings.features, DAY]
    for frame in world.cubes.values():
        features = [feature for feature in features_in(frame) if feature.column in order]
        if features and 0 < frame[ROWS].sum() == world.cubes[TOTALS.id][ROWS].sum():
            features.sort(key=lambda feature: order.index(feature.column))
            block = Block(frame, world.roles, features)
            if math.prod(len(levels) + 1 for levels in block.levels) <= MOST_DENSE:
                yield block


def _sums(ratio: Ratio) -> list[Floats]:
    """For each cell. What a row adds to either sum is a constant, plus a slope times a quantity."""
    cube, one, zero = ratio.view.cube, np.ones(2), np.zeros(2)
    (top, slope), (bottom, bottom_slope) = ratio.pull(one, zero), ratio.pull(zero, one)

    def moments(weight: str) -> list[Floats | float]:
        further = (f"{weight}{power}:{ratio.quantity}" for power in ("x", "x2"))
        return [cube.measure(weight), *(map(cube.measure, further) if ratio.quantity else (0, 0))]

    (w, wx, _), (ww, wwx, wwxx) = moments("w"), moments(squared_measure(cube.roles))

    def product(a: Floats, b: Floats, c: Floats, d: Floats) -> Floats:
        return a * c * ww + (a * d + b * c) * wwx + b * d * wwxx if ratio.quantity else a * c * ww

    counts = (top != 0) | (slope != 0) | (bottom != 0) | (bottom_slope != 0)
    return [
        top * w + slope * wx,
        bottom * w + bottom_slope * wx,
        product(top, slope, top, slope),
        product(top, slope, bottom, bottom_slope),
        product(bottom, bottom_slope, bottom, bottom_slope),
        counts * cube.measure("size"),
    ]
