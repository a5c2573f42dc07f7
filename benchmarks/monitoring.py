"""How often a monitor cries wolf in simulated years, and how soon it finds a real gap."""

import math
from collections.abc import Sequence
from itertools import permutations

import numpy as np
import torch

from benchmarks.harness import report
from fairpipe.statistics.monitor import wealth

NIGHTS, ALPHA, BOUND, YEARS = 365, 0.05, 0.1, 2_000


def simulate(
    rates: Sequence[float], rows: int, years: int, fair_nights: int = 0, drift: float = 0.0
) -> tuple[np.ndarray, np.ndarray]:
    """Hits and trials by year, night and group. On fair nights all groups have the last rate."""
    random = np.random.default_rng(0)
    nightly = np.array([[rates[-1]] * len(rates)] * fair_nights + [rates] * NIGHTS)
    nightly += drift * np.sin(np.arange(len(nightly)) / 7)[:, None]
    trials = random.poisson(rows, (years, *nightly.shape))
    return random.binomial(trials, nightly), trials


def nights_until_alarm(
    rates: Sequence[float],
    *,
    bound: float,
    rows: int,
    years: int,
    fair_nights: int = 0,
    drift: float = 0.0,
) -> np.ndarray:
    """For each year, counted from the first night at `rates`; infinite without an alarm."""
    hits, trials = map(torch.from_numpy, simulate(rates, rows, years, fair_nights, drift))
    pairs = torch.tensor([*permutations(range(len(rates)), 2)])
    alarms = (wealth(hits, trials, pairs, max_gap=bound).log_total >= -math.log(ALPHA)).numpy()
    return np.where(alarms.any(1), alarms.argmax(1) + 1 - fair_nights, np.inf)


def nightly_tests_alarm(rates: Sequence[float], rows: int) -> float:
    """The share of years in which a one-sided z-test of some night's rows rejects at 5%."""
    hits, trials = simulate(rates, rows, YEARS)
    found = hits / trials
    error = np.sqrt((found * (1 - found) / trials).sum(-1))
    return float((found[..., 0] - found[..., 1] - BOUND > 1.645 * error).any(1).mean())


def main() -> None:
    fair = {
        "equal rates, bound 0": ((0.4, 0.4), 0.0, 100, 0.0),
        "equal rates, bound 0.1": ((0.4, 0.4), BOUND, 100, 0.0),
        "gap on the bound": ((0.5, 0.4), BOUND, 100, 0.0),
        "gap on the bound, 10 rows": ((0.5, 0.4), BOUND, 10, 0.0),
        "gap on the bound, 10,000 rows": ((0.5, 0.4), BOUND, 10_000, 0.0),
        "gap on the bound, rare outcome": ((0.11, 0.01), BOUND, 100, 0.0),
        "gap on the bound, drifting rates": ((0.5, 0.4), BOUND, 100, 0.3),
        "five equal groups, bound 0": ((0.4,) * 5, 0.0, 100, 0.0),
    }
    for name, (rates, bound, rows, drift) in fair.items():
        years = YEARS if len(rates) == 2 else YEARS // 8
        nights = nights_until_alarm(rates, bound=bound, rows=rows, years=years, drift=drift)
        share, detail = 100 * np.isfinite(nights).mean(), f"{years:,} years of {NIGHTS} nights"
        report(f"Years with a false alarm: {name}", share, at_most=5, unit="%", detail=detail)
    share = 100 * nightly_tests_alarm((0.5, 0.4), 100)
    report("Years with a false alarm: gap on the bound, a test each night", share, unit="%")

    for rows, fair_nights in ((100, 0), (100, 300), (1_000, 0), (1_000, 300)):
        for excess in (0.05, 0.1, 0.2):
            rates = 0.4 + BOUND + excess, 0.4
            nights = nights_until_alarm(
                rates, bound=BOUND, rows=rows, years=YEARS // 10, fair_nights=fair_nights
            )
            report(
                f"Median nights until alarm: {excess} beyond the bound, {rows:,} rows a group "
                f"a night, after {fair_nights} fair nights",
                float(np.median(nights)),
                unit="",
                detail=f"nine in ten by night {np.quantile(nights, 0.9, method='higher'):.0f}",
            )


if __name__ == "__main__":
    main()
