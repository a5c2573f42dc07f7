from itertools import permutations, product

import numpy as np
import pytest
import torch
from scipy import optimize, stats

from benchmarks.calibration import paired_rates
from fairpipe.statistics.estimates import Rates
from fairpipe.statistics.pairwise import disparity_limits
from fairpipe.statistics.strata import common_odds
from fairpipe.statistics.unknown import ratio_range
from fairpipe.statistics.variation import variation_limits


def floats(values):
    return torch.tensor(np.asarray(values), dtype=torch.float64)


def counted(hits, totals):
    return Rates.counted(floats(hits), floats(totals) - floats(hits))


def margins(hits, totals, tail):
    rate = hits / totals
    low = np.nan_to_num(stats.beta.ppf(tail, hits, totals - hits + 1))
    high = np.nan_to_num(stats.beta.isf(tail, hits + 1, totals - hits), nan=1)
    return rate, rate - low, high - rate


@pytest.mark.parametrize(("groups", "reference"), [(3, None), (150, None), (150, 7)])
def test_gap_limits_equal_those_from_trying_every_pair(groups, reference):
    rng = np.random.default_rng(groups)
    totals = rng.integers(1, 400, groups)
    hits = rng.binomial(totals, rng.uniform(0.1, 0.7, groups))
    pairs = [pair for pair in permutations(range(groups), 2) if reference in (None, *pair)]
    i, j = np.array(pairs).T
    rate, down, up = margins(hits, totals, 0.025 / len(pairs))
    low = max(0, (rate[i] - rate[j] - np.hypot(down[i], up[j])).max())
    rate, down, up = margins(hits, totals, 0.025)
    high = (rate[i] - rate[j] + np.hypot(up[i], down[j])).max()
    ours = disparity_limits("gap", counted(hits, totals), 0.05, reference)
    assert [float(end) for end in ours] == pytest.approx([low, high])


def test_ratio_limits_are_where_the_scaled_difference_stops_being_shown():
    (small, large), down, up = margins(np.array([557, 1198]), np.array([1835, 2691]), 0.025)
    low = optimize.brentq(lambda r: small - r * large - np.hypot(down[0], r * up[1]), 0, 1)
    high = optimize.brentq(lambda r: small - r * large + np.hypot(up[0], r * down[1]), 0, 1)
    ours = disparity_limits("ratio", counted([557, 1198], [1835, 2691]), 0.05)
    assert [float(end) for end in ours] == pytest.approx([low, high])
    assert [low, high] == pytest.approx([0.628697, 0.739454], abs=0.002)  # Katz's interval


def test_equal_groups_are_never_shown_to_differ():
    equal = counted([50, 50, 50], [100, 100, 100])
    assert disparity_limits("gap", equal, 0.05).low == 0
    assert disparity_limits("ratio", equal, 0.05).high == 1


def test_rates_of_zero_show_nothing_of_their_ratio():
    assert disparity_limits("ratio", counted([0, 0], [500, 500]), 0.05) == (0, 1)


def test_a_hundred_thousand_groups_are_compared():
    rng = np.random.default_rng(0)
    totals = rng.integers(50, 100, 100_000)
    hits = rng.binomial(totals, 0.3)
    assert disparity_limits("gap", counted(hits, totals), 0.05).low == 0
    hits[:2], totals[:2] = (100, 900), 1000
    assert 0.6 < disparity_limits("gap", counted(hits, totals), 0.05).low < 0.8


def paired(tables):
    cells = floats(tables)
    return paired_rates(cells, cells)


def test_worlds_that_agree_on_every_row_leave_a_small_change_possible():
    low, high = paired([[[50, 0], [0, 50]]]).change_limits(0.05)
    assert high == -low
    assert 0.036 < high < 0.05  # No event in 100 trials leaves 0.036 possible.


def test_a_gap_that_vanishes_is_shown_to_shrink():
    closed = paired([[[3000, 0], [2000, 5000]], [[3000, 0], [0, 7000]]])
    low, high = closed.disparity_change_limits("gap", 0.05)
    assert low < -0.2 < high < -0.15


def test_variation_of_two_categories_is_a_gap():
    counts = floats([[30, 70], [55, 45]])
    gap = disparity_limits("gap", counted([30, 55], [100, 100]), 0.05)
    torch.testing.assert_close(variation_limits(counts, counts, 0.05), gap)


def test_values_that_never_repeat_show_no_variation():
    counts = floats([[1, 0] * 500, [0, 1] * 500])
    assert variation_limits(counts, counts, 0.05) == (0, 1)


def test_strata_that_share_no_groups_give_no_odds():
    odds = common_odds(floats([3, 0]), floats([4, 0]), floats([0, 5]), floats([0, 2]), 0.05)
    assert set(vars(odds).values()) == {None}


def every_ratio(hits, totals, unknown, reference):
    for places in product(range(len(hits)), repeat=len(unknown)):
        more = np.bincount(places, unknown, len(hits)), np.bincount(places, minlength=len(hits))
        rates = (hits + more[0]) / (totals + more[1])
        pairs = [
            sorted(rates[list(pair)])
            for pair in permutations(range(len(hits)), 2)
            if reference in (None, *pair)
        ]
        yield min(low / high if high else 1 for low, high in pairs)


@pytest.mark.parametrize("reference", [None, 0])
@pytest.mark.parametrize("seed", range(12))
def test_ratio_range_equals_that_of_trying_every_assignment(seed, reference):
    rng = np.random.default_rng(seed)
    totals = rng.integers(1, 30, 2 + seed % 2)
    hits, unknown = rng.binomial(totals, 0.3), rng.integers(0, 2, 5)
    ratios = list(every_ratio(hits, totals, unknown, reference))
    arguments = floats(hits), floats(totals), float(unknown.sum()), float(5 - unknown.sum())
    exact = ratio_range(*arguments, reference=reference, whole_rows=True)
    assert (exact.worst, exact.best) == pytest.approx((min(ratios), max(ratios)))
    assert ratio_range(*arguments, reference=reference).best >= max(ratios) - 1e-9


@pytest.mark.parametrize("reference", [None, 0, 1, 2])
def test_the_best_ratio_is_tight_in_large_groups(reference):
    arguments = floats([200, 300, 420]), floats([1000, 1000, 1000]), 9, 11
    exact = ratio_range(*arguments, reference=reference, whole_rows=True)
    bound = ratio_range(*arguments, reference=reference)
    assert exact.best_is_attained
    assert bound.best == pytest.approx(exact.best, abs=1e-3)
