"""Labels that follow the decision, as where only approved loans show their outcome."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from fairpipe.base.wording import figure
from fairpipe.cubes.cube import CELL, UNDECIDED
from fairpipe.cubes.fields import ACTUAL, PREDICTED, ColumnValue, Dimension, Weight
from fairpipe.cubes.grid import Floats, Indices, Mask
from fairpipe.cubes.specs import AggregateSpec
from fairpipe.cubes.view import View
from fairpipe.data import outcomes
from fairpipe.data.keys import as_key
from fairpipe.data.settings import DataSettings
from fairpipe.data.steps import can_change_decisions
from fairpipe.data.world import World
from fairpipe.metrics.cubes import Cubes
from fairpipe.metrics.fits import rows_spec
from fairpipe.metrics.rates import Rate
from fairpipe.metrics.ratios import decision_codes
from fairpipe.statel import syntax as s
from fairpipe.statel.scope import Member, Restrict, Scope, at_present, origin, starting_with

LEAST_RATIO = 0.8
"""Of one decision's share labelled to another's."""
STANDARD_ERRORS = 4.5


@dataclass(frozen=True)
class _Decision(Dimension):
    """Missing where steps have yet to make it."""

    is_optional = True
    name = "loaded:decision"

    def of(self, world: World) -> pl.Expr:
        roles = world.roles
        column = roles.prediction or roles.score or ""
        if column not in world.schema or not (roles.prediction or world.dtype(column).is_numeric()):
            return pl.lit(None, pl.Boolean)
        if roles.task == "multiclass":
            return as_key(world.column(column), world.dtype(column))
        is_cut = roles.prediction or isinstance(roles.threshold, int | float)
        return outcomes.predicted(world) if is_cut else pl.lit(None, pl.Boolean)


@dataclass(frozen=True)
class _HasLabel(Dimension):
    name = "loaded:has label"

    def of(self, world: World) -> pl.Expr:
        label = world.roles.label or ""
        return world.column(label).is_not_null() if label in world.schema else pl.lit(True)


AS_LOADED = AggregateSpec.of(_Decision(), _HasLabel())


@dataclass(frozen=True)
class Shortage:
    """Some decisions have a far smaller share of their rows labelled than another."""

    decisions: frozenset[int]
    """In a binary audit 0 is the negative one, and 1 the positive."""
    low: float
    high: float

    def __str__(self) -> str:
        low, high = (figure(round(100 * share, 1)) for share in (self.low, self.high))
        return f"labels follow the decision: {low}% of one decision have one, {high}% of another"


def as_loaded(scope: Scope, settings: DataSettings) -> Scope | None:
    """Where to count the labels, unless the rows that the scope sets out from show as much."""
    may_hide = any(settings.selects_by_label(step) or step.decides for step in settings.prepare)
    if not may_hide or settings.columns.label is None or settings.task == "regression":
        return None
    return starting_with(origin(at_present(settings.resolved(scope))), is_as_loaded=True)


def skew(
    cubes: Cubes, scope: Scope, term: s.Term, by: s.Grouping = (), control: s.Grouping = ()
) -> Shortage | None:
    """Why the labelled rows do not stand for all that this term is about, if so."""
    settings, world = cubes.settings, cubes.metric(term).world(term, scope)
    rows = [move.row for move in scope if isinstance(move, Restrict)]
    steps = settings.steps_to(world)
    sorted_by = [*by, *control, *(name for row in rows for name in s.columns_in(row))]
    sorted_by += (name for move in scope if isinstance(move, Member) for name in move.grouping)
    is_selected = (
        not settings.label_columns.isdisjoint(sorted_by)
        or any(map(s.names_label, rows))
        or any(map(settings.selects_by_label, steps))
    )
    if not (is_selected or _reads_label(cubes, term)):
        return None
    view = cubes.view(world, by=() if settings.is_guessed(by) else by)
    own = view.remember(("shortage", is_selected), lambda: _in_groups(view, is_whole=is_selected))
    if settings.is_guessed(by):
        key = "shortage", scope, term, by
        own = own or cubes.remember(key, lambda: _in_guessed(cubes, scope, term, by, is_selected))
    start = origin(at_present(settings.resolved(scope)))
    loaded = cubes.remember(("shortage", start), lambda: _at_start(cubes, start))
    if loaded and can_change_decisions(steps, settings.roles):
        return loaded
    only = _only_decision(cubes, term, rows) if own or loaded else None
    return next((e for e in (own, loaded) if e and (only is None or only in e.decisions)), None)


def possible_values(cubes: Cubes, scope: Scope, term: s.Term) -> tuple[float, float] | None:
    """The least and the most that a rate can be, whatever the missing labels are."""
    metric, view = cubes.metric(term), cubes.view(scope)
    group, cube = cubes.group_of(scope, view), view.cube
    if not isinstance(metric, Rate) or group is None or getattr(term, "of_class", None):
        return None
    if cube.roles.task != "binary" or not cube.roles.has_decisions:
        return None
    said, true = cube.truth(s.Outcome("predicted")), cube.truth(s.Outcome("actual"))
    kind = np.where(said == UNDECIDED, UNDECIDED, 3 * said + true + 1).astype(np.int8)
    weights = view.table("w", kind, 6)[:, group].reshape(2, 3)
    if not weights[:, 0].any():
        return None
    # A ratio of linear sums is most extreme where each decision's missing labels are all alike.
    ways = (weights[:, 1:] + np.eye(2)[[a, b]] * weights[:, :1] for a in (0, 1) for b in (0, 1))
    sums = [
        (way.ravel() @ metric.sums.numerator, way.ravel() @ metric.sums.denominator) for way in ways
    ]
    values = [float(top / bottom) for top, bottom in sums if bottom]
    return (min(values), max(values)) if values else None


def _reads_label(cubes: Cubes, term: s.Term) -> bool:
    match term:
        case s.Statistic():
            return cubes.metric(term).needs_label
        case s.Count(row):
            columns = _values_in(row)
        case s.Probability(event, condition):
            columns = _values_in(event) + s.columns_in(condition or s.Constant(True))
        case _:
            columns = s.columns_in(term)
    return s.names_label(term) or not cubes.settings.label_columns.isdisjoint(columns)


def _values_in(row: s.Node) -> list[str]:
    """To count the rows that lack a column is not to read it."""
    parts = () if isinstance(row, s.IsMissing) else s.children(row)
    return [row.name] if isinstance(row, s.Column) else [n for p in parts for n in _values_in(p)]


def _only_decision(cubes: Cubes, term: s.Term, rows: list[s.Row]) -> int | None:
    """The one decision that it looks at, as precision does."""
    if cubes.settings.task != "binary":
        return None
    if isinstance(metric := cubes.metric(term), Rate) and getattr(term, "of_class", None) is None:
        sums = np.array([metric.sums.numerator, metric.sums.denominator])
        if len(used := np.flatnonzero(sums.reshape(2, 2, 2).any(axis=(0, 2)))) == 1:
            return int(used[0])
    rows = [*rows, *filter(None, [getattr(term, "condition", None), getattr(term, "row", None)])]
    parts = {part for row in rows for part in (row.parts if isinstance(row, s.And) else [row])}
    said = s.Outcome("predicted")
    return 1 if said in parts else 0 if s.Not(said) in parts else None


def _at_start(cubes: Cubes, start: Scope) -> Shortage | None:
    loaded = as_loaded(start, cubes.settings)
    if loaded is not None and cubes.has(loaded, AS_LOADED):
        cube = cubes.view(loaded, AS_LOADED).cube
        decision = cube.frame[_Decision.name]
        codes = decision.cast(pl.Int64) if decision.dtype == pl.Boolean else decision.rank("dense")
        sizes = cube.measure("size") * decision.is_not_null().to_numpy()
        labelled = sizes * cube.frame[_HasLabel.name].to_numpy()
        if sizes.any():
            everyone = np.zeros(len(sizes), np.intp)
            return _shortage(everyone, codes.fill_null(0).to_numpy(), sizes, labelled)
    view = cubes.view(start)
    unlisted = _never_listed(view) if cubes.settings.lists_only_positives else None
    return unlisted or _in_groups(view, is_whole=True)


def _never_listed(view: View) -> Shortage | None:
    """Where absence means a negative label, a decision with unseen outcomes has no positive."""
    if not view.cube.roles.has_decisions:
        return None
    said, true = (view.cube.truth(s.Outcome(side)) for side in ("predicted", "actual"))
    sizes = view.cube.measure("size") * ((said != UNDECIDED) & (true != UNDECIDED))
    decision = said.clip(0).astype(np.intp)
    found = _shortage(np.zeros_like(decision), decision, sizes, sizes * (true > 0))
    return found if found and not found.low else None


def _decisions(view: View) -> Indices | None:
    """Each cell's, unless no label can follow one."""
    cube = view.cube
    if not cube.roles.has_decisions or cube.roles.label is None:
        return None
    return decision_codes(cube) if cube.frame[ACTUAL.name].has_nulls() else None


def _in_groups(view: View, *, is_whole: bool) -> Shortage | None:
    """With `is_whole`, also among the rows that the view's restrictions leave out."""
    cube = view.cube
    if (decision := _decisions(view)) is None:
        return None
    sizes = cube.measure("size") * ((view.kept | is_whole) & cube.is_known(PREDICTED.name))
    labelled = sizes * cube.is_known(ACTUAL.name)
    everyone = np.zeros_like(view.grid.group)
    found = (_shortage(group, decision, sizes, labelled) for group in (everyone, view.grid.group))
    return next(filter(None, found), None)


def _in_guessed(
    cubes: Cubes, scope: Scope, term: s.Term, by: s.Grouping, is_whole: bool
) -> Shortage | None:
    """By both estimates, since the weighted one blurs a small group with the others."""
    fields = [*map(ColumnValue, cubes.settings.probabilities[by[0]].values())]
    view = cubes.view(scope, rows_spec(term, (), fields, cubes.settings))
    if (decisions := _decisions(view)) is None:
        return None
    cube, span = view.cube, np.array(cubes.span(scope, view))
    counts = np.isin(view.grid.group, span) & (view.kept | is_whole) & cube.is_known(PREDICTED.name)
    rows = view.remember("rows", lambda: pl.concat(cube.rows).collect())
    chances, cell = rows.select(e.name for e in fields).to_numpy(), rows[CELL].to_numpy()
    sizes = rows[Weight().name].to_numpy() if cube.roles.weights == "counts" else np.ones(len(cell))
    used = counts[cell] & np.isfinite(chances).all(1)
    chances, cell, sizes = chances[used], cell[used], sizes[used]
    linear = chances @ np.linalg.pinv((chances.T * sizes) @ chances)
    has_label, decision = cube.is_known(ACTUAL.name)[cell], decisions[cell]
    levers = (*chances.T, *linear[:, chances.any(0)].T)
    found = [*filter(None, (_short_by(each, decision, sizes, has_label) for each in levers))]
    if not found:
        return None
    return replace(found[0], decisions=frozenset[int]().union(*(each.decisions for each in found)))


def _short_by(lever: Floats, decision: Indices, sizes: Floats, has_label: Mask) -> Shortage | None:
    """As `_shortage`, in one group, to which each case belongs by so much."""
    weight, squares = lever * sizes, lever**2 * sizes
    own = np.array([np.bincount(decision, each) for each in (weight * has_label, weight, squares)])
    rest = own.sum(1, keepdims=True) - own
    with np.errstate(all="ignore"):
        low, high, pooled = own[0] / own[1], rest[0] / rest[1], own[0].sum() / own[1].sum()
        spread = squares @ (has_label - pooled) ** 2 / squares.sum()
        error = np.sqrt(spread * (own[2] / own[1] ** 2 + rest[2] / rest[1] ** 2))
        is_sure = (high - low > STANDARD_ERRORS * error) | (own[0] == 0)
        short = np.flatnonzero((low < LEAST_RATIO * high) & is_sure & (own[1] > 0) & (rest[1] > 0))
    if not len(short):
        return None
    return Shortage(frozenset(short.tolist()), *np.clip([low[short[0]], high[short[0]]], 0, 1))


def _shortage(
    group: Indices, decision: Indices, sizes: Floats, labelled: Floats
) -> Shortage | None:
    """Each decision of each group against that group's other decisions."""
    slots, slot = np.unique(np.stack([group, decision]), axis=1, return_inverse=True)
    own = np.bincount(slot, labelled), np.bincount(slot, sizes)
    hits, cases = (np.bincount(slots[0], each)[slots[0]] for each in own)
    with np.errstate(all="ignore"):
        low, high, pooled = own[0] / own[1], (hits - own[0]) / (cases - own[1]), hits / cases
        error = np.sqrt(pooled * (1 - pooled) * (1 / own[1] + 1 / (cases - own[1])))
        is_beyond_chance = high - low > STANDARD_ERRORS * error
        short = np.flatnonzero((low < LEAST_RATIO * high) & is_beyond_chance)
    if not len(short):
        return None
    return Shortage(frozenset(slots[1, short].tolist()), low[short[0]], high[short[0]])
