"""A config's own statistics as eight numbers each, so that a replay runs none of their code."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from pydantic import FiniteFloat
from torch import Tensor

from fairpipe.audit.archive.manifest import Entry
from fairpipe.audit.catalog import Catalog
from fairpipe.audit.model import RowsNeededError
from fairpipe.statistics import LinearFractionalStatistic

Four = tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]


class Coefficients(Entry):
    """What one row adds, by decision and label: (0, 0), (0, 1), (1, 0), (1, 1)."""

    numerator: Four
    denominator: Four
    needs_label: bool


def coefficients_of(catalog: Catalog, name: str) -> Coefficients | None:
    rate = catalog.rate(name)
    if not np.isfinite(rate.sums_of_one_row).all():
        return None
    numerator, denominator = (sums.tolist() for sums in rate.sums_of_one_row)
    return Coefficients(
        numerator=numerator, denominator=denominator, needs_label=rate.statistic.needs_label
    )


class StoredCatalog(Catalog):
    def __init__(
        self, custom: Mapping[str, str], stored: Mapping[str, Coefficients | None]
    ) -> None:
        super().__init__(custom, Path())
        self._stored = stored

    def _load(self, name: str) -> LinearFractionalStatistic:
        coefficients = self._stored.get(name)
        if coefficients is None:
            raise RowsNeededError(f"it needs the code of the statistic {name!r}")
        return _Tabulated(coefficients)


class _Tabulated(LinearFractionalStatistic):
    def __init__(self, coefficients: Coefficients) -> None:
        super().__init__()
        self._table = coefficients

    @property
    def needs_label(self) -> bool:
        return self._table.needs_label

    def num_intercept(self, label: Tensor) -> Tensor:
        return _by_label(label, *self._table.numerator[:2])

    def num_slope(self, label: Tensor) -> Tensor:
        return _by_label(label, *self._table.numerator[2:]) - self.num_intercept(label)

    def denom_intercept(self, label: Tensor) -> Tensor:
        return _by_label(label, *self._table.denominator[:2])

    def denom_slope(self, label: Tensor) -> Tensor:
        return _by_label(label, *self._table.denominator[2:]) - self.denom_intercept(label)


def _by_label(label: Tensor, negative: float, positive: float) -> Tensor:
    return (1 - label) * negative + label * positive
