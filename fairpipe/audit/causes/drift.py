"""How far each feature has moved from the baseline, overall and in each group."""

from collections.abc import Iterator
from datetime import datetime

import numpy as np
import polars as pl

from fairpipe.audit.causes.blocks import blocks
from fairpipe.audit.causes.counting import groupings
from fairpipe.checks.baseline import baseline_fault, in_baseline
from fairpipe.checks.tables import KEY
from fairpipe.config.model import Config
from fairpipe.cubes.features import Feature
from fairpipe.cubes.grid import Grid, in_reading_order
from fairpipe.cubes.specs import AggregateSpec, size_measure
from fairpipe.metrics.cubes import Cubes
from fairpipe.statel import syntax as s
from fairpipe.statistics.jumps import find_jump

SCHEMA = {
    "feature": pl.String,
    "by": KEY,
    "key": KEY,
    "rows": pl.Float64,
    "distance": pl.Float64,
    "new_values": KEY,
    "missing": pl.Float64,
    "baseline_missing": pl.Float64,
    "missing_jumped": pl.Boolean,
}


def tables(config: Config, cubes: Cubes, as_of: datetime) -> Iterator[pl.DataFrame]:
    """With a stated `withhold_under`, it says nothing of fewer people."""
    if not config.features or baseline_fault(cubes, as_of) is not None:
        return
    for by in [(), *groupings(config)]:
        spec = AggregateSpec.by(by)
        earlier = {f: block for block in blocks(cubes, in_baseline(), spec) for f in block.features}
        for block in blocks(cubes, (), spec):
            for feature in block.features:
                if feature in earlier and feature.column not in by:
                    sides = [
                        each.margin(feature, by).with_columns(
                            size=pl.col(size_measure(each.roles)).cast(pl.Float64), side=side
                        )
                        for side, each in enumerate((earlier[feature], block))
                    ]
                    rows = _rows(pl.concat(sides, how="diagonal"), feature, by, config)
                    yield pl.DataFrame([*rows], SCHEMA, orient="row")


def _rows(
    counts: pl.DataFrame, feature: Feature, by: s.Grouping, config: Config
) -> Iterator[tuple[object, ...]]:
    grid, values = Grid.of(counts, by), in_reading_order(counts[feature.name])
    level = counts[feature.name].cast(pl.Enum(values)).to_physical().fill_null(len(values))
    weights, sizes = np.zeros((2, grid.size, 2, len(values) + 1))
    for table, measure in ((weights, "w"), (sizes, "size")):
        table[grid.group, counts["side"].to_numpy(), level.to_numpy()] = counts[measure].to_numpy()
    least, names = max(config.withhold_under or 0, 1), [*map(feature.value, values)]
    is_unseen = sizes[:, 0].sum(0) == 0
    for key, weight, size in zip(grid.key_list, weights, sizes, strict=True):
        if size.sum(1).min() < least or not weight.sum(1).all():
            continue
        then, now = weight / weight.sum(1, keepdims=True)
        new = [names[at] for at in np.flatnonzero(is_unseen[:-1] & (size[1, :-1] >= least))]
        missing = (
            None if 0 < n < least else p
            for n, p in ((size[1, -1], now[-1]), (size[0, -1], then[-1]))
        )
        jump = find_jump(size[:, -1], size.sum(1)) if size[1, -1] >= least else None
        distance, has_jumped = np.abs(now - then).sum() / 2, bool(jump and jump.after > jump.before)
        named = [each for each in new if each is not None]
        yield feature.column, [*by], [*key], size[1].sum(), distance, named, *missing, has_jumped
