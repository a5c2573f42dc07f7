"""The linear-fractional statistics of a classification. Their torch classes define them."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch

from fairpipe import statistics
from fairpipe.base.errors import ConfigError, InputError, MissingCubeError
from fairpipe.cubes.fields import ACTUAL, Output
from fairpipe.cubes.specs import TOTALS, AggregateSpec
from fairpipe.cubes.view import View
from fairpipe.data.imports import load_object
from fairpipe.data.outcomes import names_positive
from fairpipe.data.rows import class_key
from fairpipe.metrics.base import Context
from fairpipe.metrics.confusion import classified, unlabelled_rows
from fairpipe.metrics.ratios import Ratio, RatioMetric
from fairpipe.metrics.settings import MetricSettings
from fairpipe.metrics.shares import Probability
from fairpipe.statel import syntax as s

Reads = Literal["decision", "label", "both"]


@dataclass(frozen=True)
class RowSums:
    """What a row of each kind, 2·decision + label, adds to the numerator and the denominator.

    Both are linear in the weights, so these eight numbers give the statistic of any group.
    """

    numerator: tuple[float, ...]
    denominator: tuple[float, ...]
    needs_label: bool

    @staticmethod
    def of(statistic: statistics.LinearFractionalStatistic) -> "RowSums":
        rows = torch.tensor([[0, 0], [0, 1], [1, 0], [1, 1]], dtype=torch.float64)
        arguments = rows[:, :1], torch.eye(4, dtype=torch.float64), rows[:, 1:]
        with torch.no_grad():
            top, bottom = statistic.num(*arguments).tolist(), statistic.denom(*arguments).tolist()
        return RowSums(tuple(top), tuple(bottom), statistic.needs_label)

    @staticmethod
    def loaded(name: str, reference: str, folder: Path) -> "RowSums":
        """Of one of a config's own `statistics`."""
        found, pair = load_object(reference, folder), torch.tensor([[0.0], [1.0]]).double()
        try:
            statistic = found() if isinstance(found, type) else found
            if not isinstance(statistic, statistics.LinearFractionalStatistic):
                raise TypeError("it is not a fairpipe.statistics.LinearFractionalStatistic")
            if statistic(pair, None, pair).shape != (1,):
                raise TypeError("it gives more than one value a group")
            return RowSums.of(statistic)
        except Exception as error:
            raise ConfigError(f"statistics.{name}: {reference} cannot be used: {error}") from error


@dataclass(frozen=True, eq=False, kw_only=True)
class Rate(RatioMetric):
    statistic: type[statistics.LinearFractionalStatistic] | RowSums | None = None
    """None for a config's own, where neither its code nor its numbers are at hand."""
    reads_decision: bool = True
    event: tuple[bool, bool | None] | None = None
    """If it is P(decision | label): whether each is the class. The label may not matter."""

    @cached_property
    def sums(self) -> RowSums:
        if self.statistic is None:
            raise MissingCubeError(f"it needs the code of the statistic {self.name!r}")
        return (
            self.statistic if isinstance(self.statistic, RowSums) else RowSums.of(self.statistic())
        )

    @property
    def reads(self) -> Reads:
        if not self.reads_decision:
            return "label"
        return "both" if self.sums.needs_label else "decision"

    def spec(self, term: s.Statistic, settings: MetricSettings) -> AggregateSpec:
        return TOTALS

    def paired_spec(self, term: s.Statistic, settings: MetricSettings) -> AggregateSpec:
        return AggregateSpec.of(Output("prediction")) if settings.roles.is_soft else TOTALS

    def estimate(self, term: s.Statistic, view: View, context: Context) -> Ratio:
        roles, reads, of_class = view.cube.roles, self.reads, term.of_class
        if roles.label is None and reads != "decision":
            raise InputError(
                f"{term.name} needs the true outcome; name its column in columns.label"
            )
        if self.is_overall and roles.task == "multiclass" and of_class is None:
            guarded = replace(context, are_labels_selective=True)
            return Probability().estimate(s.Probability(s.Outcome("correct")), view, guarded)

        kinds = view.remember((reads, of_class), lambda: classified(view, reads, of_class))
        is_soft = roles.is_soft and reads != "label"
        weights = kinds.split_by_score("w") if is_soft else kinds.sums("w")
        top, bottom = np.array(self.sums.numerator), np.array(self.sums.denominator)
        if is_soft and not names_positive(class_key(of_class), roles):
            # The score speaks for the other class, so the two decisions swap their parts.
            top, bottom = np.roll(top, 2), np.roll(bottom, 2)

        unlabelled = np.zeros(view.grid.size, bool)
        if reads != "decision" and roles.has_decisions and view.cube.frame[ACTUAL.name].has_nulls():
            uses = ((top != 0) | (bottom != 0)).reshape(2, 2).any(axis=1)
            unlabelled = unlabelled_rows(view, of_class)[uses].sum(0) > 0
        sums = np.einsum("k,kg->g", top, weights), np.einsum("k,kg->g", bottom, weights)
        quantity = "prediction" if is_soft else None
        return Ratio(kinds, context, *sums, top, bottom, unlabelled, quantity)


def _share(name: str, statistic: Any, titles: str, among: str, share: str, **traits: Any) -> Rate:
    gloss = f"Of {among}, the share {share}." if among else f"The share {share}."
    return Rate(
        name=name,
        statistic=statistic,
        titles=tuple(titles.split("|")),
        gloss=gloss,
        range=(0, 1),
        is_proportion=True,
        **traits,
    )


_POSITIVES, _NEGATIVES = (f"the cases whose true outcome is {x}" for x in ("positive", "negative"))
_YES, _NO, _ACCEPTED, _REFUSED = "{yes}", "{no}", "the cases {yes}", "the cases {no}"
_IS_POSITIVE, _IS_NEGATIVE = (f"whose true outcome is {x}" for x in ("positive", "negative"))

# fmt: off
RATES = (
    _share("positive_rate", statistics.PositiveRate,
           "Positive rate|Selection rate|Positive rate", "", _YES,
           leans=1, event=(True, None), needs_label=False),
    _share("true_positive_rate", statistics.TruePositiveRate,
           "True positive rate", _POSITIVES, _YES,
           leans=1, better=1, event=(True, True)),
    _share("false_positive_rate", statistics.FalsePositiveRate,
           "False positive rate", _NEGATIVES, _YES,
           leans=1, better=-1, event=(True, False)),
    _share("true_negative_rate", statistics.TrueNegativeRate,
           "True negative rate", _NEGATIVES, _NO,
           leans=-1, better=1, event=(False, False)),
    _share("false_negative_rate", statistics.FalseNegativeRate,
           "False negative rate", _POSITIVES, _NO,
           leans=-1, better=-1, event=(False, True)),
    _share("positive_predictive_value", statistics.PositivePredictiveValue,
           "Precision", _ACCEPTED, _IS_POSITIVE,
           leans=-1, better=1, worsens_with_errors=True),
    _share("negative_predictive_value", statistics.NegativePredictiveValue,
           "Negative predictive value", _REFUSED, _IS_NEGATIVE,
           leans=1, better=1, worsens_with_errors=True),
    _share("false_discovery_rate", statistics.FalseDiscoveryRate,
           "False discovery rate", _ACCEPTED, _IS_NEGATIVE,
           leans=1, better=-1, worsens_with_errors=True),
    _share("false_omission_rate", statistics.FalseOmissionRate,
           "False omission rate", _REFUSED, _IS_POSITIVE,
           leans=-1, better=-1, worsens_with_errors=True),
    _share("accuracy", statistics.Accuracy,
           "Accuracy", "", "of decisions that were right",
           better=1, worsens_with_errors=True, is_overall=True),
    Rate(name="f_score", statistic=statistics.FScore,
         titles=("F-score",), gloss="The harmonic mean of precision and recall.",
         range=(0, 1), better=1, worsens_with_errors=True),
    Rate(name="false_negative_false_positive_fraction",
         statistic=statistics.FalseNegativeFalsePositiveFraction, range=(0, np.inf)),
    _share("base_rate", statistics.BaseRate,
           "Base rate", "", _IS_POSITIVE,
           reads_decision=False),
)
# fmt: on
