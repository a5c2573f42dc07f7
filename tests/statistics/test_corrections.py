"""Where these statistics deliberately differ from fairret 0.1.3."""

import itertools
import math
import re

import fairret.statistic
import pytest
import torch
from fairret.loss import LSELoss, NormLoss

from fairpipe import statistics as ours
from fairpipe.base.errors import FairpipeError
from fairpipe.statistics import StackedLinearFractionalStatistic as Stack


def column(*values):
    return torch.tensor(values, dtype=torch.float32)[:, None]


PRED, LABEL = column(0.75, 0.5, 0.25, 0.5), column(1, 0, 1, 0)
SENS = torch.tensor([[1.0, 0], [1, 0], [0, 1], [0, 1]])
LINEAR = [
    member()
    for member in (getattr(ours, name) for name in ours.__all__)
    if issubclass(member, ours.LinearFractionalStatistic)
    and member not in (Stack, ours.LinearFractionalStatistic)
]


def residual(statistic, value):
    intercept, slope = statistic.fixed_constraint(value, SENS, LABEL)
    return (intercept + slope * PRED).sum(0)


@pytest.mark.parametrize(
    ("statistic", "expected"),
    [
        (ours.FalseNegativeFalsePositiveFraction(), [-0.25, 0.25]),
        (Stack(ours.TruePositiveRate(), ours.FalsePositiveRate()), [0.25, -0.25, 0, 0]),
    ],
)
def test_constraints_keep_a_per_row_slope_per_row(statistic, expected):
    assert residual(statistic, statistic.overall_statistic(PRED, LABEL)).tolist() == expected


def test_an_empty_group_is_undefined_and_spoils_no_gradient():
    pred = PRED.clone().requires_grad_()
    rates = ours.PositiveRate()(pred, torch.tensor([[1.0, 0]] * 4))
    assert rates[0] == 0.5
    assert rates[1].isnan()
    assert torch.autograd.grad(rates[0], pred)[0].flatten().tolist() == [0.25] * 4


def test_division_by_zero_is_infinite_and_spares_the_other_group():
    found = ours.FalseNegativeFalsePositiveFraction()(column(0, 0, 0, 1), SENS, LABEL)
    assert found.tolist() == [math.inf, 1]


def test_a_zero_numerator_has_a_gradient():
    pred = column(0, 0, 1, 1).requires_grad_()
    ours.PositiveRate()(pred, SENS)[0].backward()
    assert pred.grad.flatten().tolist() == [0.5, 0.5, 0, 0]


def test_the_overall_statistic_is_a_scalar():
    torch.testing.assert_close(ours.PositiveRate().overall_statistic(PRED), torch.tensor(0.5))


@pytest.mark.parametrize("value", [0.5, torch.tensor(0.5), torch.tensor([0.5])])
def test_a_fixed_value_may_have_either_shape(value):
    assert residual(ours.TruePositiveRate(), value).tolist() == [0.25, -0.25]


@pytest.mark.parametrize("statistic", [ours.Accuracy(), Stack(*LINEAR[:2])])
def test_a_fixed_value_of_another_shape_is_refused(statistic):
    with pytest.raises(ValueError, match=r"fix_value has shape \(3,\)"):
        residual(statistic, torch.ones(3))


@pytest.mark.parametrize("shape", [(1, 4), (1, 1), (4, 2), (4,)])
@pytest.mark.parametrize(
    "statistic", [ours.TruePositiveRate(), ours.MeanSquaredError(), Stack(*LINEAR)]
)
def test_a_misshapen_label_is_refused_with_both_shapes(statistic, shape):
    with pytest.raises(FairpipeError, match=re.escape(f"{shape}; expected (4, 1)")):
        statistic(PRED, SENS, torch.ones(shape))


@pytest.mark.parametrize(("pred", "sens"), [(PRED[:, 0], SENS), (PRED, SENS.T), (PRED, SENS[:, 0])])
def test_a_misshapen_pred_or_sens_is_refused(pred, sens):
    with pytest.raises(ValueError, match="has shape"):
        ours.PositiveRate()(pred, sens)


def test_positive_rate_ignores_a_label_and_so_stacks():
    stack = Stack(ours.PositiveRate(), ours.TruePositiveRate())
    assert stack(PRED, SENS, label=LABEL).tolist() == [[0.625, 0.375], [0.75, 0.25]]


def test_every_pair_stacks_with_the_right_values_coefficients_and_constraint():
    for members in itertools.combinations(LINEAR, 2):
        stack = Stack(*members)
        values = torch.stack([member(PRED, SENS, LABEL) for member in members])
        assert torch.equal(stack(PRED, SENS, LABEL), values)

        num, denom = stack.num(PRED, SENS, LABEL).float(), stack.denom(PRED, SENS, LABEL).float()
        per_row = stack.num_intercept(LABEL) + stack.num_slope(LABEL) * PRED[:, None]
        torch.testing.assert_close((per_row * SENS[:, None]).sum(0), num)
        per_row = stack.denom_intercept(LABEL) + stack.denom_slope(LABEL) * PRED[:, None]
        torch.testing.assert_close((per_row * SENS[:, None]).sum(0), denom)

        fixed = torch.tensor([0.25, 0.75])
        torch.testing.assert_close(residual(stack, fixed), (num - fixed[:, None] * denom).flatten())


def test_a_stack_within_a_stack_adds_its_members():
    nested = Stack(Stack(*LINEAR[:2]), LINEAR[2])
    assert torch.equal(nested(PRED, SENS, LABEL), Stack(*LINEAR[:3])(PRED, SENS, LABEL))


def test_float32_rows_are_counted_exactly_past_two_to_the_24():
    ones = torch.ones(1, 1).expand(2**24 + 1, 1)
    total = ours.PositiveRate().denom(ones, ones)
    assert total.item() == 2**24 + 1
    assert (total + ours.PositiveRate().denom(ones[:1], None)).item() == 2**24 + 2


def test_the_adapter_works_in_fairrets_norm_loss():
    loss = NormLoss(ours.FairretAdapter(ours.PositiveRate()))
    assert loss(PRED, SENS, pred_as_logit=False) == 0.5


@pytest.mark.parametrize("loss", [NormLoss, LSELoss])
def test_the_adapter_gives_fairrets_own_loss_and_gradient(loss):
    logits = PRED.logit().requires_grad_()
    found = loss(ours.FairretAdapter(ours.TruePositiveRate()))(logits, SENS, LABEL)
    expected = loss(fairret.statistic.TruePositiveRate())(logits, SENS, LABEL)
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(x, logits) for x in (found, expected)))


def test_the_adapter_serves_a_stack():
    adapter = ours.FairretAdapter(Stack(ours.PositiveRate(), ours.TruePositiveRate()))
    assert adapter.overall_statistic(PRED, LABEL).shape == (2, 1)
    overall = adapter.overall_statistic(PRED, LABEL)
    assert residual(adapter, overall).tolist() == [0.25, -0.25, 0.25, -0.25]
    assert NormLoss(adapter)(PRED, SENS, LABEL, pred_as_logit=False) == 1.5
