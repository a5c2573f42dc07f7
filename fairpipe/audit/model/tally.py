"""A term that is a ratio of sums, in every group of a view at once."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from fairpipe.audit import catalog
from fairpipe.audit.model.cells import FALSE, TRUE, UNDECIDED, Cells, Floats, Mask, Memo, View
from fairpipe.data.dimensions import ACTUAL, PREDICTED, ColumnValue
from fairpipe.data.outcomes import names_positive
from fairpipe.data.rows import class_key
from fairpipe.errors import InputError
from fairpipe.statel import syntax as s
from fairpipe.statel.evidence import Counts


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


@dataclass(frozen=True, eq=False)
class Tally:
    kinds: Kinds
    numerator: Floats
    denominator: Floats
    unit_numerator: Floats
    """What a row of each kind and of weight 1 adds to the numerator."""
    unit_denominator: Floats
    unlabelled: Mask
    """Groups where no row of a decision that matters has a label."""
    quantity: str | None = None
    """For a mean, the quantity, with one kind of row. For soft scores, `prediction`: the kinds
    are those of a classification, with every cell stored under the positive decision."""

    @property
    def view(self) -> View:
        return self.kinds.view

    @cached_property
    def values(self) -> Floats:
        """NaN where undefined."""
        with np.errstate(all="ignore"):
            values = self.numerator / self.denominator
        return np.where(np.isfinite(values) & ~self.unlabelled, values, np.nan)

    def counts(self, groups: NDArray[np.intp]) -> Counts:
        return Counts(
            self.numerator[groups].tolist(),
            self.denominator[groups].tolist(),
            self.view.total("n")[groups].astype(np.int64).tolist(),
            self.kinds.undecided[groups].astype(np.int64).tolist(),
            self.unlabelled[groups].tolist(),
        )


def probability(view: View, term: s.Probability, *, guards_labels: bool) -> Tally:
    """Kind 1 is the event, kind 0 its absence."""
    cells = view.cells
    event, condition = cells.truth(term.event), cells.truth(term.condition or s.Constant(True))
    kind = np.where(condition == TRUE, event, UNDECIDED).astype(np.int8)
    matters = condition != FALSE
    guarded = guards_labels and any(
        isinstance(node, s.Outcome) and node.kind != "predicted" for node in s.walk(term)
    )
    unlabelled = _unlabelled(view, matters if guarded else np.zeros_like(matters))
    return _share(Kinds(view, kind, 2, matters & (kind == UNDECIDED)), unlabelled)


def count(view: View, row: s.Row) -> Tally:
    truth = view.cells.truth(row)
    kinds = Kinds(view, truth, 2, truth == UNDECIDED)
    ones = np.ones(view.grid.size)
    return Tally(kinds, kinds.sums("size")[TRUE], ones, np.array([0.0, 1.0]), np.zeros(2), ones < 0)


def mean(view: View, column: str) -> Tally:
    is_known = view.cells.truth(s.IsMissing(s.Column(column))) == FALSE
    return _mean(view, ColumnValue(column).name, is_known)


def flip_rate(view: View, before: Cells) -> Tally:
    now = view.cells
    if now.roles.task == "binary":
        was, is_now = (cells.truth(s.Outcome("predicted")) for cells in (before, now))
        kind = np.where((was == UNDECIDED) | (is_now == UNDECIDED), UNDECIDED, was != is_now)
    elif now.roles.task == "multiclass":
        differs = before.frame[PREDICTED.name] != now.frame[PREDICTED.name]
        kind = differs.cast(int).fill_null(UNDECIDED).to_numpy()
    else:
        raise InputError("flip_rate needs decisions, and a regression has none")
    kinds = Kinds(view, kind.astype(np.int8), 2, kind == UNDECIDED)
    return _share(kinds, np.zeros(view.grid.size, bool))


def statistic(view: View, term: s.Statistic, rates: catalog.Catalog) -> Tally:
    roles, name = view.cells.roles, catalog.main_name(term.name)
    if name not in rates.names_for(roles):
        raise InputError(f"{term.name} needs the true outcome; name its column in columns.label")
    if roles.task == "regression":
        is_known = view.cells.is_known(PREDICTED.name)
        if name not in catalog.LABEL_FREE:
            is_known = is_known & view.cells.is_known(ACTUAL.name)
        return _mean(view, catalog.REGRESSION[name], is_known)
    if roles.task == "multiclass" and name == "accuracy" and term.of_class is None:
        return probability(view, s.Probability(s.Outcome("correct")), guards_labels=True)
    return _rate(view, rates.rate(name), term.of_class)


def _rate(view: View, rate: catalog.Rate, of_class: s.Literal | None) -> Tally:
    key = rate.reads, of_class
    kinds = view.remember(key, lambda: _classified(view, rate.reads, of_class))
    roles = view.cells.roles
    is_soft = roles.is_soft and rate.reads != "label"
    weights = kinds.split_by_score("w") if is_soft else kinds.sums("w")
    unit_numerator, unit_denominator = rate.sums_of_one_row
    if is_soft and not names_positive(class_key(of_class), roles):
        # The score speaks for the other class, so the two decisions swap their parts.
        unit_numerator, unit_denominator = np.roll(unit_numerator, 2), np.roll(unit_denominator, 2)
    matters = np.zeros_like(view.kept)
    if rate.reads != "decision" and roles.has_decisions:
        uses = ((unit_numerator != 0) | (unit_denominator != 0)).reshape(2, 2).any(axis=1)
        matters = uses[view.cells.truth(s.Outcome("predicted", of_class)).clip(0)]
    return Tally(
        kinds,
        np.einsum("k,kg->g", unit_numerator, weights),
        np.einsum("k,kg->g", unit_denominator, weights),
        unit_numerator,
        unit_denominator,
        _unlabelled(view, matters),
        "prediction" if is_soft else None,
    )


def _classified(view: View, reads: str, of_class: s.Literal | None) -> Kinds:
    """Kind 2·decision + label, where a side that is not read is 0."""
    cells = view.cells
    said = true = np.zeros(len(view.kept), np.int8)
    if reads != "label" and cells.roles.is_soft:
        said = np.where(cells.is_known(PREDICTED.name), TRUE, UNDECIDED).astype(np.int8)
    elif reads != "label":
        said = cells.truth(s.Outcome("predicted", of_class))
    if reads != "decision":
        true = cells.truth(s.Outcome("actual", of_class))
    is_undecided = (said == UNDECIDED) | (true == UNDECIDED)
    kind = np.where(is_undecided, UNDECIDED, 2 * said + true).astype(np.int8)
    return Kinds(view, kind, 4, is_undecided)


def _share(kinds: Kinds, unlabelled: Mask) -> Tally:
    weights = kinds.sums("w")
    return Tally(kinds, weights[1], weights.sum(0), np.array([0.0, 1.0]), np.ones(2), unlabelled)


def _mean(view: View, quantity: str, is_known: Mask) -> Tally:
    kinds = Kinds(view, is_known.astype(np.int8) - 1, 1, ~is_known)
    sums = kinds.sums(f"wx:{quantity}")[0], kinds.sums("w")[0]
    return Tally(kinds, *sums, np.ones(1), np.ones(1), np.zeros(view.grid.size, bool), quantity)


def _unlabelled(view: View, matters: Mask) -> Mask:
    cells = view.cells
    if not cells.frame[ACTUAL.name].has_nulls() or not matters.any():
        return np.zeros(view.grid.size, bool)
    return view.total("n", matters & without_labels(view)) > 0


def without_labels(view: View) -> Mask:
    """The cells of each decision that no row of their group has a label for."""

    def work_out() -> Mask:
        cells = view.cells
        if not cells.roles.has_decisions or cells.roles.label is None:
            return np.zeros_like(view.kept)
        if cells.roles.task == "binary":
            decision = cells.truth(s.Outcome("predicted")).clip(0).astype(np.intp)
        else:
            decision = cells.frame[PREDICTED.name].rank("dense").fill_null(0).to_numpy()
        slot = view.grid.group * (int(decision.max(initial=0)) + 1) + decision
        counts = view.kept & cells.is_known(PREDICTED.name) & (cells.measure("w") > 0)
        labelled = np.isin(slot, slot[counts & cells.is_known(ACTUAL.name)])
        without: Mask = counts & ~labelled
        return without

    return view.remember("without labels", work_out)
