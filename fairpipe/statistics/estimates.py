"""Rates and means of many groups at once, with how far the population's values may lie from them.

`shown` is the interval that a table displays. `limits` is the one that verdicts rest on: it is
wider, and each of its ends is wrong with probability at most `tail`, in small samples too.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import inf, nan
from statistics import NormalDist
from typing import Any, NamedTuple, Protocol, Self

import torch
from torch import Tensor

FEWEST_ROWS_FOR_A_MEAN = 30
# The square of a normal error has skewness 2.83.
_SKEWNESS_ALLOWED = 3.0
# A variance this small beside the mean square is what rounding leaves of zero.
_ROUNDING = 1e-13


class Limits(NamedTuple):
    low: Tensor
    high: Tensor


class Estimates(Protocol):
    """One statistic in groups that share no row. Groups lie along the last dimension."""

    @property
    def value(self) -> Tensor: ...

    @property
    def step(self) -> Tensor:
        """How far one more row may move the value."""

    def shown(self, alpha: float) -> Limits:
        """NaN where there is no interval."""

    def limits(self, tail: float) -> Limits:
        """Infinite where the rows set no limit."""

    def take(self, groups: Tensor) -> Self: ...

    def grown(self, factor: float) -> Self:
        """The same values, had they come from `factor` times the rows."""


def critical_z(tail: float) -> float:
    return -NormalDist().inv_cdf(tail)


@dataclass(frozen=True)
class Curve:
    """A ratio of sums over two kinds of row, as a rising function of the first kind's share."""

    hit_numerator: float = 1.0
    hit_denominator: float = 1.0
    miss_numerator: float = 0.0
    miss_denominator: float = 1.0

    def __call__(self, share: Tensor) -> Tensor:
        if self == _IDENTITY:
            return share
        numerator = share * self.hit_numerator + (1 - share) * self.miss_numerator
        return numerator / self._denominator(share)

    def slope(self, share: Tensor) -> Tensor:
        rise = (
            self.hit_numerator * self.miss_denominator - self.miss_numerator * self.hit_denominator
        )
        return rise / self._denominator(share) ** 2

    def _denominator(self, share: Tensor) -> Tensor:
        return share * self.hit_denominator + (1 - share) * self.miss_denominator


_IDENTITY = Curve()


@dataclass(frozen=True)
class Rates:
    """Weights of hits and of misses, and the sums of their squares.

    Where a weight counts cases, each case weighs 1, so the squares equal the weights.
    """

    hits: Tensor
    misses: Tensor
    hit_squares: Tensor
    miss_squares: Tensor
    curve: Curve = _IDENTITY

    @classmethod
    def counted(cls, hits: Tensor, misses: Tensor) -> "Rates":
        return cls(hits, misses, hits, misses)

    @property
    def is_counted(self) -> bool:
        """Whether these are whole numbers of cases, as exact tests need."""
        pairs = (self.hits, self.hit_squares), (self.misses, self.miss_squares)
        return all(torch.equal(weights.round(), squares) for weights, squares in pairs)

    @property
    def is_proportion(self) -> bool:
        return self.curve == _IDENTITY

    @cached_property
    def total(self) -> Tensor:
        return self.hits + self.misses

    @cached_property
    def share(self) -> Tensor:
        return self.hits / self.total

    @property
    def value(self) -> Tensor:
        return self.curve(self.share)

    @property
    def size(self) -> Tensor:
        """Kish's effective sample size."""
        total = self.total
        if self._is_unweighted:
            return total
        return total * (total / (self.hit_squares + self.miss_squares))

    @property
    def variance(self) -> Tensor:
        """Of the share."""
        share = self.share
        return (self.hit_squares * (1 - share) ** 2 + self.miss_squares * share**2) / self.total**2

    @property
    def cautious_size(self) -> Tensor:
        """Kish's size is too large where the rarer outcome has the heavier weights."""
        if self._is_unweighted:
            return self.total
        return torch.fmin(self.size, self.share * (1 - self.share) / self.variance)

    @property
    def step(self) -> Tensor:
        return self.curve.slope(self.share) / self.cautious_size

    @property
    def _is_unweighted(self) -> bool:
        return self.hit_squares is self.hits and self.miss_squares is self.misses

    def shown(self, alpha: float) -> Limits:
        """Wilson's interval."""
        share, rest = self.share, self.misses / self.total
        pull = self.size.reciprocal().mul_(critical_z(alpha / 2) ** 2 / 2)
        spread = (share * rest).mul_(2).add_(pull).mul_(pull).sqrt_().add_(pull)
        # In this form a rate of 0 or 1 is an end of its interval exactly.
        low = share * share / (share + spread)
        high = 1 - rest * rest / (rest + spread)
        return Limits(self.curve(low), self.curve(high))

    def limits(self, tail: float) -> Limits:
        """Clopper and Pearson's interval."""
        from scipy.special import betaincinv

        size = self.cautious_size
        hits, misses = self.share * size, (1 - self.share) * size

        def least_share(some: Tensor, others: Tensor) -> Tensor:
            least = _once_each(
                lambda pair: betaincinv(pair.real, pair.imag, tail), some, others + 1
            )
            return least.nan_to_num(0)

        return Limits(
            self.curve(least_share(hits, misses)), self.curve(1 - least_share(misses, hits))
        )

    def take(self, groups: Tensor) -> Self:
        return self._each(lambda sums: sums[..., groups])

    def grown(self, factor: float) -> Self:
        return self._each(lambda sums: sums * factor)

    def _each(self, change: Callable[[Tensor], Tensor]) -> Self:
        hits, misses = change(self.hits), change(self.misses)
        if self._is_unweighted:
            return type(self)(hits, misses, hits, misses, self.curve)
        squares = change(self.hit_squares), change(self.miss_squares)
        return type(self)(hits, misses, *squares, self.curve)


def all_shown(samples: Sequence[Estimates], alpha: float) -> Iterator[Limits]:
    """`shown` of each. The rates go together, since the calls cost more than the arithmetic."""
    rates = [sample for sample in samples if isinstance(sample, Rates)]
    if not rates:
        yield from (sample.shown(alpha) for sample in samples)
        return
    sums = zip(*((r.hits, r.misses, r.hit_squares, r.miss_squares) for r in rates), strict=True)
    hits, misses, hit_squares, miss_squares = map(torch.cat, sums)
    ends = Rates(hits, misses, hit_squares, miss_squares).shown(alpha)
    sizes = [sample.hits.numel() for sample in rates]
    shares = zip(*(end.split_with_sizes(sizes) for end in ends), strict=True)
    for sample in samples:
        if isinstance(sample, Rates):
            yield Limits(*map(sample.curve, next(shares)))
        else:
            yield sample.shown(alpha)


def auc_rates(auc: Tensor, positives: Tensor, negatives: Tensor) -> Rates:
    """An AUC varies no more than a rate does in as many rows as the smaller class has."""
    size = torch.minimum(positives, negatives)
    return Rates.counted(auc * size, (1 - auc) * size)


@dataclass(frozen=True)
class Means:
    value: Tensor
    variance: Tensor
    """Of the mean; NaN where the rows show no spread to estimate it from."""
    size: Tensor

    @classmethod
    def from_sums(
        cls, w: Tensor, wx: Tensor, wxx: Tensor, ww: Tensor, wwx: Tensor, wwxx: Tensor
    ) -> "Means":
        """From Σw, Σw·x, Σw·x², Σw², Σw²·x and Σw²·x²."""
        mean, size = wx / w, w * (w / ww)
        spread = wxx / w - mean**2
        by_weights = (wwxx - 2 * mean * wwx + mean**2 * ww) / w**2
        variance = torch.maximum(spread / size, by_weights) * size / (size - 1)
        is_known = (size > 1) & (spread > _ROUNDING * wxx / w)
        return cls(mean, variance.masked_fill(~is_known, nan), size)

    @property
    def step(self) -> Tensor:
        """Values have no bound, so a row is taken to move as far as the allowed skewness has it."""
        return self._if_sound(_SKEWNESS_ALLOWED * (self.variance / self.size).sqrt())

    def shown(self, alpha: float) -> Limits:
        """Student's interval."""
        margin = self._student(alpha / 2) * self.variance.sqrt()
        return Limits(self.value - margin, self.value + margin)

    def limits(self, tail: float) -> Limits:
        """Student's interval, widened by the Edgeworth term for skewness of either sign."""
        skew = _SKEWNESS_ALLOWED * (2 * critical_z(tail) ** 2 + 1) / (6 * self.size.sqrt())
        margin = self._if_sound((self._student(tail) + skew) * self.variance.sqrt())
        return Limits(self.value - margin, self.value + margin)

    def take(self, groups: Tensor) -> Self:
        return type(self)(*(part[..., groups] for part in (self.value, self.variance, self.size)))

    def grown(self, factor: float) -> Self:
        return replace(self, variance=self.variance / factor, size=self.size * factor)

    def _if_sound(self, length: Tensor) -> Tensor:
        return length.masked_fill(length.isnan() | (self.size < FEWEST_ROWS_FOR_A_MEAN), inf)

    def _student(self, tail: float) -> Tensor:
        from scipy.special import stdtrit

        return -_once_each(lambda freedom: stdtrit(freedom, tail), self.size - 1)


def _once_each(
    quantile: Callable[[Any], Any], first: Tensor, second: Tensor | None = None
) -> Tensor:
    """Quantiles are slow and small groups repeat their counts. A pair travels as one complex."""
    import numpy as np

    arguments = first if second is None else torch.complex(first, second)
    # Effective sizes that equal a count up to rounding must be found equal to it.
    distinct, places = np.unique(arguments.cpu().numpy().round(9), return_inverse=True)
    return torch.from_numpy(quantile(distinct)[places.ravel()]).reshape(first.shape).to(first)
