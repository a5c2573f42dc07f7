from fractions import Fraction
from math import comb

import polars as pl
import pytest

import fairpipe


def significance(*counts):
    """The row of the first group against the second, from their selected and other people."""
    rows = pl.DataFrame({"g": list("aabb"), "p": [1, 0, 1, 0], "n": counts})
    config = {
        "name": "counts",
        "columns": {"prediction": "p", "weight": "n"},
        "weights": "counts",
        "checks": [{"name": "even", "parity": "positive_rate", "by": "g", "max_gap": 1}],
    }
    return fairpipe.check(config, rows).verdicts[0].tables["significance"].row(0, named=True)


@pytest.mark.parametrize("counts", [(1, 9, 11, 3), (3, 7, 7, 3), (5, 5, 5, 5), (40, 300, 90, 410)])
def test_fishers_p_adds_up_the_tables_that_are_no_more_likely(counts):
    a, b, c, d = counts
    ways = [comb(a + b, k) * comb(c + d, a + c - k) for k in range(a + c + 1)]
    exact = Fraction(sum(each for each in ways if each <= ways[a]), sum(ways))
    assert significance(*counts)["fisher_p"] == pytest.approx(float(exact), rel=1e-9)


def test_among_billions_the_normal_test_stands_alone():
    row = significance(3 * 10**9, 7 * 10**9, 3 * 10**9 + 200_000, 7 * 10**9 - 200_000)
    assert row["fisher_p"] is None
    assert row["z_p"] == pytest.approx(0.00203, abs=1e-5)
