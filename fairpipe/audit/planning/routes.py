"""Where a scope's answers are found: which world is read, and which of its cubes."""

from dataclasses import dataclass, replace
from typing import Any

from fairpipe.audit import catalog
from fairpipe.audit.config.model import Config
from fairpipe.data.cube import Need
from fairpipe.data.dimensions import (
    ACTUAL,
    PREDICTED,
    ColumnValue,
    Dimension,
    GroupKey,
    Output,
    Quantity,
    Score,
    truths_in,
)
from fairpipe.data.joint import Before, Product, QuantityBefore
from fairpipe.data.steps import can_pair_rows
from fairpipe.statel import syntax as s
from fairpipe.statel.scope import (
    Member,
    Move,
    Restrict,
    Scope,
    Start,
    Transform,
    at_present,
    is_previous,
)


@dataclass(frozen=True)
class Route:
    """A world that is read, and the restrictions that are left to apply to its cells."""

    world: Scope
    rows: tuple[s.Row, ...]
    members: tuple[Member, ...]

    @property
    def member_columns(self) -> s.Grouping:
        return tuple(dict.fromkeys(name for member in self.members for name in member.grouping))

    @property
    def need(self) -> Need:
        return need_of_rows(*self.rows) | need_of_groups(self.member_columns)


def route(scope: Scope, config: Config) -> Route:
    if is_previous(scope):
        # That run's rows take the source's place, so the moves made so far apply to them too.
        found = route(at_present(scope), config)
        return replace(found, world=starting_with(found.world, is_previous=True))
    world: list[Move] = []
    rows: list[s.Row] = []
    members: list[Member] = []
    for move in scope:
        match move:
            case Restrict(row):
                rows.append(row)
            case Member():
                members.append(move)
            case Start():
                world.append(move)
            case Transform(name):
                world += map(Restrict, rows)
                rows = []
                if not _treats_groups_alike(name, members, config):
                    world += members
                    members = []
                world.append(move)
    return Route(tuple(world), tuple(rows), tuple(members))


def _treats_groups_alike(name: str, members: list[Member], config: Config) -> bool:
    """Whether transforming all groups at once gives each what transforming it alone would."""
    columns = {column for member in members for column in member.grouping}
    return all(step.row_wise and not step.writes & columns for step in config.transforms[name])


def start_of(scope: Scope) -> Scope:
    """The untransformed world that the scope sets out from."""
    return scope[:1] if scope and isinstance(scope[0], Start) else ()


def starting_with(scope: Scope, **changes: Any) -> Scope:
    """The same moves, made on other rows."""
    start = scope[0] if scope and isinstance(scope[0], Start) else Start()
    return (replace(start, **changes), *scope[len(start_of(scope)) :])


def need_of_groups(grouping: s.Grouping) -> Need:
    return Need(frozenset(map(GroupKey, grouping)))


def need_of_rows(*rows: s.Row) -> Need:
    return Need(frozenset().union(*map(truths_in, rows)))


def need_of_term(term: s.Term, config: Config) -> Need:
    """What the term needs of the world that it is measured in, other worlds and rows aside."""
    match term:
        case s.Probability(event, condition):
            return need_of_rows(event, condition or s.Constant(True))
        case s.Count(row):
            return need_of_rows(row)
        case s.Mean(column):
            known = need_of_rows(s.IsMissing(s.Column(column)))
            return known | Need(quantities=frozenset({ColumnValue(column)}))
        case s.Disparity(term=inner, by=by, control=control):
            return need_of_term(inner, config) | need_of_groups(by + control)
        case s.Distance(variable=variable) if not needs_rows(term, config):
            columns = variable if isinstance(variable, tuple) else ()
            return need_of_rows(term.left, term.right) | need_of_groups(columns)
    return Need()


def needs_rows(term: s.Distance, config: Config) -> bool:
    """A column's values go into a published cube only if the config names it as a group."""
    if isinstance(term.variable, s.Outcome):
        return config.task == "regression"
    grouped = {column for grouping in config.groups for column in grouping}
    return term.kind == "winf" or not grouped.issuperset(term.variable)


SCORES = Need(frozenset({Score()}))
DECISIONS_BEFORE = Need(frozenset({Before(PREDICTED)}))


def joint_need(there: Scope, term: s.Term, config: Config) -> Need | None:
    """What pairs the term in a transformed world with the same before it; None if nothing can."""
    last = there[-1]
    assert isinstance(last, Transform)
    if not can_pair_rows(last.name, config.step_lists, config.roles):
        return None
    need = route(there, config).need | need_of_term(term, config)
    quantities: set[Quantity] = set(need.quantities)
    match term.term if isinstance(term, s.Disparity) else term:
        case s.Statistic("calibration_error"):
            return None
        case s.Statistic("auc"):
            need |= SCORES
        case s.Statistic(name) if name in catalog.REGRESSION:
            quantities.add(Output(catalog.REGRESSION[name]))
        case s.Statistic() if config.roles.is_soft:
            quantities.add(Output("prediction"))
        case s.Statistic() | s.Probability() | s.Mean():
            pass
        case s.Distance("tv") as distance if distance is term and not needs_rows(distance, config):
            pass
        case _:
            return None
    dimensions: set[Dimension] = {PREDICTED, ACTUAL, *need.dimensions}
    moments = frozenset([*map(QuantityBefore, quantities), *map(Product, quantities)])
    return need | Need(frozenset(map(Before, dimensions)), moments)
