"""How often the outcome is positive at each level of the score, in each group."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from fairpipe.audit.profiles import bins
from fairpipe.config.model import Config
from fairpipe.metrics.cubes import Cubes
from fairpipe.statel.syntax import Grouping

BANDS = 10
MOST_GROUPINGS = 2
SCHEMA = pl.Schema(
    {
        "by": pl.List(pl.String),
        "key": pl.List(pl.String),
        "is_probability": pl.Boolean(),
        "score_from": pl.Float64(),
        "score": pl.Float64(),
        "base_rate": pl.Float64(),
        "rows": pl.Int64(),
    }
)


def groupings(config: Config) -> list[Grouping]:
    if config.columns.label is None:
        return []
    singles: list[Grouping] = [by for by in config.groups if len(by) == 1]
    return singles[:MOST_GROUPINGS] or [()]


def tables(config: Config, cubes: Cubes) -> Iterator[pl.DataFrame]:
    scope = config.label_start
    for by in groupings(config):
        ruler, found = bins.Ruler.of(cubes.roles(scope)), bins.histograms(cubes, scope, by)
        # A score beyond the ruler has no known place.
        if found is None or found.rows[..., [0, -1]].any() or not found.rows[:2].any():
            continue
        weights, rows = found.weights[:2, :, 1:-1], found.rows[:2, :, 1:-1].sum(axis=0)
        starts, scores, band = _bands(ruler, rows.any(axis=0))
        pool = np.eye(band.max() + 1)[band]
        total, positive = weights.sum(axis=0) @ pool, weights[bins.POSITIVE] @ pool
        mean, sizes = (weights.sum(axis=0) * scores) @ pool, rows @ pool
        records = [
            (
                by,
                found.keys[cell[0]],
                ruler == bins.PROBABILITIES,
                starts[band == cell[1]][0],
                mean[cell] / total[cell],
                positive[cell] / total[cell],
                round(sizes[cell]),
            )
            for cell in zip(*np.nonzero(total), strict=True)
        ]
        yield pl.DataFrame(records, SCHEMA, orient="row")


def _bands(ruler: bins.Ruler, is_used: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each bin: where it starts, the score that stands for it, and the band it is pooled in."""
    starts, places = ruler.edges[:-1], np.arange(bins.BINS)
    middles = starts + float(ruler.step) / 2
    if ruler == bins.PROBABILITIES:
        return starts, middles.clip(max=1), (places // (bins.BINS // BANDS)).clip(max=BANDS - 1)
    if is_used.sum() <= BANDS + 2:
        # Deciles and grades lie on the edges.
        return starts, starts, places
    first, *_, last = np.flatnonzero(is_used)
    return starts, middles, (places - first).clip(0) // -((first - last - 1) // BANDS)
