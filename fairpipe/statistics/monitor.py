"""Evidence against a bound on a disparity, valid however often it is looked at.

This is testing by betting (Chugg, Cortes-Gomez, Wilder and Ramdas, NeurIPS 2023), here on daily
counts. Take two groups with rates p and q, and the claim r·p − q ≤ g. On a day with m and n
rows, stake a = λ·n/(m+n) on each row of the first and b = λ·m/(m+n) on each of the second, so
that a·m = b·n = s. With any c and d that are fixed before the day, the wealth is multiplied by

    Π (1 + a·r·(x − c)) · Π (1 − b·(y − d)) · exp(−s·(g − r·c + d)).

As 1 + u ≤ exp(u), that has a mean of exp(s·(r·p − q − g)) ≤ 1 at most, whatever the day's rates
are. So by Ville's inequality the wealth ever reaches 1/α with a chance of α at most. The same
holds for the sum of many such bets that share one unit of capital: one for each ordered pair of
groups, each λ, and each starting day, so that a long fair past does not hide a new gap.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

STAKES = tuple(0.9 / 2**step for step in range(10))
ELEMENTS_AT_ONCE = 1 << 20
PATIENCE = 100
"""Half the capital is bet from the first day. Half the rest has joined after this many more."""


@dataclass(frozen=True)
class Wealth:
    log_total: Tensor
    """(..., days): the logarithm of the evidence after each day."""
    leader: Tensor
    """(..., days): the pair with most of it, as a row of the pairs given."""


def wealth(
    hits: Tensor,
    trials: Tensor,
    pairs: Tensor,
    *,
    max_gap: float = 0.0,
    min_ratio: float = 1.0,
    bet_on: Tensor | None = None,
) -> Wealth:
    """Bet against `min_ratio · high − low <= max_gap` for each (high, low) of `pairs`.

    `hits` and `trials` are (..., days, groups). Pairs outside the mask `bet_on` get their share
    of the capital, but their wealth does not count.
    """
    hits, trials = hits.double(), trials.double()
    stakes = hits.new_tensor(STAKES)
    # Centring on the rate so far changes nothing in the mean, and takes out most of the variance.
    centres = (hits.cumsum(-2) - hits + 0.5) / (trials.cumsum(-2) - trials + 1)
    # New capital goes to the pairs known by then, so later groups cannot rewrite the past.
    is_open = (trials.cumsum(-2) > 0)[..., pairs].all(-1)
    open_pairs = is_open.sum(-1, keepdim=True).double()
    share = _capital((open_pairs > 0).double().cumsum(-2)) / (open_pairs * len(STAKES))
    log_fresh = share.where(is_open, 0.0).log()

    by_pair = []
    at_once = max(1, ELEMENTS_AT_ONCE // (open_pairs.numel() * len(STAKES)))
    for start in range(0, len(pairs), at_once):
        some, fresh = pairs[start : start + at_once], log_fresh[..., start : start + at_once]
        first, second = (
            [each[..., groups, None] for each in (hits, trials, centres)] for groups in some.T
        )
        growth = _log_growth(first, second, stakes, max_gap, min_ratio)
        grown = growth.cumsum(-3)
        # Capital that joins on a day has missed the growth before it.
        logs = grown + (fresh[..., None] - (grown - growth)).logcumsumexp(-3)
        by_pair.append(logs.logsumexp(-1))
    logs = torch.cat(by_pair, -1)
    logs = logs if bet_on is None else logs.where(bet_on, -torch.inf)
    return Wealth(logs.logsumexp(-1), logs.argmax(-1))


def _capital(age: Tensor) -> Tensor:
    """What joins on each day from the first. It sums to 1 over all time."""
    later = PATIENCE / ((PATIENCE + age - 2) * (PATIENCE + age - 1))
    return torch.where(age == 1, 1.0, later) / 2


def _log_growth(
    first: list[Tensor], second: list[Tensor], stakes: Tensor, gap: float, ratio: float
) -> Tensor:
    (x, m, c), (y, n, d) = first, second
    a, b = (stakes * other / (m + n).clamp(min=1) for other in (n, m))
    return (
        x * torch.log1p(a * ratio * (1 - c))
        + (m - x) * torch.log1p(-a * ratio * c)
        + y * torch.log1p(-b * (1 - d))
        + (n - y) * torch.log1p(b * d)
        - a * m * (gap - ratio * c + d)
    )
