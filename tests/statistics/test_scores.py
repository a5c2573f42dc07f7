import numpy as np
import pytest
import torch
from sklearn.calibration import calibration_curve
from sklearn.metrics import roc_auc_score

from fairpipe.base.errors import InputError
from fairpipe.statistics.scores import auc, calibration_error


def call(measure, *columns, n_groups, **options):
    return measure(*(torch.tensor(np.array(c)) for c in columns), n_groups, **options).numpy()


@pytest.fixture(params=range(3))
def rows(request):
    """Scores with many ties, some of them on the edges of bins."""
    rng = np.random.default_rng(request.param)
    score = rng.integers(0, 21, 600) / 20
    return score, (rng.random(600) < score) * 1, rng.integers(0, 4, 600), rng.integers(0, 5, 600)


def test_auc_agrees_with_scikit_learn_however_unlike_the_groups_weigh(rows):
    score, label, count, group = rows
    weight = count * 0.37 * 1e-6**group
    expected = [
        roc_auc_score(label[group == g], score[group == g], sample_weight=weight[group == g])
        for g in range(5)
    ]
    assert call(auc, score, label, weight, group, n_groups=5) == pytest.approx(expected, rel=1e-12)


def test_auc_of_counts_is_the_rounded_share_of_pairs(rows):
    score, label, count, group = rows
    for g, found in enumerate(call(auc, *rows, n_groups=5)):
        pairs = np.outer(count * label * (group == g), count * (1 - label) * (group == g))
        wins = np.sign(score[:, None] - score) + 1
        assert found == (pairs * wins).sum() / (2 * pairs.sum())


def test_auc_is_undefined_without_both_classes():
    found = call(auc, [0.1, 0.2, 0.3, 0.4], [0, 1, 1, 0], [1] * 4, [0, 0, 1, 3], n_groups=5)
    np.testing.assert_array_equal(found, [1, np.nan, np.nan, np.nan, np.nan])


@pytest.mark.parametrize("bins", [1, 4, 10])
def test_calibration_error_weighs_scikit_learns_curve(rows, bins):
    found = call(calibration_error, *rows, n_groups=5, bins=bins)
    score, label, group = (np.repeat(rows[i], rows[2]) for i in (0, 1, 3))
    for g in range(5):
        own = score[group == g]
        observed, claimed = calibration_curve(label[group == g], own, n_bins=bins)
        _, sizes = np.unique(np.ceil(own * bins).clip(min=1), return_counts=True)
        assert found[g] == pytest.approx(np.average(abs(observed - claimed), weights=sizes))


def test_a_float32_score_on_an_edge_stays_in_its_bin():
    score = np.array([0.25, 0.3], dtype=np.float32)
    found = call(calibration_error, score, [1, 0], [1, 1], [0, 0], n_groups=1)
    assert found == pytest.approx([0.225])


def test_calibration_is_undefined_for_scores_that_are_not_probabilities():
    found = call(calibration_error, [0.5, 7.0], [1, 1], [1, 1], [0, 1], n_groups=3)
    np.testing.assert_array_equal(found, [0.5, np.nan, np.nan])


@pytest.mark.parametrize("measure", [auc, calibration_error])
class TestBothMeasures:
    def test_rows_with_something_missing_count_nowhere(self, measure, rows):
        extra = ([np.nan, 0.5, 0.5], [1, np.nan, 1], [1, 1, 1], [0, 0, -1])
        padded = [np.append(column, more) for column, more in zip(rows, extra, strict=True)]
        assert (call(measure, *padded, n_groups=5) == call(measure, *rows, n_groups=5)).all()

    def test_no_rows_give_undefined_values(self, measure):
        assert np.isnan(call(measure, [], [], [], [], n_groups=2)).tolist() == [True, True]

    def test_columns_of_unlike_shape_are_refused(self, measure):
        with pytest.raises(InputError, match=r"\(2, 1\)"):
            call(measure, [[0.1], [0.2]], [0, 1], [1, 1], [0, 0], n_groups=1)
