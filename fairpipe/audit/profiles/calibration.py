"""How often the outcome is positive at each level of the score, in each group."""

from collections.abc import Iterator

import numpy as np
import polars as pl
import torch

from fairpipe.audit.profiles import bins
from fairpipe.config.model import Config
from fairpipe.cubes.cube import carriers
from fairpipe.cubes.grid import Floats, Indices
from fairpipe.metrics.clusters import has_clusters
from fairpipe.metrics.cubes import Cubes
from fairpipe.metrics.samples import shown_alpha
from fairpipe.statel.syntax import Grouping
from fairpipe.statistics.estimates import Estimates, Rates

BANDS = 10
MOST_GROUPINGS = 2
NAMES = pl.List(pl.String)


def groupings(config: Config) -> list[Grouping]:
    if config.columns.label is None:
        return []
    singles: list[Grouping] = [by for by in config.groups if len(by) == 1]
    return singles[:MOST_GROUPINGS] or [()]


def counted(config: Config, cubes: Cubes) -> Iterator[tuple[Grouping, bins.Histograms]]:
    for by in groupings(config):
        found = bins.histograms(cubes, config.label_start, by, sums_scores=True)
        # A score beyond the ruler is on some other scale.
        if found is not None and found.rows[:2].any() and not found.rows[..., [0, -1]].any():
            yield by, found


def tables(config: Config, cubes: Cubes) -> Iterator[pl.DataFrame]:
    roles = cubes.roles(config.label_start)
    for by, found in counted(config, cubes):
        ruler = bins.Ruler.of(roles)
        band = _bands(ruler, found)
        pool = np.eye(band.max() + 1)[band]
        weights, squares, scores, rows = (
            each[:2, :, 1:-1] @ pool
            for each in (found.weights, found.squares, found.scores, found.rows)
        )
        total = weights.sum(axis=0)
        sums = {"size": rows.sum(axis=0), "w": total, "w2": squares.sum(axis=0)}
        people = carriers(roles, sums.__getitem__)
        cells = groups, bands = np.nonzero(total * (people >= (config.withhold_under or 0)))
        misses, hits, miss_squares, hit_squares = (
            torch.from_numpy(each[cells]) for each in (*weights, *squares)
        )
        rates = Rates(hits, misses, hit_squares, miss_squares)
        columns = {
            "by": pl.Series([by] * len(groups), dtype=NAMES),
            "key": pl.Series(found.keys, dtype=NAMES).gather(groups),
            "is_probability": ruler == bins.PROBABILITIES,
            "score_from": ruler.edges[pool.argmax(axis=0)][bands],
            "score": scores.sum(axis=0)[cells] / total[cells],
            "base_rate": rates.value.numpy(),
            "rows": sums["size"][cells].round().astype(np.int64),
            **interval(rates, config, cubes),
        }
        yield pl.DataFrame(columns).fill_nan(None)


def interval(sample: Estimates, config: Config, cubes: Cubes) -> dict[str, Floats]:
    """NaN with clusters, since the bins are not summed by them."""
    low, high = (end.numpy() for end in sample.shown(shown_alpha(config.confidence)))
    if has_clusters(cubes, config.label_start):
        low = high = np.full_like(low, np.nan)
    return {"low": low, "high": high}


def _bands(ruler: bins.Ruler, found: bins.Histograms) -> Indices:
    """The band that each bin is pooled in."""
    places, rows = np.arange(bins.BINS), found.rows[:2, :, 1:-1].sum(axis=(0, 1))
    if ruler == bins.PROBABILITIES:
        tenths = (places // (bins.BINS // BANDS)).clip(max=BANDS - 1)
        expected = found.scores[:2, :, 1:-1].sum(axis=(0, 1))
        if 2 * rows[tenths == 0].sum() <= rows.sum() or not expected.any():
            return tenths
        # Tenths would put a rare outcome in one band. These expect equally many events.
        before = (expected.cumsum() - expected) / expected.sum()
        return np.asarray(before * BANDS, np.intp).clip(max=BANDS - 1)
    if np.count_nonzero(rows) <= BANDS + 2:
        # Deciles and grades.
        return places
    first, *_, last = np.flatnonzero(rows)
    bands: Indices = (places - first).clip(0) // -((first - last - 1) // BANDS)
    return bands
