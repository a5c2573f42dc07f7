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
    high, low = pairs.unbind(1)
    stakes = hits.new_tensor(STAKES)
    # Centring on the rate so far changes nothing in the mean, and takes out most of the variance.
    centres = (hits.cumsum(-2) - hits + 0.5) / (trials.cumsum(-2) - trials + 1)
    is_seen = trials.cumsum(-2) > 0
    logs = hits.new_full((*hits.shape[:-2], len(pairs), len(STAKES)), -torch.inf)
    age = torch.zeros_like(hits[..., 0, :1])
    totals, leaders = [], []
    for day in range(hits.shape[-2]):
        # New capital goes to the pairs known by now, so later groups cannot rewrite the past.
        is_open = is_seen[..., day, high] & is_seen[..., day, low]
        open_pairs = is_open.sum(-1, keepdim=True)
        age = age + (open_pairs > 0)
        fresh = torch.where(is_open, _capital(age) / (open_pairs * len(STAKES)), 0.0)
        first, second = (
            [each[..., day, group, None] for each in (hits, trials, centres)]
            for group in (high, low)
        )
        growth = _log_growth(first, second, stakes, max_gap, min_ratio)
        logs = torch.logaddexp(logs, fresh.log()[..., None]) + growth
        by_pair = logs.logsumexp(-1)
        by_pair = by_pair if bet_on is None else by_pair.where(bet_on, -torch.inf)
        totals.append(by_pair.logsumexp(-1))
        leaders.append(by_pair.argmax(-1))
    return Wealth(torch.stack(totals, -1), torch.stack(leaders, -1))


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
