"""Limits for the gap and the ratio across groups, from limits for each pair of groups.

A pair's limits combine the two groups' own (the method of variance estimates recovery). That a
disparity is *at least* so large may be shown by any pair, so those limits share the error rate.
That it is *at most* so large fails only if the one truly worst pair errs, so those need not.
"""

from collections.abc import Callable
from math import inf
from typing import Literal, NamedTuple

import torch
from torch import Tensor

from fairpipe.statistics.cluster_sums import MOST_CORRELATED
from fairpipe.statistics.clustered import Clustered
from fairpipe.statistics.estimates import Estimates, Limits

Kind = Literal["gap", "ratio"]
Direction = Literal["below", "above"] | None
"""The one side of the reference that counts. A gap may then be negative, and a ratio over 1."""

_FEW_GROUPS = 64
_PAIRS_AT_ONCE = 10**6


class End(NamedTuple):
    """Values, and how far below or above each its limit lies."""

    value: Tensor
    margin: Tensor
    clustered: Clustered | None = None
    places: Tensor | None = None
    """Among the groups of `clustered`."""

    def take(self, groups: Tensor) -> "End":
        return End(self.value[..., groups], self.margin[..., groups], self.clustered, groups)

    def shared_with(self, other: "End") -> Tensor | float:
        """The product of both margins and the correlation that shared clusters bring."""
        if self.clustered is None or self.places is None or other.places is None:
            return 0.0
        correlation = self.clustered.correlation(self.places, other.places)
        return (correlation * self.margin * other.margin).nan_to_num(0, 0, 0)


def disparity_limits(
    kind: Kind,
    groups: Estimates,
    alpha: float,
    reference: int | None = None,
    direction: Direction = None,
) -> Limits:
    """An interval that misses the population's disparity with probability at most `alpha`."""
    value = groups.value
    count = value.shape[-1]
    ordered_pairs = count * (count - 1) if reference is None else 2 * (count - 1)
    ordered_pairs //= 2 if direction else 1
    # With two groups this is an ordinary two-sided interval, folded at zero.
    sharing = 1 if count == 2 else ordered_pairs
    single = groups.limits(alpha / 2)
    joint = single if sharing == 1 else groups.limits(alpha / 2 / sharing)
    clustered = groups if isinstance(groups, Clustered) else None
    margins = value - single.low, single.high - value, value - joint.low, joint.high - value
    below, above, far_below, far_above = (End(value, margin, clustered) for margin in margins)
    least = least_difference if kind == "gap" else _least_quotient
    shown = _largest(least, far_below, far_above, reference, direction, -1)
    possible = _largest(lambda a, b: -least(b, a), above, below, reference, direction, 1)
    if direction:
        return Limits(shown, possible) if kind == "gap" else Limits(-possible, 1 / shown)
    if kind == "gap":
        return Limits(shown.clamp(min=0), possible)
    return Limits((-possible).clamp(max=1), 1 / shown.clamp(min=1))


def least_difference(first: End, second: End) -> Tensor:
    """The lower limit of first − second, from the first's lower and the second's upper margin."""
    square = first.margin**2 + second.margin**2 - 2 * first.shared_with(second)
    return first.value - second.value - square.clamp(min=0).sqrt()


def _least_quotient(first: End, second: End) -> Tensor:
    """The largest r for which first − r·second is shown not to be negative."""
    top = (first.value**2 - first.margin**2).clamp(min=0)
    bottom = second.value**2 - second.margin**2
    product = first.value * second.value - first.shared_with(second)
    return (top / (product + (product**2 - top * bottom).clamp(min=0).sqrt())).nan_to_num(0, inf)


def _largest(
    compare: Callable[[End, End], Tensor],
    high: End,
    low: End,
    reference: int | None,
    direction: Direction,
    sign: int,
) -> Tensor:
    """The largest comparison of two different groups.

    It must rise with the first value and fall with the second, and follow both margins in the
    direction of `sign`. Then only the groups that no others beat on both counts can attain it.
    """
    everyone = torch.arange(high.value.shape[-1])
    if reference is not None:
        others, own = everyone[everyone != reference], everyone[[reference]]
        ways = compare(high.take(others), low.take(own)), compare(high.take(own), low.take(others))
        return (ways[direction == "below"] if direction else torch.maximum(*ways)).amax(-1)
    firsts = seconds = everyone
    most = _FEW_GROUPS if high.clustered is None else MOST_CORRELATED
    if len(everyone) > most and high.value.dim() == 1:
        firsts = _contenders(high.value, sign * high.margin)
        seconds = _contenders(-low.value, sign * low.margin)
    best = []
    for some in torch.split(firsts, max(1, _PAIRS_AT_ONCE // len(seconds))):
        pairs = compare(high.take(some[:, None]), low.take(seconds[None]))
        best.append(pairs.masked_fill(some[:, None] == seconds, -inf).amax((-2, -1)))
    return torch.stack(best).amax(0)


def _contenders(first: Tensor, second: Tensor) -> Tensor:
    """The Pareto front, and the front of the rest, since no group is paired with itself."""
    order = second.argsort(descending=True, stable=True)
    order = order[first[order].argsort(descending=True, stable=True)]
    fronts = []
    for _ in range(2):
        record = second[order].cummax(0).values
        is_record = torch.ones_like(order, dtype=torch.bool)
        is_record[1:] = record[1:] > record[:-1]
        fronts.append(order[is_record])
        order = order[~is_record]
    return torch.cat(fronts)
