"""The statistics that a formula can name."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from fairpipe.data.dimensions import OutputKind
from fairpipe.data.imports import load_object
from fairpipe.data.world import Roles
from fairpipe.errors import ConfigError

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from fairpipe.statistics import LinearFractionalStatistic

RATES = {
    "positive_rate": "PositiveRate",
    "true_positive_rate": "TruePositiveRate",
    "false_positive_rate": "FalsePositiveRate",
    "true_negative_rate": "TrueNegativeRate",
    "false_negative_rate": "FalseNegativeRate",
    "positive_predictive_value": "PositivePredictiveValue",
    "negative_predictive_value": "NegativePredictiveValue",
    "false_discovery_rate": "FalseDiscoveryRate",
    "false_omission_rate": "FalseOmissionRate",
    "accuracy": "Accuracy",
    "f_score": "FScore",
    "false_negative_false_positive_fraction": "FalseNegativeFalsePositiveFraction",
    "base_rate": "BaseRate",
}
# Each is the mean of one of the cube's quantities.
REGRESSION: dict[str, OutputKind] = {
    "mean_prediction": "prediction",
    "mean_error": "error",
    "mean_absolute_error": "absolute_error",
    "mean_squared_error": "squared_error",
}
OF_SCORES = ("auc", "calibration_error")
ALIASES = {
    "selection_rate": "positive_rate",
    "recall": "true_positive_rate",
    "precision": "positive_predictive_value",
}
LABEL_FREE = ("positive_rate", "mean_prediction")
BUILT_IN = (*RATES, *REGRESSION, *OF_SCORES, *ALIASES)


def main_name(name: str) -> str:
    return ALIASES.get(name, name)


@dataclass(frozen=True)
class Rate:
    statistic: "LinearFractionalStatistic"
    reads: Literal["decision", "label", "both"]

    @cached_property
    def sums_of_one_row(self) -> tuple["NDArray[np.float64]", "NDArray[np.float64]"]:
        """What a row of each kind, 2·decision + label, adds to the numerator and the denominator.

        Both are linear in the weights, so these eight numbers give the statistic of any group.
        """
        import torch

        rows = torch.tensor([[0, 0], [0, 1], [1, 0], [1, 1]], dtype=torch.float64)
        arguments = rows[:, :1], torch.eye(4, dtype=torch.float64), rows[:, 1:]
        with torch.no_grad():
            return self.statistic.num(*arguments).numpy(), self.statistic.denom(*arguments).numpy()


class Catalog:
    """The torch statistic behind each name of a classification audit."""

    def __init__(self, custom: Mapping[str, str], folder: Path) -> None:
        self._custom, self._folder = custom, folder
        self._rates: dict[str, Rate] = {}

    def __getstate__(self) -> dict[str, object]:
        # A user's class may not be importable where this is unpickled.
        return {**self.__dict__, "_rates": {}}

    def rate(self, name: str) -> Rate:
        name = main_name(name)
        if name in RATES:
            return _built_in(name)
        if name not in self._rates:
            self._rates[name] = _rate(name, self._load(name))
        return self._rates[name]

    def names_for(self, roles: Roles) -> list[str]:
        """Every statistic that these columns allow, under its main name."""
        if roles.task == "regression":
            return [name for name in REGRESSION if roles.label or name in LABEL_FREE]
        names = [*RATES, *self._custom]
        return [name for name in names if roles.label or self.rate(name).reads == "decision"]

    def _load(self, name: str) -> "LinearFractionalStatistic":
        from fairpipe import statistics

        reference = self._custom[name]
        found = load_object(reference, self._folder)
        try:
            statistic = found() if isinstance(found, type) else found
            if not isinstance(statistic, statistics.LinearFractionalStatistic):
                raise TypeError("it is not a fairpipe.statistics.LinearFractionalStatistic")
            _try_out(statistic)
        except Exception as error:
            raise ConfigError(f"statistics.{name}: {reference} cannot be used: {error}") from error
        return statistic


@cache
def _built_in(name: str) -> Rate:
    from fairpipe import statistics

    return _rate(name, getattr(statistics, RATES[name])())


def _rate(name: str, statistic: "LinearFractionalStatistic") -> Rate:
    if name == "base_rate":
        return Rate(statistic, "label")
    return Rate(statistic, "both" if statistic.needs_label else "decision")


def _try_out(statistic: "LinearFractionalStatistic") -> None:
    import torch

    pair = torch.tensor([[0.0], [1.0]], dtype=torch.float64)
    if statistic(pair, None, pair).shape != (1,):
        raise TypeError("it gives more than one value a group")
