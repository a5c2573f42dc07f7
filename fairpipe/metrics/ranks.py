"""The area under the ROC curve, which needs every score."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from fairpipe.cubes.cube import CELL
from fairpipe.cubes.fields import Score, Weight
from fairpipe.cubes.grid import Floats
from fairpipe.cubes.specs import AggregateSpec, ColumnsSpec, squared_measure
from fairpipe.cubes.view import View
from fairpipe.metrics.base import Context, Metric
from fairpipe.metrics.influence import Influence
from fairpipe.metrics.scores import HAS_SCORE, OfScores
from fairpipe.metrics.settings import MetricSettings
from fairpipe.statel import syntax as s
from fairpipe.statistics.estimates import Rates, auc_rates
from fairpipe.statistics.ranking import Scored, auc_in_batches
from fairpipe.statistics.scores import placements


class _Area(OfScores):
    needs = "both classes"

    def _values(self) -> Floats:
        return auc_in_batches(self._batches(), self.view.grid.size)

    @cached_property
    def sample(self) -> Rates:
        names = "w", squared_measure(self.view.cube.roles)
        weights, squares = (torch.from_numpy(self.view.table(n, self.label, 2)) for n in names)
        negatives, positives = weights**2 / squares
        return auc_rates(torch.from_numpy(self.values), positives, negatives)

    @cached_property
    def influence(self) -> Influence:
        """Of a joint cube, which is keyed by the score."""
        view, counts = self.view, self.label >= 0
        scores, weights = view.cube.measure(Score().name), view.cube.measure("w")
        columns = scores, self.label.astype(np.float64), weights, view.grid.group
        score, label, weight, group = (torch.from_numpy(each[counts]) for each in columns)
        own_class = 2 * group + label.long()
        apart = placements(score, label, weight, group, view.grid.size) - self.sample.value[group]
        pull = np.zeros(len(counts))
        pull[counts] = (apart / torch.bincount(own_class, weight)[own_class]).numpy()
        return Influence(self.sample, view, [(pull, np.zeros_like(pull))])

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
        return ColumnsSpec((Score(), Weight()), AggregateSpec.of(HAS_SCORE))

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
