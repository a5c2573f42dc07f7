"""Formulas that the logic makes equivalent get the same verdict, whatever the world."""

from fractions import Fraction

import pytest

from fairpipe.statel import syntax as s
from fairpipe.statel.parser import parse, parse_row
from fairpipe.statel.printer import to_text
from tests.support.random_audits.audit import RandomAudit


@pytest.fixture(params=[102, 105])
def audit(request):
    return RandomAudit(request.param)


def assert_equivalent(audit, pairs, *, in_value=False):
    verdicts = audit.run([formula for pair in pairs for formula in pair]).verdicts
    for left, right in zip(verdicts[::2], verdicts[1::2], strict=True):
        assert left.status == right.status, (left.formula, right.formula)
        assert not in_value or left.value == pytest.approx(right.value), left.formula
    assert len({verdict.status for verdict in verdicts}) > 1


def test_given_is_after_a_filter(audit):
    drawn = [(audit.row(), audit.formula(1)) for _ in range(8)]
    audit.config["transforms"] |= {
        f"cut{i}": [{"filter": to_text(row)}] for i, (row, _) in enumerate(drawn)
    }
    pairs = [
        (s.Given(row, body), s.After(f"cut{i}", body))
        for i, (row, body) in enumerate(drawn)
        if body != s.Constant(False)
    ]
    assert_equivalent(audit, pairs, in_value=True)


def test_given_twice_is_given_both(audit):
    drawn = [(audit.row(), audit.row(), audit.test()) for _ in range(8)]
    pairs = [(s.Given(a, s.Given(b, test)), s.Given(s.And((b, a)), test)) for a, b, test in drawn]
    assert_equivalent(audit, pairs, in_value=True)


def test_a_conditional_probability_is_a_probability_under_given(audit):
    drawn = [(to_text(audit.row()), to_text(audit.row())) for _ in range(8)]
    pairs = [(parse(f"P({a} | {b}) > 0.51"), parse(f"given {b}: P({a}) > 0.51")) for a, b in drawn]
    assert_equivalent(audit, pairs, in_value=True)


def test_possible_is_dual_to_known(audit):
    pairs = [
        (s.Knowledge("possible", name, body), s.Not(s.Knowledge("known", name, s.Not(body))))
        for name in ("near", "far")
        for body in (audit.formula(1) for _ in range(4))
    ]
    assert_equivalent(audit, pairs)


def test_de_morgan_and_contraposition_hold_with_no_data(audit):
    pairs = []
    for a, b in ((audit.test(), audit.test()) for _ in range(6)):
        pairs.append((s.Not(s.And((a, b))), s.Or((s.Not(a), s.Not(b)))))
        pairs.append((s.Implies(a, b), s.Implies(s.Not(b), s.Not(a))))
    assert_equivalent(audit, pairs)


def test_distances_are_symmetric(audit):
    near = s.Bound("<=", Fraction(31, 100))
    pairs = [
        (s.Test(d, near), s.Test(s.Distance(d.kind, d.variable, d.right, d.left), near))
        for d in (audit.distance() for _ in range(10))
    ]
    assert_equivalent(audit, pairs, in_value=True)


@pytest.mark.parametrize("kind", ["tv", "winf"])
def test_distance_zero_means_equal_distributions(kind):
    # Side "copy" is side "a" with each weight tripled; side "other" has one weight changed.
    audit = RandomAudit(0)
    audit.config["columns"]["weight"] = "fractional_weight"
    own = [row | {"fractional_weight": 0.1 * (i + 1)} for i, row in enumerate(audit.rows[:3] * 3)]
    audit.rows = [
        row | {"g": side, "fractional_weight": row["fractional_weight"] * factor(i)}
        for side, factor in {
            "a": lambda i: 1,
            "copy": lambda i: 3,
            "other": lambda i: 1 + (i == 0),
        }.items()
        for i, row in enumerate(own)
    ]
    formulas = [
        s.Test(
            s.Distance(kind, variable, parse_row("g == 'a'"), parse_row(f"g == '{side}'")),
            s.Bound("<=", Fraction(1, 10**12)),
        )
        for side in ("copy", "other")
        for variable in [("x",), ("x", "z")]
    ]
    statuses = [verdict.status for verdict in audit.run(formulas).verdicts]
    assert statuses == ["pass", "pass", "fail", "fail"]


def test_with_two_classes_a_gap_of_rates_is_total_variation():
    pairs = [
        (
            parse(f"gap({rate} by flag) <= 0.21"),
            parse(f"given {row}: tv({x}, flag, not flag) <= 0.21"),
        )
        for rate, row, x in [
            ("positive_rate", "true", "predicted"),
            ("recall", "actual", "predicted"),
            ("false_positive_rate", "not actual", "predicted"),
            ("precision", "predicted", "actual"),
            ("false_omission_rate", "not predicted", "actual"),
        ]
    ]
    assert_equivalent(RandomAudit(12), pairs, in_value=True)
