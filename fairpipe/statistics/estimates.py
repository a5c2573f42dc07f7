"""Rates and means of many groups at once, with how far the population's values may lie from them.

`shown` is the interval that a table displays. `limits` is the one that verdicts rest on: it is
wider, and each of its ends is wrong with probability at most `tail`, in small samples too.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from math import inf, nan
from statistics import NormalDist
from typing import Any, NamedTuple, Protocol, Self

import torch
from torch import Tensor

FEWEST_ROWS_FOR_A_MEAN = 30
# The square of a normal error has skewness 2.83.
_SKEWNESS_ALLOWED = 3.0
# The samples that mislead are those that lack their largest values, and so understate the skewness.
# These two make up for it; benchmarks/calibration.py shows for which tails.
_SKEWNESS_UNDERSTATED, _ROWS_TO_DOUBLE_IT = 30.0, 15
# A variance that the rows show is raised by this many rows that pull as far as any can.
_UNSEEN_ROWS = 6.0
# A variance this small beside the mean square is what rounding leaves of zero.
ROUNDING = 1e-13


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

    @property
    def noise(self) -> Tensor:
        """The value's sampling variance."""

    def shown(self, alpha: float) -> Limits:
        """NaN where there is no interval."""

    def limits(self, tail: float) -> Limits:
        """Infinite where the rows set no limit."""

    def take(self, groups: Tensor) -> Self: ...

    def grown(self, factor: float | Tensor) -> Self:
        """The same values, had they come from `factor` times the rows."""


def critical_z(tail: float) -> float:
    return -NormalDist().inv_cdf(tail)


def critical_t(tail: float, freedom: Tensor) -> Tensor:
    from scipy.special import stdtrit

    return -_once_each(lambda each: stdtrit(each, tail), freedom)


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
    gain: Tensor | None = None
    """How far `narrowed` has shrunk the squares."""

    @classmethod
    def counted(cls, hits: Tensor, misses: Tensor) -> "Rates":
        return cls(hits, misses, hits, misses)

    @property
    def is_counted(self) -> bool:
        """Whether these are whole numbers of cases, as exact tests need."""
        pairs = (self.hits, self.hit_squares), (self.misses, self.miss_squares)
        # Scores that happen to add up to a whole number are not that many cases.
        return self.gain is None and all(torch.equal(w.round(), squares) for w, squares in pairs)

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
        step = self.curve.slope(self.share) / self.cautious_size
        return step if self.gain is None else step * self.gain

    @property
    def noise(self) -> Tensor:
        return self.curve.slope(self.share) ** 2 * self.variance

    def narrowed(self, noise: Tensor) -> Self:
        """With as many coins as would give this variance, where that is more than it has rows."""
        share, step = self.share, self.step
        of_coins = share * (1 - share) * self.cautious_size * step**2
        unseen = _UNSEEN_ROWS * (torch.maximum(share, 1 - share) * step) ** 2
        gain = (of_coins / (noise + unseen)).nan_to_num(1, 1).clamp(min=1)
        squares = self.hit_squares / gain, self.miss_squares / gain
        return type(self)(self.hits, self.misses, *squares, self.curve, gain)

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
        gain = None if self.gain is None else self.gain[..., groups]
        return self._each(lambda sums: sums[..., groups], gain)

    def grown(self, factor: float | Tensor) -> Self:
        return self._each(lambda sums: sums * factor, self.gain)

    def _each(self, change: Callable[[Tensor], Tensor], gain: Tensor | None) -> Self:
        hits, misses = change(self.hits), change(self.misses)
        if self._is_unweighted:
            return type(self)(hits, misses, hits, misses, self.curve)
        squares = change(self.hit_squares), change(self.miss_squares)
        return type(self)(hits, misses, *squares, self.curve, gain)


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
    skewness: Tensor | None = None
    """Of the mean, and not of a row: it is 1 where a single large value makes all the variance."""

    @classmethod
    def from_sums(
        cls,
        w: Tensor,
        wx: Tensor,
        wxx: Tensor,
        ww: Tensor,
        wwx: Tensor,
        wwxx: Tensor,
        wwxxx: Tensor | None = None,
    ) -> "Means":
        """From Σw, Σw·x, Σw·x², Σw², Σw²·x, Σw²·x² and Σw²·x³."""
        mean, size = wx / w, w * (w / ww)
        spread = wxx / w - mean**2
        second = wwxx - 2 * mean * wwx + mean**2 * ww
        variance = torch.maximum(spread / size, second / w**2) * size / (size - 1)
        is_known = (size > 1) & (spread > ROUNDING * wxx / w)
        skewness = None
        if wwxxx is not None:
            third = wwxxx - 3 * mean * wwxx + 3 * mean**2 * wwx - mean**3 * ww
            is_clear = third.abs() > ROUNDING * wwxxx.abs()
            skewness = (third * is_clear * (ww / w) / second**1.5).nan_to_num(0)
        return cls(mean, variance.masked_fill(~is_known, nan), size, skewness)

    @property
    def noise(self) -> Tensor:
        return self.variance

    @property
    def step(self) -> Tensor:
        """Values have no bound, so a row is taken to move as far as the allowed skewness has it."""
        return self._if_sound(torch.maximum(self._allowed(-1), self._allowed(1)) * self._error)

    def narrowed(self, noise: Tensor) -> Self:
        variance = torch.minimum(self.variance, noise.nan_to_num(inf))
        # The largest values stay as they are, beside a smaller error.
        rise = (self.variance / variance).sqrt()
        return replace(self, variance=variance, skewness=self._skewness * rise)

    def shown(self, alpha: float) -> Limits:
        """Student's interval."""
        margin = self._student(alpha / 2) * self._error
        return Limits(self.value - margin, self.value + margin)

    def limits(self, tail: float) -> Limits:
        """Student's interval, widened by the Edgeworth term for the skewness that is allowed."""
        student, edgeworth = self._student(tail), (2 * critical_z(tail) ** 2 + 1) / 6
        below, above = (
            self._if_sound((student + edgeworth * self._allowed(side)) * self._error)
            for side in (-1, 1)
        )
        return Limits(self.value - below, self.value + above)

    def take(self, groups: Tensor) -> Self:
        parts = {each.name: getattr(self, each.name) for each in fields(self)}
        return replace(self, **{k: v[..., groups] for k, v in parts.items() if v is not None})

    def grown(self, factor: float | Tensor) -> Self:
        variance, skewness = self.variance / factor, self._skewness / factor**0.5
        return replace(self, variance=variance, size=self.size * factor, skewness=skewness)

    @property
    def _error(self) -> Tensor:
        return self.variance.sqrt()

    @property
    def _skewness(self) -> Tensor:
        return torch.zeros_like(self.value) if self.skewness is None else self.skewness

    def _allowed(self, side: int) -> Tensor:
        """The skewness of the mean towards one side that the limits allow for."""
        seen = (side * self._skewness).clamp(0, 1)
        feared = _SKEWNESS_UNDERSTATED * seen**2 * (1 + _ROWS_TO_DOUBLE_IT / self.size)
        return torch.maximum(_SKEWNESS_ALLOWED / self.size.sqrt(), feared)

    def _if_sound(self, length: Tensor) -> Tensor:
        return length.masked_fill(length.isnan() | (self.size < FEWEST_ROWS_FOR_A_MEAN), inf)

    def _student(self, tail: float) -> Tensor:
        return critical_t(tail, self.size - 1)


def _once_each(
    quantile: Callable[[Any], Any], first: Tensor, second: Tensor | None = None
) -> Tensor:
    """Quantiles are slow and small groups repeat their counts. A pair travels as one complex."""
    import numpy as np

    arguments = first if second is None else torch.complex(first, second)
    # Effective sizes that equal a count up to rounding must be found equal to it.
    distinct, places = np.unique(arguments.cpu().numpy().round(9), return_inverse=True)
    return torch.from_numpy(quantile(distinct)[places.ravel()]).reshape(first.shape).to(first)
