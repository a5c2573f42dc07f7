import itertools
import math
import random
from fractions import Fraction

import numpy as np
import pytest
import torch
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist, cityblock

from fairpipe.base.errors import InputError
from fairpipe.statistics.distances import infinity_wasserstein, total_variation


def winf(x, x_weights, y, y_weights):
    def points(values):
        tensor = torch.tensor(np.array(values), dtype=torch.float64)
        return tensor[:, None] if tensor.ndim == 1 else tensor

    def weights(values):
        return torch.tensor([float(value) for value in values], dtype=torch.float64)

    return infinity_wasserstein(points(x), weights(x_weights), points(y), weights(y_weights))


def by_halls_condition(x, x_weights, y, y_weights):
    """The least reach at which every set of points finds room enough, in fractions."""
    lengths = cdist(x, y)

    def fits(reach):
        for size in range(1, len(x) + 1):
            for chosen in itertools.combinations(range(len(x)), size):
                near = (lengths[list(chosen)] <= reach).any(axis=0)
                room = Fraction(sum(itertools.compress(y_weights, near))) / sum(y_weights)
                if Fraction(sum(x_weights[i] for i in chosen)) / sum(x_weights) > room:
                    return False
        return True

    return next(reach for reach in np.unique(lengths) if fits(reach))


WEIGHTS = {
    "whole": lambda rng: rng.randint(0, 3),
    "tenths": lambda rng: Fraction(rng.randint(0, 4), 10),
    "thirds": lambda rng: Fraction(rng.randint(0, 4), 3),
    "past 32 bits": lambda rng: 10**8 * rng.randint(1, 2) + rng.randint(0, 1),
}


@pytest.mark.parametrize("dimensions", [1, 2, 3])
@pytest.mark.parametrize("kind", WEIGHTS)
@pytest.mark.slow
def test_winf_is_the_least_reach_that_meets_halls_condition(kind, dimensions):
    rng = random.Random(f"{kind}{dimensions}")

    def side():
        size = rng.randint(1, 5)
        points = [[rng.randint(-4, 4) for _ in range(dimensions)] for _ in range(size)]
        weights = [WEIGHTS[kind](rng) for _ in points]
        return (points, weights) if any(weights) else side()

    for _ in range(40):
        left, right = side(), side()
        expected = by_halls_condition(*left, *right)
        assert winf(*left, *right) == pytest.approx(expected, rel=1e-14), (left, right)
        assert winf(*right, *left) == winf(*left, *right)


@pytest.mark.parametrize("weight", [1, 0.1])
def test_winf_of_two_clouds_is_the_bottleneck_of_scipys_assignment(weight):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(120, 3)), rng.normal(0.4, size=(120, 3))
    distance = winf(x, [weight] * 120, y, [weight] * 120)

    def moves_past(too_long):
        return too_long[linear_sum_assignment(too_long)].sum()

    assert moves_past(cdist(x, y) > distance) == 0
    assert moves_past(cdist(x, y) >= distance) > 0


@pytest.mark.parametrize("dimensions", [1, 2])
class TestWinfAtTheEdgeOfRounding:
    @staticmethod
    def on_a_line(dimensions, x, x_weights, y, y_weights):
        x, y = ([[value] + [0] * (dimensions - 1) for value in side] for side in (x, y))
        return winf(x, x_weights, y, y_weights)

    def test_tied_quantiles_make_no_long_move(self, dimensions):
        assert self.on_a_line(dimensions, [0, 0, 99], [0.1, 0.2, 0.7], [0, 99], [0.3, 0.7]) == 0

    def test_many_small_weights_do_not_drift(self, dimensions):
        x = [0] * 30_000 + [99] * 70_000
        assert self.on_a_line(dimensions, x, [0.1] * len(x), [0, 99], [0.3, 0.7]) == 0

    def test_one_case_in_a_billion_must_move(self, dimensions):
        big = 5 * 10**8
        assert self.on_a_line(dimensions, [0, 7], [big, big + 1], [0, 7], [big + 1, big + 2]) == 7

    @pytest.mark.parametrize("far", [-50, 50])
    def test_a_point_of_tiny_weight_must_move(self, dimensions, far):
        assert self.on_a_line(dimensions, [0, far], [1, 1e-30], [0], [1]) == 50

    def test_a_point_of_no_weight_stays(self, dimensions):
        assert self.on_a_line(dimensions, [0, math.inf], [1, 0], [1], [1]) == 1

    def test_a_side_of_no_weight_is_undefined(self, dimensions):
        assert math.isnan(self.on_a_line(dimensions, [0], [0], [1], [1]))


def test_winf_refuses_too_many_distinct_points_and_says_the_limit():
    points = np.random.default_rng(0).normal(size=(5_000, 2))
    with pytest.raises(InputError, match="9,000,000 pairs"):
        winf(points, [1] * 5_000, points, [1] * 5_000)


def test_repeated_points_do_not_count_towards_the_limit():
    x = np.tile([[0.0, 0.0], [1.0, 1.0]], (5_000, 1))
    assert winf(x, [1] * 10_000, x + np.array([3, 4]), [1] * 10_000) == 5


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (([0], [-1], [0], [1]), "not negative"),
        (([0], [math.nan], [0], [1]), "finite"),
        (([math.inf], [1], [0], [1]), "finite values"),
        (([[0, 1]], [1], [0], [1]), r"\(1, 2\) and \(1, 1\)"),
        (([0, 1], [1], [0], [1]), r"shape \(2,\)"),
    ],
)
def test_winf_refuses_bad_input(arguments, complaint):
    with pytest.raises(InputError, match=complaint):
        winf(*arguments)


def test_total_variation_of_counts_is_exact():
    assert total_variation([1, 1, 1, 0], [2, 0, 2, 1]) == Fraction(1, 3)


def test_total_variation_is_half_scipys_cityblock_distance():
    p, q = torch.rand(2, 50, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    assert total_variation(p, q) == pytest.approx(cityblock(p / p.sum(), q / q.sum()) / 2)


def test_total_variation_with_an_empty_side_is_undefined():
    assert math.isnan(total_variation([0, 0], [1, 2]))


@pytest.mark.parametrize("weights", [[1], [1, -1], [1, math.nan]])
def test_total_variation_refuses_bad_weights(weights):
    with pytest.raises(InputError):
        total_variation(weights, [1, 1])
