"""What the checks need of each world, collected so that each world is read once."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import TYPE_CHECKING

from fairpipe.audit.config.model import Config
from fairpipe.audit.planning import routes
from fairpipe.audit.planning.relations import candidates
from fairpipe.audit.profiles import plan_profiles
from fairpipe.data.cube import Need
from fairpipe.data.dimensions import Score
from fairpipe.data.joint import Carried
from fairpipe.data.rows import comparisons
from fairpipe.errors import ConfigError, naming
from fairpipe.statel import syntax as s
from fairpipe.statel.scope import (
    Member,
    Restrict,
    Scope,
    Transform,
    at_present,
    is_previous,
    world_name,
)

if TYPE_CHECKING:
    from fairpipe.audit.model import Model


class _GroupsNeededError(Exception):
    """A transformation must see each group alone, so the groups must be known first."""


class Planner:
    """One round of planning. Most audits take one; `is_complete` says if another is needed."""

    def __init__(
        self, config: Config, files: Mapping[str, Sequence[str]], model: "Model | None" = None
    ) -> None:
        from fairpipe.audit.nightly.context import plan_context

        self.config = config
        self.needs: dict[Scope, dict[Need, None]] = {}
        self.recalled: dict[Scope, dict[Need, None]] = {}
        """What is needed of the previous run's worlds."""
        self.carried: dict[Scope, set[Carried]] = {}
        """What joint cubes need carried through the last transformation of each world."""
        self.reported: dict[Scope, None] = {}
        """The worlds whose statistics are reported."""
        self.names: dict[tuple[Scope, str, str], None] = {}
        """Each world, column and name that a formula looks for in it."""
        self.is_complete = True
        self._files, self._model = files, model
        steps = [step for steps in config.transforms.values() for step in steps]
        self._is_opaque = any(step.is_opaque for step in steps)
        self._written = {name for step in steps for name in step.writes}
        self._tests = 0
        self.enter(())
        for column in config.expect_groups:
            self.require((), routes.need_of_groups((column,)))
        plan_profiles(self)
        for check in config.checks:
            self._tests = 0
            with naming(f"check {check.name!r}"):
                self.enter(check.start(config))
                check.plan(self)
        plan_context(self)

    def require(self, scope: Scope, need: Need) -> None:
        route = routes.route(scope, self.config)
        if any(isinstance(move, Member) and move.key is None for move in route.world):
            raise _GroupsNeededError
        if is_previous(scope):
            self.recalled.setdefault(route.world, {Need(): None})[route.need | need] = None
        # Tonight's run is tomorrow's previous one, so it counts the same.
        world = at_present(route.world)
        self.needs.setdefault(world, {Need(): None})[route.need | need] = None
        self._carry(scope, need)
        if len(self.needs) > (limit := self.config.limits.max_worlds):
            raise ConfigError(
                f"with it the audit reads more than {limit:,} worlds; "
                "nest fewer relations, lower `repeats`, or raise `limits.max_worlds`"
            )

    def enter(self, scope: Scope) -> Scope:
        """Plan for asking whether the world is empty, and for its statistics."""
        self.require(scope, Need())
        mature = self.config.label_start
        moves = scope[len(mature) :] if scope[: len(mature)] == mature else scope
        if moves not in self.reported and world_name(moves) is not None and not is_previous(moves):
            self.reported[moves] = None
            for where, grouping in product((moves, mature + moves), ((), *self.config.groups)):
                self.require(where, routes.need_of_groups(grouping))
        return scope

    def groups(self, scope: Scope, grouping: s.Grouping) -> Scope:
        """Plan for listing the groups. The scope that comes back stands for each of them."""
        self.require(scope, routes.need_of_groups(grouping))
        if self._stay_as_they_are(*grouping):
            # To name the groups that a transformation removes whole.
            self.require(routes.start_of(scope), routes.need_of_groups(grouping))
        return (*scope, Member(grouping, None))

    def formula(self, formula: s.Formula, scope: Scope, *, paired: bool = False) -> None:
        """With `paired`, each `change` also gets the joint cube that its interval needs."""
        self._tests += 1
        limit_tests(self._tests, self.config)
        inner: list[tuple[s.Formula, Scope]] = []
        match formula:
            case s.Test(term):
                self.term(term, scope, paired=paired)
            case s.Reference(name):
                inner = [(self.config.named_formulas.formulas[name], scope)]
            case s.Not() | s.And() | s.Or() | s.Implies():
                inner = [(part, scope) for part in s.children(formula)]  # type: ignore[misc]
            case s.Given(row, body):
                self.term(s.Count(row), scope)
                inner = [(body, self.enter((*scope, Restrict(row))))]
            case s.After(name, body):
                inner = [(body, self.enter((*scope, Transform(name))))]
            case s.Knowledge(_, relation, body):
                worlds = candidates(scope, relation, self.config, self._files)
                inner = [(body, self.enter(world)) for world in worlds]
            case s.ForEach(grouping, body):
                self._in_each_group(body, scope, grouping, paired)
        for part, where in inner:
            self.formula(part, where, paired=paired)

    def term(self, term: s.Term, scope: Scope, *, paired: bool = False) -> None:
        match term:
            case s.Disparity(term=inner, by=by):
                self._in_each_group(inner, scope, by, paired)
            case s.Change(inner, name):
                other = self.enter((*scope, Transform(name)))
                self.term(inner, scope, paired=paired)
                self.term(inner, other, paired=paired)
                if paired and (joint := routes.joint_need(other, inner, self.config)):
                    if Score() in joint.dimensions:
                        # A cube of scores is as large as the rows, so it is read only when needed.
                        self._carry(other, joint)
                    else:
                        self.require(other, joint)
            case s.FlipRate(name):
                self.require(self.enter((*scope, Transform(name))), routes.DECISIONS_BEFORE)
            case _:
                self._look_for_names(term, scope)
        self.require(scope, routes.need_of_term(term, self.config))

    def _carry(self, scope: Scope, need: Need) -> None:
        if carried := need.carried:
            world = at_present(routes.route(scope, self.config).world)
            self.carried.setdefault(world, set()).update(carried)

    def _in_each_group(
        self, body: "s.Formula | s.Term", scope: Scope, grouping: s.Grouping, paired: bool
    ) -> None:
        def plan(where: Scope) -> None:
            if isinstance(body, s.Term):
                self.term(body, where, paired=paired)
            else:
                self.formula(body, where, paired=paired)

        try:
            plan(self.groups(scope, grouping))
        except _GroupsNeededError:
            if any(isinstance(move, Member) and move.key is None for move in scope):
                raise
            now = at_present(scope)
            if self._model is None or not self._model.has(now, routes.need_of_groups(grouping)):
                self.is_complete = False
                return
            for key in self._model.groups(now, grouping).keys:
                plan((*scope, Member(grouping, key)))

    def _look_for_names(self, term: s.Term, scope: Scope) -> None:
        """A name is looked for in the whole world, since a restriction may well lack it."""
        scope = at_present(scope)
        for column, sign, literal in comparisons(term):
            if sign in ("==", "!=") and literal.kind is str:
                unchanged = self._stay_as_they_are(column)
                world = (
                    routes.start_of(scope) if unchanged else routes.route(scope, self.config).world
                )
                self.require(world, routes.need_of_rows(s.Compare(s.Column(column), "==", literal)))
                self.names[world, column, str(literal.value)] = None

    def _stay_as_they_are(self, *columns: str) -> bool:
        return not self._is_opaque and self._written.isdisjoint(columns)


def limit_tests(tests: int, config: Config) -> None:
    if tests > config.limits.max_tests:
        raise ConfigError(
            f"it makes more than {config.limits.max_tests:,} tests; nest fewer "
            "`for each`, `known` and `possible`, or raise `limits.max_tests`"
        )
