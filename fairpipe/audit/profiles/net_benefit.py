"""The decision curve: each group's net benefit at each threshold, and that of treating all."""

from collections.abc import Iterator

import numpy as np
import polars as pl
import torch

from fairpipe.audit.profiles import bins, calibration
from fairpipe.checks.previous import nodes_in
from fairpipe.config.model import Config
from fairpipe.cubes.grid import Floats
from fairpipe.metrics.cubes import Cubes
from fairpipe.statel import syntax as s
from fairpipe.statistics.rare import RareMeans

NAMES = pl.List(pl.String)
# Treating all is the curve's value at 0, and at 1 a false positive weighs infinitely much.
_EDGES = slice(1, bins.BINS - 1)


def is_wanted(config: Config) -> bool:
    nodes = (node for check in config.checks for node in nodes_in(check.outline(config), config))
    return "net_benefit" not in config.statistics and s.Statistic("net_benefit") in nodes


def tables(config: Config, cubes: Cubes) -> Iterator[pl.DataFrame]:
    if not is_wanted(config):
        return
    for by, found in calibration.counted(config, cubes):
        if bins.Ruler.of(cubes.roles(config.label_start)) != bins.PROBABILITIES:
            return
        if bins.are_labels_skewed(cubes, config.label_start, s.Statistic("net_benefit"), by):
            continue
        for place, key in enumerate(found.keys):
            rows, people = (each[:2, place].sum(axis=0) for each in (found.rows, found.people))
            if people.sum() > 1 and people.sum() >= (config.withhold_under or 0):
                curve = _curve(found.weights[:2, place], found.squares[:2, place], config, cubes)
                is_shown = bins.apart(np.ones(bins.BINS + 1, bool), people[None], config)
                yield curve.filter(is_shown[_EDGES]).select(
                    pl.lit(list(by), NAMES).alias("by"),
                    pl.lit(list(key), NAMES).alias("key"),
                    pl.all(),
                    rows=pl.lit(round(rows.sum()), pl.Int64),
                )


def _curve(weights: Floats, squares: Floats, config: Config, cubes: Cubes) -> pl.DataFrame:
    """From one group's sums, by label and slot."""
    thresholds, whole = bins.PROBABILITIES.edges[_EDGES], weights.sum()
    odds, size = thresholds / (1 - thresholds), whole**2 / squares.sum()
    false, true = bins.from_each_edge(weights)[:, _EDGES]
    value = (true - odds * false) / whole
    of_false, of_true = bins.from_each_edge(squares)[:, _EDGES]
    spread = of_true * (1 - value) ** 2 + of_false * (odds + value) ** 2
    spread += (squares.sum() - of_true - of_false).clip(0) * value**2
    variance, sizes = spread / whole**2 * size / (size - 1), np.full_like(value, size)
    sample = RareMeans(
        *map(torch.from_numpy, (value, variance, sizes)),
        rise=torch.from_numpy(1 - value),
        fall=torch.from_numpy(value + odds),
    )
    negatives, positives = weights.sum(axis=1)
    columns = {
        "threshold": thresholds,
        "net_benefit": value,
        **calibration.interval(sample, config, cubes),
        "treat_all": (positives - odds * negatives) / whole,
    }
    return pl.DataFrame(columns).fill_nan(None)
