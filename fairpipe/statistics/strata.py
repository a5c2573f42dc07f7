"""Comparing like with like: groups within strata."""

from dataclasses import dataclass
from math import exp, isfinite, sqrt

import torch
from torch import Tensor

from fairpipe.statistics.estimates import critical_z
from fairpipe.statistics.significance import normal_p


@dataclass(frozen=True)
class CommonOdds:
    """One group against another over all strata. A figure that the counts do not give is None."""

    odds_ratio: float | None
    """Mantel and Haenszel's."""
    low: float | None
    """With `high`, Robins, Breslow and Greenland's interval."""
    high: float | None
    risk_ratio: float | None
    p: float | None
    """Cochran, Mantel and Haenszel's test that the odds ratio is 1."""
    homogeneity_p: float | None
    """Breslow and Day's test that all strata have the same odds ratio."""


def common_odds(
    hits: Tensor, misses: Tensor, other_hits: Tensor, other_misses: Tensor, alpha: float
) -> CommonOdds:
    """From each stratum's counts."""
    shared = (hits + misses > 0) & (other_hits + other_misses > 0)
    a, b, c, d = (counts[shared] for counts in (hits, misses, other_hits, other_misses))
    total = a + b + c + d
    risk_ratio = float((a * (c + d) / total).sum() / (c * (a + b) / total).sum())

    variance = float(((a + b) * (c + d) * (a + c) * (b + d) / total**2 / (total - 1)).nansum())
    excess = float((a - (a + b) * (a + c) / total).sum())
    p = normal_p(excess / sqrt(variance)) if variance > 0 else None

    along, across = a * d / total, b * c / total
    odds_ratio = float(along.sum() / across.sum())
    if not 0 < odds_ratio < torch.inf:
        return CommonOdds(_finite(odds_ratio), None, None, _finite(risk_ratio), p, None)
    on_diagonal = (a + d) / total
    leverage = along / along.sum() + across / across.sum()
    log_variance = leverage * (on_diagonal / along.sum() + (1 - on_diagonal) / across.sum()) / 2
    factor = exp(min(critical_z(alpha / 2) * sqrt(log_variance.sum()), 700))
    return CommonOdds(
        odds_ratio,
        odds_ratio / factor,
        odds_ratio * factor,
        _finite(risk_ratio),
        p,
        _breslow_day(a, b, c, d, odds_ratio),
    )


def _breslow_day(a: Tensor, b: Tensor, c: Tensor, d: Tensor, odds_ratio: float) -> float | None:
    telling = (a + c > 0) & (b + d > 0)
    a, b, c, d = a[telling], b[telling], c[telling], d[telling]
    if len(a) < 2:
        return None
    # The count that has the common odds ratio and these margins solves a quadratic.
    size, hits = a + b, a + c
    linear = d - a + odds_ratio * (size + hits)
    constant = odds_ratio * size * hits
    expected = 2 * constant / (linear + (linear**2 + 4 * (1 - odds_ratio) * constant).sqrt())
    shift = expected - a
    precision = 1 / expected + 1 / (b - shift) + 1 / (c - shift) + 1 / (d + shift)
    statistic = (shift**2 * precision).sum()
    return _finite(float(torch.special.gammaincc(a.new_tensor((len(a) - 1) / 2), statistic / 2)))


def common_mix(totals: Tensor) -> Tensor:
    """Each stratum's weight, from the denominators as (groups, strata).

    A stratum with one group has nothing to compare, and weighs nothing.
    """
    return totals.sum(0) * ((totals > 0).sum(0) > 1)


def standardising_factors(totals: Tensor) -> Tensor:
    """What to multiply the weights by, for every group to have the common mix of strata."""
    return torch.where(totals > 0, common_mix(totals) / totals, 0)


def further_noise(values: Tensor, sizes: Tensor, mix: Tensor, pooled: Tensor, kind: str) -> Tensor:
    """What each standardised value's variance has besides that seen within the strata.

    `values` and `sizes` are (groups, strata), and `pooled` is the variance without strata.
    """
    values, sizes, mix = values[:, mix > 0], sizes[:, mix > 0], mix[mix > 0] / mix.sum()
    # A cell's own mean hides one row's worth of its variance, and so all of a single row's.
    parts = mix**2 / sizes
    hidden = pooled * (parts / sizes).sum(-1) / parts.sum(-1)
    # The mix is drawn too, which matters as far as the disparity differs between the strata.
    whole = (values @ mix)[:, None]
    scale = whole if kind == "ratio" else torch.ones_like(whole)
    apart = (values - whole) / scale
    apart = (apart - apart.nanmean(0)) * scale
    return hidden + 2 * (apart**2 @ mix) / sizes.nansum()


def _finite(value: float) -> float | None:
    return value if isfinite(value) else None
