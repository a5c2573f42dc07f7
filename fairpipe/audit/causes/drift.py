"""How far each feature has moved from the baseline, overall and in each group."""

from collections.abc import Iterator
from datetime import datetime

import numpy as np
import polars as pl

from fairpipe.audit.causes.blocks import Margin, blocks
from fairpipe.audit.causes.counting import counted_by, groupings
from fairpipe.checks.baseline import baseline_fault, in_baseline
from fairpipe.checks.tables import KEY
from fairpipe.config.model import Config
from fairpipe.cubes.features import Feature
from fairpipe.cubes.specs import AggregateSpec
from fairpipe.metrics.clusters import largest_effect
from fairpipe.metrics.cubes import Cubes
from fairpipe.statel import syntax as s
from fairpipe.statistics.jumps import has_risen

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
        for start, feature, block in counted_by(config, cubes, by):
            earlier = blocks(cubes, in_baseline(start), AggregateSpec.by(by))
            found = next((each for each in earlier if feature in each.features), None)
            if found is not None and baseline_fault(cubes, as_of, start) is None:
                then, now = found.margin(feature, by), block.margin(feature, by)
                yield _table(feature, by, then, now, least, largest_effect(cubes, start))


def _table(
    feature: Feature, by: s.Grouping, then: Margin, now: Margin, least: int, effect: float
) -> pl.DataFrame:
    """A row for each group that has so many people in both."""
    levels = [*dict.fromkeys([None, *now.levels, *then.levels])]
    earlier = {key: place for place, key in enumerate(then.keys)}
    places = [place for place, key in enumerate(now.keys) if key in earlier]
    keys = [now.keys[place] for place in places]
    weights, sizes = np.zeros((2, 2, len(keys), len(levels)))
    for side, (margin, rows) in enumerate([(then, [earlier[key] for key in keys]), (now, places)]):
        columns = [*map(levels.index, margin.levels)]
        weights[side][:, columns], sizes[side][:, columns] = (
            margin.weights[rows],
            margin.sizes[rows],
        )
    with np.errstate(invalid="ignore"):
        shares = weights / weights.sum(-1, keepdims=True)
    people, lacking = sizes.sum(-1), sizes[..., 0]
    missing = np.where((lacking > 0) & (lacking < least), np.nan, shares[..., 0])
    names = np.array([None if level in then.levels else feature.value(level) for level in levels])
    is_new = names.astype(bool) & (sizes[1] >= least)
    figures = {
        "feature": [feature.column] * len(keys),
        "by": [[*by]] * len(keys),
        "key": [*map(list, keys)],
        "rows": people[1],
        "distance": np.abs(shares[1] - shares[0]).sum(-1) / 2,
        "new_values": [names[each].tolist() for each in is_new],
        "missing": missing[1],
        "baseline_missing": missing[0],
        "missing_jumped": has_risen(lacking / effect, people / effect) & (lacking[1] >= least),
    }
    is_shown = (people >= least).all(0) & weights.sum(-1).all(0)
    return pl.DataFrame(figures, SCHEMA, nan_to_null=True).filter(is_shown)
