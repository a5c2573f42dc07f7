"""The paper's properties as formulas. A class of None stands for the positive class."""

from collections.abc import Iterable, Sequence
from fractions import Fraction

from fairpipe.statel import syntax as s

Classes = Sequence[s.Literal | None]

ALIASES = {
    "selection_rate": "positive_rate",
    "recall": "true_positive_rate",
    "precision": "positive_predictive_value",
}
PARITIES: dict[str, tuple[str, ...]] = {
    "demographic_parity": ("positive_rate",),
    "independence": ("positive_rate",),
    "four_fifths": ("positive_rate",),
    "equal_opportunity": ("recall",),
    "equalized_odds": ("recall", "false_positive_rate"),
    "separation": ("recall", "false_positive_rate"),
    "sufficiency": ("precision", "false_omission_rate"),
}


def all_of(formulas: Iterable[s.Formula]) -> s.Formula:
    parts = tuple(formulas)
    return parts[0] if len(parts) == 1 else s.And(parts)


def statistics_of(notion: str, classes: Classes) -> list[s.Statistic]:
    """The statistics that a fairness notion, or a single statistic, compares."""
    names = PARITIES.get(notion, (notion,))
    return [s.Statistic(name, of_class) for of_class in classes for name in names]


def parity(
    statistics: Iterable[s.Statistic],
    by: s.Grouping,
    limits: Sequence[tuple[s.DisparityKind, Fraction]],
    *,
    reference: tuple[s.Literal, ...] | None = None,
    control: s.Grouping = (),
    direction: s.Direction | None = None,
    is_adjusted: bool = False,
) -> s.Formula:
    """Never `given`, which would hide a group that has no positives."""
    return all_of(
        s.Test(
            s.Disparity(kind, statistic, by, reference, control, direction, is_adjusted),
            s.Bound(">=" if kind == "ratio" else "<=", limit),
        )
        for statistic in statistics
        for kind, limit in limits
    )


def between(term: s.Term, low: Fraction | None, high: Fraction | None) -> s.Test:
    if low is not None and high is not None:
        return s.Test(term, (s.Interval(low, high),))
    if low is not None:
        return s.Test(term, s.Bound(">=", low))
    assert high is not None
    return s.Test(term, s.Bound("<=", high))


def generalization_error(limit: Fraction, *, regression: bool) -> s.Test:
    wrong = s.Probability(s.Not(s.Outcome("correct")))
    return between(s.Statistic("mean_squared_error") if regression else wrong, None, limit)


def robustness(relation: str, classes: Classes, at_least: Fraction) -> s.Formula:
    tests = (between(_decided_as(each, each), at_least, None) for each in classes)
    return s.Knowledge("known", relation, all_of(tests))


def targeted_robustness(
    relation: str, classes: Classes, target: s.Literal, at_most: Fraction
) -> s.Formula:
    tests = (between(_decided_as(target, each), None, at_most) for each in classes)
    return s.Knowledge("known", relation, all_of(tests))


def _decided_as(said: s.Literal | None, true: s.Literal | None) -> s.Probability:
    return s.Probability(s.Outcome("predicted", said), s.Outcome("actual", true))
