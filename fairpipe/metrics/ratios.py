"""A term that is a ratio of sums, in every group of a view at once."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from fairpipe.base.memo import Memo
from fairpipe.cubes.cube import Cube
from fairpipe.cubes.fields import ACTUAL, PREDICTED, Quantity
from fairpipe.cubes.grid import Floats, Indices, Mask
from fairpipe.cubes.specs import AggregateSpec, squared_measure
from fairpipe.cubes.view import View
from fairpipe.metrics.base import Context, Estimate, Metric
from fairpipe.metrics.influence import Influence, Pull
from fairpipe.metrics.settings import MetricSettings
from fairpipe.statel import syntax as s
from fairpipe.statel.evidence import Counts, Measure
from fairpipe.statel.scope import Scope
from fairpipe.statistics.bootstrap import HIT, IGNORED, as_share, ratio_of_sums
from fairpipe.statistics.clustered import Sample
from fairpipe.statistics.estimates import Curve


@dataclass(eq=False)
class Kinds(Memo):
    """A view's cells, sorted into the few kinds that a term tells apart."""

    view: View
    of_cell: NDArray[np.int8]
    """Each cell's kind, or -1 where it does not count."""
    count: int
    is_undecided: Mask

    def sums(self, measure: str) -> Floats:
        """(kinds, groups)"""
        return self.remember(measure, lambda: self.view.table(measure, self.of_cell, self.count))

    def split_by_score(self, measure: str) -> Floats:
        """A statistic is linear in the decision, so a score s is a share s of a positive one."""
        said = self.sums(f"{measure}x:prediction")[2:]
        return np.concatenate([(self.sums(measure)[2:] - said).clip(0), said])

    @cached_property
    def undecided(self) -> Floats:
        return self.view.total("n", self.is_undecided)


@dataclass(eq=False)
class Ratio(Estimate):
    kinds: Kinds
    context: Context
    numerator: Floats
    denominator: Floats
    unit_numerator: Floats
    """What a row of each kind and of weight 1 adds to the numerator."""
    unit_denominator: Floats
    unlabelled: Mask
    """Groups where no row of a decision that matters has a label."""
    quantity: str | None = None
    """Under soft scores `prediction`, with every cell stored under the positive decision."""

    fault: str = ""
    """Why no group has a value, whatever its sums."""

    def __post_init__(self) -> None:
        self.view = self.kinds.view
        with np.errstate(all="ignore"):
            values = self.numerator / self.denominator
        self.values = np.where(np.isfinite(values) & ~self.unlabelled, values, np.nan)

    @property
    def is_undecided(self) -> Mask:
        return self.kinds.is_undecided

    def counts(self, groups: Indices) -> Counts:
        return Counts(
            self.numerator[groups].tolist(),
            self.denominator[groups].tolist(),
            self.view.total("n")[groups].astype(np.int64).tolist(),
            self.kinds.undecided[groups].astype(np.int64).tolist(),
            self.unlabelled[groups].tolist(),
        )

    def measure(self, group: int, term: s.Term, scope: Scope) -> Measure:
        return self.counts(np.array([group])).measure(0, term, scope)

    @property
    def units(self) -> tuple[torch.Tensor, torch.Tensor]:
        return torch.from_numpy(self.unit_numerator), torch.from_numpy(self.unit_denominator)

    def hits(self) -> tuple[Curve, Floats] | None:
        """If rows count in just two ways: the curve, and for each cell 1, 0 or NaN for neither."""
        if self.quantity is not None or (share := as_share(*self.units)) is None:
            return None
        side = np.array([*share[1], IGNORED])[self.kinds.of_cell]
        return share[0], np.where(side == IGNORED, np.nan, side == HIT)

    @cached_property
    def sample(self) -> Sample:
        def by_kind(measure: str) -> torch.Tensor:
            # A score s counts as a coin that says yes with chance s, which varies more than s.
            sums = self.kinds.sums if self.quantity is None else self.kinds.split_by_score
            return torch.from_numpy(sums(measure).T)

        weights, context = by_kind("w"), self.context
        squares = weights if squared_measure(self.view.cube.roles) == "w" else by_kind("w2")
        coins = ratio_of_sums(
            weights, squares, *self.units, seed=context.seed, device=context.device
        )
        return coins if self.quantity is None else coins.narrowed(self.influence.noise)

    @cached_property
    def influence(self) -> Influence:
        with np.errstate(all="ignore"):
            each = 1 / self.denominator
            pull, share = self.pull(each, -self.values * each), self.pull(np.zeros_like(each), each)
        return Influence(self.view, [pull], share, self.quantity)

    def pull(self, on_numerator: Floats, on_denominator: Floats) -> Pull:
        """Given how far the statistic moves with each group's two sums."""
        kind, group = self.kinds.of_cell.astype(np.intp), self.view.grid.group
        constant, slope = self._pull(kind, on_numerator[group], on_denominator[group])
        return np.where(kind < 0, 0, constant), np.where(kind < 0, 0, slope)

    def _pull(self, kind: Indices, on_numerator: Floats, on_denominator: Floats) -> Pull:
        def of_a_row(kind: Indices) -> Floats:
            top, bottom = self.unit_numerator[kind], self.unit_denominator[kind]
            return on_numerator * top + on_denominator * bottom

        if self.quantity is None:
            return of_a_row(kind), np.zeros(len(kind))
        return of_a_row(kind - 2), of_a_row(kind) - of_a_row(kind - 2)


@dataclass(frozen=True, eq=False, kw_only=True)
class RatioMetric(Metric):
    """It can be standardised over strata, tested for significance and scanned for subgroups."""

    has_influence: bool = True

    @abstractmethod
    def spec(self, term: Any, settings: MetricSettings) -> AggregateSpec: ...

    @abstractmethod
    def estimate(self, term: Any, view: View, context: Context) -> Ratio: ...

    def paired_spec(self, term: Any, settings: MetricSettings) -> AggregateSpec:
        return self.spec(term, settings)

    def quantity(self, term: Any) -> Quantity | None:
        """What it is the mean of."""
        return None


def share(kinds: Kinds, context: Context, unlabelled: Mask) -> Ratio:
    """Of kind 1 among kinds 0 and 1."""
    weights, units = kinds.sums("w"), (np.array([0.0, 1.0]), np.ones(2))
    return Ratio(kinds, context, weights[1], weights.sum(0), *units, unlabelled)


def unlabelled_groups(view: View, matters: Mask) -> Mask:
    cube = view.cube
    if not cube.frame[ACTUAL.name].has_nulls() or not matters.any():
        return np.zeros(view.grid.size, bool)
    return view.total("n", matters & without_labels(view)) > 0


def decision_codes(cube: Cube) -> Indices:
    """A small number for each cell's. In a binary audit 1 is the positive one."""
    if cube.roles.task == "binary":
        return cube.truth(s.Outcome("predicted")).clip(0).astype(np.intp)
    return cube.frame[PREDICTED.name].rank("dense").fill_null(0).to_numpy().astype(np.intp)


def without_labels(view: View) -> Mask:
    """The cells of each decision that no row of their group has a label for."""

    def work_out() -> Mask:
        cube = view.cube
        if not cube.roles.has_decisions or cube.roles.label is None or cube.roles.accepts_selection:
            return np.zeros_like(view.kept)
        decision = decision_codes(cube)
        slot = view.grid.group * (int(decision.max(initial=0)) + 1) + decision
        counts = view.kept & cube.is_known(PREDICTED.name) & (cube.measure("w") > 0)
        labelled = np.isin(slot, slot[counts & cube.is_known(ACTUAL.name)])
        without: Mask = counts & ~labelled
        return without

    return view.remember("without labels", work_out)
