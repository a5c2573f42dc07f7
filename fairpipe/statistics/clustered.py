"""Estimates from rows that come in clusters, by Korn and Graubard's effective sample size."""

from dataclasses import dataclass, replace
from math import inf, nan
from typing import TypeAlias

import torch
from torch import Tensor

from fairpipe.statistics.bootstrap import Resampled
from fairpipe.statistics.cluster_sums import Spread
from fairpipe.statistics.estimates import Limits, Means, Rates, critical_t, critical_z

Sample: TypeAlias = Rates | Means | Resampled
"""Estimates from independent rows."""

FEWEST_DEGREES = 1.5
"""Of freedom, for any limits at all. It takes three clusters of like size."""
# Two groups that agree in every cluster seen may still differ in some that were not.
_UNSEEN_DIFFERENCES = 3.0
_NOTHING = 1e-12


@dataclass(frozen=True)
class Clustered:
    rows: Sample
    effective: Sample
    """As many independent rows as the clusters are worth."""
    freedom: Tensor
    correlations: Tensor
    """Of all the groups that there were before any `take`."""
    places: Tensor
    spread: Spread

    @staticmethod
    def of(sample: Sample, spread: Spread) -> "Clustered":
        effective = sample.grown(1 / design_effect(spread, sample))
        if isinstance(effective, Means):
            rows, clusters = effective.skewness, torch.from_numpy(spread.skewness)
            assert rows is not None
            effective = replace(effective, skewness=rows.where(rows**2 > clusters**2, clusters))
        covariance, count = torch.from_numpy(spread.covariance), len(spread.variance)
        if covariance.shape[1] < count:
            correlations = covariance[0].nan_to_num(-1).expand(count, count)
        else:
            error, step = effective.noise.sqrt(), effective.step.nan_to_num(0, 0)
            doubt = _UNSEEN_DIFFERENCES * step[:, None] * step
            covariance = covariance - torch.minimum(covariance.clamp(min=0), doubt)
            correlations = (covariance / (error[:, None] * error)).nan_to_num(0).clamp(-1, 1)
        freedom = torch.from_numpy(spread.freedom).nan_to_num(0, 0)
        return Clustered(sample, effective, freedom, correlations, torch.arange(count), spread)

    @property
    def value(self) -> Tensor:
        return self.effective.value

    @property
    def step(self) -> Tensor:
        return self.effective.step

    @property
    def noise(self) -> Tensor:
        return self.effective.noise

    def correlation(self, first: Tensor, second: Tensor) -> Tensor:
        return self.correlations[self.places[first], self.places[second]]

    def error_of_difference(self, group: int, other: int) -> float:
        """CR2's, as it is before any caution. NaN where the covariances were not kept."""
        (first, second), spread = self.places[[group, other]].tolist(), self.spread
        together = spread.covariance[first, min(second, spread.covariance.shape[1] - 1)]
        return float(abs(spread.variance[first] + spread.variance[second] - 2 * together) ** 0.5)

    def shown(self, alpha: float) -> Limits:
        ends = self.at(alpha / 2).shown(alpha)
        return Limits(*(end.masked_fill(self.freedom < FEWEST_DEGREES, nan) for end in ends))

    def limits(self, tail: float) -> Limits:
        (low, high), are_few = self.at(tail).limits(tail), self.freedom < FEWEST_DEGREES
        return Limits(low.masked_fill(are_few, -inf), high.masked_fill(are_few, inf))

    def at(self, tail: float) -> Sample:
        """Fewer rows still, so that the normal quantile gives the margin of Student's."""
        factor = inflation(self.freedom, tail)
        if isinstance(means := self.effective, Means):
            return replace(means, variance=means.variance * factor)
        return means.grown(1 / factor)

    def take(self, groups: Tensor) -> "Clustered":
        rows, effective = self.rows.take(groups), self.effective.take(groups)
        freedom, places = self.freedom[groups], self.places[groups]
        return replace(self, rows=rows, effective=effective, freedom=freedom, places=places)

    def grown(self, factor: float | Tensor) -> "Clustered":
        freedom = (self.freedom + 1) * factor - 1
        return replace(self, effective=self.effective.grown(factor), freedom=freedom)


def design_effect(spread: Spread, sample: Sample | None = None) -> Tensor:
    """How many rows are worth one independent row. Clusters never add confidence.

    A few cases of the rarer outcome cannot show how much it gathers in clusters. So one more is
    counted, which gathers as much as it can: a rate of 0 rests on the clusters alone.
    """
    cases, clusters = torch.from_numpy(spread.cases), torch.from_numpy(spread.clusters)
    seen = torch.from_numpy(spread.effect).nan_to_num(1, 1).clamp(min=1)
    rarer = cases
    if isinstance(sample, Rates):
        rarer = cases * torch.minimum(sample.share, 1 - sample.share)
    elif isinstance(sample, Resampled):
        rarer = sample.noise / sample.step**2
    feared = (rarer + cases / clusters) / (rarer / seen + 1)
    return torch.fmax(seen, feared)


def inflation(freedom: Tensor, tail: float) -> Tensor:
    """What a variance is multiplied by for being estimated with these degrees of freedom."""
    student = critical_t(tail, freedom.clamp(min=FEWEST_DEGREES))
    factor = (student / critical_z(tail)) ** 2
    return factor.masked_fill(~(freedom >= FEWEST_DEGREES), 1 / _NOTHING)
