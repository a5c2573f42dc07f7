"""What the checks need of each world, collected so that each world is read once."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import product

from fairpipe.base.errors import ConfigError, naming
from fairpipe.checks.nearness import points_spec
from fairpipe.checks.relations import candidates
from fairpipe.checks.settings import CheckSettings
from fairpipe.cubes.joint import Carried
from fairpipe.cubes.specs import TOTALS, AggregateSpec, ClusterSpec, Spec
from fairpipe.data.rows import comparisons
from fairpipe.data.steps import can_change_decisions, can_pair_rows
from fairpipe.metrics.adjustment import adjusted_spec
from fairpipe.metrics.catalog import innermost, metric_of
from fairpipe.metrics.cluster_pulls import cluster_spec, source_of
from fairpipe.metrics.cubes import Cubes
from fairpipe.metrics.pairing import pairing_of
from fairpipe.metrics.probabilities import guessed_spec, with_probabilities
from fairpipe.metrics.routes import route
from fairpipe.metrics.selection import AS_LOADED, as_loaded
from fairpipe.metrics.shares import DECISIONS_BEFORE
from fairpipe.metrics.smd import smd_spec
from fairpipe.metrics.strata import strata_spec
from fairpipe.statel import syntax as s
from fairpipe.statel.scope import (
    Member,
    Restrict,
    Scope,
    Transform,
    at_present,
    is_previous,
    origin,
    world_name,
)

_DEEPEST_CHANGE = 6
"""Each level doubles the terms."""


class _GroupsNeededError(Exception):
    """A transformation must see each group alone, so the groups must be known first."""


class Planner:
    """One round of planning. Most audits take one; `is_complete` says if another is needed."""

    def __init__(
        self, settings: CheckSettings, files: Mapping[str, Sequence[str]], cubes: Cubes | None
    ) -> None:
        """`cubes` are those of the rounds before."""
        self.settings = settings
        self.specs: dict[Scope, dict[Spec, None]] = {}
        self.recalled: dict[Scope, dict[AggregateSpec, None]] = {}
        """What is needed of the previous run's worlds."""
        self.carried: dict[Scope, set[Carried]] = {}
        """What joint cubes need carried through the last transformation of each world."""
        self.reported: dict[Scope, None] = {}
        """The worlds whose statistics are reported."""
        self.estimated: dict[str, dict[tuple[Scope, s.Term], list[s.Grouping]]] = {}
        """For each check, each term that it asks of this run, with its world; and any `control`
        that its groups are compared under."""
        self.names: dict[tuple[Scope, str, str], None] = {}
        """Each world, column and name that a formula looks for in it."""
        self.needs_limits = False
        """Whether a verdict rests on the interval of a mean."""
        cluster = settings.columns.cluster
        self.may_have_clusters = bool(settings.join if cluster is None else cluster)
        self.is_complete = True
        self._check, self._tests = "", 0
        self._files, self._cubes = files, cubes
        steps = [step for steps in settings.transforms.values() for step in steps]
        self._is_opaque = any(step.is_opaque for step in steps)
        self._written = frozenset[str]().union(*settings.changed_by.values())

    @contextmanager
    def checking(self, name: str) -> Iterator[None]:
        self._check, self._tests = name, 0
        with naming(f"check {name!r}"):
            yield

    def require(self, scope: Scope, spec: Spec = TOTALS) -> None:
        found = route(scope, self.settings)
        if any(isinstance(move, Member) and move.key is None for move in found.world):
            raise _GroupsNeededError
        whole = found.asking(spec)
        if is_previous(found.world) and isinstance(whole, AggregateSpec):
            self.recalled.setdefault(found.world, {TOTALS: None})[whole] = None
        # Tonight's run is tomorrow's previous one, so it counts the same.
        world = at_present(found.world)
        self.specs.setdefault(world, {TOTALS: None})[whole] = None
        for place, move in enumerate(world):
            if isinstance(move, Member):
                # The group's size says whether a world with its name may be published.
                self.require(world[: place + 1])
        if carried := spec.carried:
            self.carried.setdefault(world, set()).update(carried)
        if len(self.specs) > (limit := self.settings.limits.max_worlds):
            raise ConfigError(
                f"with it the audit reads more than {limit:,} worlds; "
                "nest fewer relations, lower `repeats`, or raise `limits.max_worlds`"
            )

    def group_columns(self, start: Scope = ()) -> dict[str, AggregateSpec]:
        """Each that a world's published cubes are keyed by, with one such cube."""
        specs = (s for s in self.specs[start] if isinstance(s, AggregateSpec) and not s.is_private)
        return {column: spec for spec in specs for column in spec.group_columns}

    def enter(self, scope: Scope) -> Scope:
        """Plan for asking whether the world is empty, and for its statistics."""
        self.require(scope)
        # A baseline may be reached through a transformation alone.
        self.require(origin(at_present(self.settings.resolved(scope))))
        self.cluster(route(scope, self.settings).world)
        mature = self.settings.label_start
        for loaded in filter(None, (as_loaded(each, self.settings) for each in (scope, mature))):
            self.require(loaded, AS_LOADED)
        moves = scope[len(mature) :] if scope[: len(mature)] == mature else scope
        is_tonight = self.settings.resolved(moves) == at_present(moves) == moves
        if moves not in self.reported and world_name(moves) is not None and is_tonight:
            self.reported[moves] = None
            for where, grouping in product((moves, mature + moves), ((), *self.settings.groups)):
                self.require(where, AggregateSpec.by(grouping))
                self.cluster(where)
        return scope

    def cluster(self, scope: Scope, cells: AggregateSpec = TOTALS) -> None:
        """Plan for summing these cells by cluster, should the audit have any."""
        if self.may_have_clusters:
            self.require(scope, cluster_spec(self.settings, cells))

    def groups(self, scope: Scope, grouping: s.Grouping) -> Scope:
        """Plan for listing the groups. The scope that comes back stands for each of them."""
        self.require(scope, AggregateSpec.by(grouping))
        if self._stay_as_they_are(*grouping):
            # To name the groups that a transformation removes whole.
            self.require(origin(scope), AggregateSpec.by(grouping))
        return (*scope, Member(grouping, None))

    def formula(self, formula: s.Formula, scope: Scope, *, paired: bool = False) -> None:
        """With `paired`, each `change` also gets the joint cube that its interval needs."""
        self._tests += 1
        limit_tests(self._tests, self.settings)
        inner: list[tuple[s.Formula, Scope]] = []
        match formula:
            case s.Test(term):
                self.term(term, scope, paired=paired)
            case s.Reference(name):
                inner = [(self.settings.named_formulas.formulas[name], scope)]
            case s.Not() | s.And() | s.Or() | s.Implies():
                inner = [(part, scope) for part in s.children(formula)]  # type: ignore[misc]
            case s.Given(row, body):
                self.term(s.Count(row), scope)
                inner = [(body, self.enter((*scope, Restrict(row))))]
            case s.After(name, body):
                inner = [(body, self.enter((*scope, Transform(name))))]
            case s.Knowledge(_, relation, body):
                worlds = candidates(scope, relation, self.settings, self._files)
                inner = [(body, self.enter(world)) for world in worlds]
                if within := self.settings.relations[relation].within:
                    for world in (scope, *(where for _, where in inner)):
                        self.require(world, points_spec(within))
            case s.ForEach(grouping, body):
                self._in_each_group(body, scope, grouping, paired)
        for part, where in inner:
            self.formula(part, where, paired=paired)

    def term(self, term: s.Term, scope: Scope, *, paired: bool = False) -> None:
        self._tests += isinstance(term, s.Change)
        limit_tests(self._tests, self.settings)
        if isinstance(term, s.Disparity):
            self._disparity(term, scope, paired)
        elif isinstance(term, s.Change):
            if sum(isinstance(part, s.Change) for part in s.walk(term)) > _DEEPEST_CHANGE:
                raise ConfigError(f"it nests `change` more than {_DEEPEST_CHANGE} deep; nest fewer")
            other = self.enter((*scope, Transform(term.world)))
            self.term(term.term, scope, paired=paired)
            self.term(term.term, other, paired=paired)
            if paired and (pairing := pairing_of(other, term.term, self.settings)):
                for where, spec in pairing.counted_in(other):
                    self.require(where, spec)
            if may_skip_other_rows(term, self.settings) and not self._is_recalled(scope):
                self.require(other, DECISIONS_BEFORE)
        else:
            metric = metric_of(term)
            assert metric is not None
            world = metric.world(term, scope)
            self.needs_limits |= paired and metric.is_mean
            self._look_for_names(term, scope)
            self.require(
                scope if world == scope else self.enter(world), metric.spec(term, self.settings)
            )
            self.require(scope)
            if isinstance(source := source_of(metric, term, self.settings), ClusterSpec):
                self.cluster(world, source.cells)
            if not self._is_recalled(scope):
                self.estimated.setdefault(self._check, {}).setdefault((scope, term), [])

    def _disparity(self, term: s.Disparity, scope: Scope, paired: bool) -> None:
        settings = self.settings
        if settings.is_guessed(term.by):
            self.require(scope, guessed_spec(term, settings))
            self.require(scope, innermost(term).spec(term.term, settings))
            self.term(term.term, with_probabilities(scope, term.by, settings))
            return
        self._in_each_group(term.term, scope, term.by, paired)
        if term.kind == "smd":
            self.require(scope, smd_spec(term, settings, has_limits=paired))
        elif term.is_adjusted:
            self.require(scope, adjusted_spec(term, settings))
        elif term.control:
            self.require(scope, strata_spec(term, settings))
            self.cluster(scope, strata_spec(term, settings))
            if not self._is_recalled(scope):
                use = (*scope, Member(term.by, None)), term.term
                self.estimated[self._check][use].append(term.control)
        else:
            self.require(scope)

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
            now = at_present(self.settings.resolved(scope))
            if self._cubes is None or not self._cubes.has(now, AggregateSpec.by(grouping)):
                self.is_complete = False
                return
            for key in self._cubes.compared(now, grouping)[0].keys:
                plan((*scope, Member(grouping, key)))

    def _look_for_names(self, term: s.Term, scope: Scope) -> None:
        """A name is looked for in the whole world, since a restriction may well lack it."""
        scope = at_present(self.settings.resolved(scope))
        for column, sign, literal in comparisons(term):
            if sign in ("==", "!=") and literal.kind is str:
                unchanged = self._stay_as_they_are(column)
                world = origin(scope) if unchanged else route(scope, self.settings).world
                self.require(
                    world, AggregateSpec.deciding(s.Compare(s.Column(column), "==", literal))
                )
                self.names[world, column, str(literal.value)] = None

    def _is_recalled(self, scope: Scope) -> bool:
        return is_previous(self.settings.resolved(scope))

    def _stay_as_they_are(self, *columns: str) -> bool:
        return not self._is_opaque and self._written.isdisjoint(columns)


def may_skip_other_rows(change: s.Change | s.FlipRate, settings: CheckSettings) -> bool:
    """Whether two models meet the same rows, and either may leave some without a decision."""
    name, roles = change.world, settings.roles
    is_paired = settings.missing == "skip" and can_pair_rows(name, settings.step_lists, roles)
    return is_paired and can_change_decisions(settings.transforms[name], roles)


def limit_tests(tests: int, settings: CheckSettings) -> None:
    if tests > settings.limits.max_tests:
        raise ConfigError(
            f"it makes more than {settings.limits.max_tests:,} tests; nest fewer "
            "`for each`, `known` and `possible`, or raise `limits.max_tests`"
        )
