"""The area under the ROC curve, which needs every score."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from fairpipe.cubes.clusters import Cluster
from fairpipe.cubes.cube import CELL
from fairpipe.cubes.fields import Score, Weight
from fairpipe.cubes.grid import Floats
from fairpipe.cubes.specs import AREA, NOISE, AggregateSpec, ColumnsSpec, RanksSpec, squared_measure
from fairpipe.cubes.view import View
from fairpipe.metrics.base import Context, Metric
from fairpipe.metrics.influence import Influence, RowPulls
from fairpipe.metrics.scores import HAS_SCORE, OfScores
from fairpipe.metrics.settings import MetricSettings
from fairpipe.statel import syntax as s
from fairpipe.statistics.clustered import Sample
from fairpipe.statistics.estimates import auc_rates
from fairpipe.statistics.ranking import Scored, auc_in_batches, joined, pulls_of


class _Area(OfScores):
    needs = "both classes"

    def _values(self) -> Floats:
        rows, grid = self.view.cube.rows, self.view.grid
        if rows and AREA in rows[0].collect_schema():
            known, found = rows[0].collect(), np.full((2, grid.size), np.nan)
            found[:, grid.group[known[CELL].to_numpy()]] = known[AREA, NOISE].to_numpy().T
        else:
            power = 2 if squared_measure(self.view.cube.roles) == "w2" else 1
            found = auc_in_batches(self._batches(), grid.size, power)
        areas, self._noise = found
        # Sums of weights round, and one score for everybody must not beat chance.
        return np.where(abs(areas - 0.5) < 1e-12, 0.5, areas)

    @cached_property
    def sample(self) -> Sample:
        """DeLong's variance, which is at most that of a rate in the smaller class."""
        names = "w", squared_measure(self.view.cube.roles)
        weights, squares = (torch.from_numpy(self.view.table(n, self.label, 2)) for n in names)
        negatives, positives = weights**2 / squares
        rates = auc_rates(torch.from_numpy(self.values), positives, negatives)
        return rates.narrowed(torch.tensor(self._noise))

    @property
    def influence(self) -> Influence:
        """Of a joint cube, whose cells stand for its rows, as it is keyed by the score."""
        return Influence.of_cells(self.view, self.row_pulls)

    @cached_property
    def row_pulls(self) -> RowPulls:
        rows, last = joined(self._batches()), self.view.grid.size - 1
        group = (rows.pile // 2).clip(max=last).astype(np.intp)
        return RowPulls(group, *pulls_of(rows, self.values))

    def _batches(self) -> Iterator[Scored]:
        cube, grid = self.view.cube, self.view.grid
        pile = np.where(self.label < 0, 2 * grid.size, 2 * grid.group + self.label)
        pile = pile.astype(np.min_scalar_type(2 * grid.size))
        if not cube.rows:
            yield Scored(cube.measure(Score().name), pile, cube.measure("w"))
        for batch in cube.rows:
            rows = batch.collect(engine="in-memory")
            weight = None if cube.roles.weight is None else rows[Weight().name].to_numpy()
            yield Scored(rows[Score().name].to_numpy(), pile.take(rows[CELL].to_numpy()), weight)


@dataclass(frozen=True, eq=False, kw_only=True)
class _Auc(Metric):
    def spec(self, term: s.Statistic, settings: MetricSettings) -> ColumnsSpec:
        return RanksSpec((Score(), Weight(), Cluster()), AggregateSpec.of(HAS_SCORE))

    def paired_spec(self, term: s.Statistic, settings: MetricSettings) -> AggregateSpec:
        return AggregateSpec.of(Score(), HAS_SCORE, is_private=True)

    def estimate(self, term: s.Statistic, view: View, context: Context) -> _Area:
        return _Area(view)


AUC = _Auc(
    name="auc",
    titles=("AUC",),
    gloss="How often a positive case outscores a negative one.",
    needs_score=True,
    range=(0, 1),
    better=1,
    worsens_with_errors=True,
    has_influence=True,
)
