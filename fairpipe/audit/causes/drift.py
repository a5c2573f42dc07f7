"""How far each feature has moved from the baseline, overall and in each group."""

from collections.abc import Iterator
from datetime import datetime

import numpy as np
import polars as pl

from fairpipe.audit.causes.blocks import Margin, blocks
from fairpipe.audit.causes.counting import groupings
from fairpipe.checks.baseline import baseline_fault, in_baseline
from fairpipe.checks.tables import KEY
from fairpipe.config.model import Config
from fairpipe.cubes.features import Feature
from fairpipe.cubes.specs import AggregateSpec
from fairpipe.metrics.clusters import largest_effect
from fairpipe.metrics.cubes import Cubes
from fairpipe.statistics.jumps import find_jump

SCHEMA = pl.Schema(
    {
        "feature": pl.String(),
        "by": KEY,
        "key": KEY,
        "rows": pl.Float64(),
        "distance": pl.Float64(),
        "new_values": KEY,
        "missing": pl.Float64(),
        "baseline_missing": pl.Float64(),
        "missing_jumped": pl.Boolean(),
    }
)


def tables(config: Config, cubes: Cubes, as_of: datetime) -> Iterator[pl.DataFrame]:
    """With a stated `withhold_under`, it says nothing of fewer people."""
    if not config.features or baseline_fault(cubes, as_of) is not None:
        return
    least = max(config.withhold_under or 0, 1)
    for by in [(), *groupings(config)]:
        spec = AggregateSpec.by(by)
        earlier = {f: block for block in blocks(cubes, in_baseline(), spec) for f in block.features}
        for block in blocks(cubes, (), spec):
            for feature in block.features:
                if feature in earlier and feature.column not in by:
                    then, now = (each.margin(feature, by) for each in (earlier[feature], block))
                    rows = _rows(feature, then, now, least, largest_effect(cubes, ()))
                    found = [(feature.column, [*by], *row) for row in rows]
                    yield pl.DataFrame(found, SCHEMA, orient="row")


def _rows(
    feature: Feature, then: Margin, now: Margin, least: int, effect: float
) -> Iterator[tuple[object, ...]]:
    """For each group that has so many people in both."""
    levels = [*dict.fromkeys([None, *now.levels, *then.levels])]
    earlier = {key: place for place, key in enumerate(then.keys)}
    columns = [[*map(levels.index, margin.levels)] for margin in (then, now)]
    names = [None if level in then.levels else feature.value(level) for level in levels]
    for place, key in enumerate(now.keys):
        if key not in earlier:
            continue
        weights, sizes = np.zeros((2, 2, len(levels)))
        for side, (margin, row) in enumerate([(then, earlier[key]), (now, place)]):
            weights[side, columns[side]] = margin.weights[row]
            sizes[side, columns[side]] = margin.sizes[row]
        if sizes.sum(1).min() < least or not weights.sum(1).all():
            continue
        shares = weights / weights.sum(1, keepdims=True)
        distance = np.abs(shares[1] - shares[0]).sum() / 2
        new = [name for name, n in zip(names, sizes[1], strict=True) if name and n >= least]
        missing = (None if 0 < sizes[side, 0] < least else shares[side, 0] for side in (1, 0))
        jump = (
            find_jump(sizes[:, 0] / effect, sizes.sum(1) / effect) if sizes[1, 0] >= least else None
        )
        yield (
            [*key],
            sizes[1].sum(),
            distance,
            new,
            *missing,
            bool(jump and jump.after > jump.before),
        )
