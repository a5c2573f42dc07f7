"""The statistics against Fairlearn, scikit-learn and fairret."""

import inspect
import subprocess
import sys
from functools import partial

import fairlearn.metrics
import fairret.statistic
import numpy as np
import pytest
import torch
from sklearn import metrics

from fairpipe import statistics as ours


def errors_ratio(y, p, sample_weight):
    _, fp, fn, _ = metrics.confusion_matrix(y, p, sample_weight=sample_weight).ravel()
    return fn / fp


def complement(metric, **options):
    return lambda y, p, sample_weight: 1 - metric(y, p, sample_weight=sample_weight, **options)


BINARY = [
    (ours.PositiveRate(), fairlearn.metrics.selection_rate),
    (ours.TruePositiveRate(), fairlearn.metrics.true_positive_rate),
    (ours.FalsePositiveRate(), fairlearn.metrics.false_positive_rate),
    (ours.TrueNegativeRate(), fairlearn.metrics.true_negative_rate),
    (ours.FalseNegativeRate(), fairlearn.metrics.false_negative_rate),
    (ours.PositivePredictiveValue(), metrics.precision_score),
    (ours.NegativePredictiveValue(), partial(metrics.precision_score, pos_label=0)),
    (ours.FalseDiscoveryRate(), complement(metrics.precision_score)),
    (ours.FalseOmissionRate(), complement(metrics.precision_score, pos_label=0)),
    (ours.Accuracy(), metrics.accuracy_score),
    (ours.BaseRate(), lambda y, p, sample_weight: np.average(y, weights=sample_weight)),
    (ours.FalseNegativeFalsePositiveFraction(), errors_ratio),
    (ours.FScore(), metrics.f1_score),
    (ours.FScore(beta=2), partial(metrics.fbeta_score, beta=2)),
]
REGRESSION = [
    (ours.MeanPrediction(), fairlearn.metrics.mean_prediction),
    (ours.MeanError(), lambda y, p, sample_weight: np.average(p - y, weights=sample_weight)),
    (ours.MeanAbsoluteError(), metrics.mean_absolute_error),
    (ours.MeanSquaredError(), metrics.mean_squared_error),
]
IN_FAIRRET = [s for s, _ in BINARY[:-1] if hasattr(fairret.statistic, type(s).__name__)]


def name(value):
    return type(value).__name__ if isinstance(value, ours.Statistic) else ""


def soft_rows(device="cpu"):
    generator = torch.Generator().manual_seed(0)
    drawn = torch.rand(12, 5, dtype=torch.float64, generator=generator).to(device)
    return drawn[:, :1].clone().requires_grad_(), drawn[:, 1:4], drawn[:, 4:].round()


@pytest.mark.parametrize(("statistic", "reference"), BINARY + REGRESSION, ids=name)
def test_weighted_groups_agree_with_fairlearn_and_scikit_learn(statistic, reference):
    rng = np.random.default_rng(0)
    classes = 9 if (statistic, reference) in REGRESSION else 2
    (label, pred), group = rng.integers(0, classes, (2, 300)), rng.integers(0, 3, 300)
    weight = rng.random(300)
    sens = torch.tensor(np.eye(3)[group] * weight[:, None])
    found = statistic(torch.tensor(pred)[:, None], sens, torch.tensor(label)[:, None])
    parts = [group == g for g in range(3)]
    expected = [reference(label[own], pred[own], sample_weight=weight[own]) for own in parts]
    assert found.tolist() == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("statistic", IN_FAIRRET, ids=name)
def test_values_and_gradients_on_probabilities_agree_with_fairret(statistic):
    pred, sens, label = soft_rows()
    theirs = getattr(fairret.statistic, name(statistic))()
    labels = {"label": label} if statistic.needs_label else {}
    for method in ("num", "denom", "forward"):
        for groups in (sens, None):
            found, expected = (
                getattr(s, method)(pred, groups, **labels) for s in (statistic, theirs)
            )
            torch.testing.assert_close(found, expected)
    gradients = [
        torch.autograd.grad(s(pred, sens, **labels).square().sum(), pred)
        for s in (statistic, theirs)
    ]
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize("statistic", [s for s, _ in BINARY + REGRESSION], ids=name)
class TestEveryStatistic:
    def test_gradients_match_finite_differences(self, statistic):
        pred, sens, label = soft_rows()
        assert torch.autograd.gradcheck(lambda p: statistic(p, sens, label), pred)

    def test_the_result_stays_on_the_inputs_device(self, statistic):
        device = "cuda" if torch.cuda.is_available() else "meta"
        assert statistic(*soft_rows(device)).device.type == device

    @pytest.mark.parametrize("dtype", [torch.bool, torch.uint8, torch.float16])
    def test_narrow_types_give_the_same_sums(self, statistic, dtype):
        rows = [tensor.detach().round() for tensor in soft_rows()]
        assert torch.equal(statistic.num(*(t.to(dtype) for t in rows)), statistic.num(*rows))


class CostPerSelection(ours.LinearFractionalStatistic):
    def num_intercept(self, cost):
        return 0

    def num_slope(self, cost):
        return cost

    def denom_intercept(self, cost):
        return 0

    def denom_slope(self, cost):
        return 1


def test_a_subclass_chooses_its_own_signature():
    pred, cost = torch.tensor([[1.0], [1.0], [0.0]]), torch.tensor([[2.0], [4.0], [9.0]])
    assert CostPerSelection.expected_signature == inspect.signature(CostPerSelection.num_slope)
    assert CostPerSelection().overall_statistic(pred, cost=cost) == 3


def test_a_coefficient_that_does_not_fit_pred_is_refused():
    with pytest.raises(ours.ShapeError, match=r"num_slope has shape \(3,\).*\(3, 1\)"):
        CostPerSelection()(torch.ones(3, 1), None, torch.ones(3))


def test_coefficients_of_different_signatures_are_refused():
    with pytest.raises(TypeError, match="share one signature"):

        class Mixed(CostPerSelection):
            def denom_slope(self, label):
                return 1


def test_a_forgotten_label_is_named():
    with pytest.raises(TypeError, match=r"Accuracy.*label"):
        ours.Accuracy()(torch.ones(3, 1), None)


@pytest.mark.parametrize("base", [ours.Statistic, ours.LinearFractionalStatistic])
def test_the_bases_are_abstract(base):
    with pytest.raises(TypeError, match="abstract"):
        base()


@pytest.mark.slow
def test_the_package_works_with_torch_alone():
    program = """
import sys
for absent in "numpy scipy polars pydantic yaml prefect pyarrow fairret".split():
    sys.modules[absent] = None
import torch
from fairpipe.statistics import PositiveRate
print(PositiveRate().overall_statistic(torch.tensor([[1.0], [0.0]])).item())
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout == "0.5\n", done.stderr
