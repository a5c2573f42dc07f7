"""The evaluator's questions, answered from the cubes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from fairpipe.audit import catalog
from fairpipe.audit.model import distances, grouping, scoring, tally
from fairpipe.audit.model.cells import TRUE, Cells, Indices, Mask, Memo, View, in_reading_order
from fairpipe.audit.model.nearness import Nearness, nearness
from fairpipe.audit.model.tally import Tally
from fairpipe.audit.planning import routes
from fairpipe.audit.planning.plan import Plan
from fairpipe.audit.planning.relations import candidates
from fairpipe.audit.reading.aggregation import Reading
from fairpipe.audit.reading.inspection import limit_groups
from fairpipe.audit.reading.worlds import Worlds
from fairpipe.data.cube import Need, read_cubes
from fairpipe.data.dimensions import ACTUAL, PREDICTED
from fairpipe.data.keys import key_of
from fairpipe.data.outcomes import binary_class, names_positive
from fairpipe.data.rows import classes_named
from fairpipe.data.world import Roles, World
from fairpipe.errors import FairpipeError
from fairpipe.statel import syntax as s
from fairpipe.statel.evidence import Bounds, Breakdown, Groups, Measure
from fairpipe.statel.printer import grouping_text
from fairpipe.statel.scope import Key, Member, Scope, Transform, scope_id, scope_text


class RowsNeededError(FairpipeError):
    """The cubes cannot answer, and the rows are not at hand."""


class Model(Memo):
    """Without `worlds` it replays stored cubes, and terms that need rows raise RowsNeededError."""

    def __init__(
        self,
        plan: Plan,
        readings: Mapping[str, Reading],
        files: Mapping[str, Sequence[str]],
        worlds: Worlds | None = None,
    ) -> None:
        self.plan, self.config = plan, plan.config
        self.readings = readings
        """By `scope_id` of their world."""
        self.files = files
        """The sources of each relation."""
        self.worlds = worlds
        self.warnings: dict[str, None] = {}

    def warn(self, text: str, scope: Scope = ()) -> None:
        self.warnings[f"{scope_text(scope)}: {text}" if scope else text] = None

    # Finding cubes.

    def route(self, scope: Scope) -> routes.Route:
        return routes.route(scope, self.config)

    def reading(self, scope: Scope) -> Reading:
        world = self.route(scope).world
        return self.remember(("reading", world), lambda: self.readings[scope_id(world)])

    def roles(self, scope: Scope) -> Roles:
        return self.reading(scope).roles

    def has(self, scope: Scope, need: Need) -> bool:
        route = self.route(scope)
        reading = self.readings.get(scope_id(route.world))
        return reading is not None and (route.need | need).id in reading.cubes

    def world(self, scope: Scope) -> World:
        """The lazy rows of a world that is read."""
        if self.worlds is None:
            raise RowsNeededError("it needs the rows, and only counts are stored")
        return self.worlds[scope].world

    def view(
        self, scope: Scope, need: Need, by: s.Grouping = (), *, from_rows: bool = False
    ) -> View:
        """The scope's cells, grouped by the columns of its `for each` moves and then by `by`.

        With `from_rows` the cube is read now, and is never published.
        """
        route = self.route(scope)
        columns = tuple(dict.fromkeys(route.member_columns + by))

        def cells(whole: Need) -> Cells:
            reading = self.reading(scope)
            cubes = read_cubes(self.world(route.world), [whole]) if from_rows else reading.cubes
            return Cells(cubes[whole.id], reading.roles)

        def work_out() -> View:
            whole = route.need | need | routes.need_of_groups(by)
            found = self.remember(("cells", route.world, whole), lambda: cells(whole))
            kept = np.ones(found.frame.height, bool)
            for row in route.rows:
                kept &= found.truth(row) == TRUE
            grid = found.grouped(columns)
            limit_groups(grouping_text(columns) if columns else "", grid.size, self.config.limits)
            return View(found, grid, kept)

        need_key = need | routes.need_of_groups(columns)
        return self.remember(("view", route.world, route.rows, need_key, columns), work_out)

    def span(self, scope: Scope, view: View) -> range:
        """The view's groups that lie inside the scope's `for each` moves."""
        fixed = self._fixed(scope)
        return range(0) if fixed is None else view.grid.starting_with(tuple(fixed.values()))

    def group_of(self, scope: Scope, view: View) -> int | None:
        return next(iter(self.span(scope, view)), None)

    def cells_in(self, scope: Scope, view: View) -> Mask:
        span, group = self.span(scope, view), view.grid.group
        return view.kept & (group >= span.start) & (group < span.stop)

    def tally(self, scope: Scope, term: s.Term, by: s.Grouping = ()) -> Tally | None:
        """The term's sums in all groups, or None if it is no ratio of sums."""
        if isinstance(term, s.FlipRate):
            roles = self.roles(scope)
            flipped = self.view((*scope, Transform(term.world)), routes.DECISIONS_BEFORE, by)
            return flipped.remember(
                term, lambda: tally.flip_rate(flipped, flipped.cells.before(roles))
            )
        if isinstance(term, s.Distance | s.Disparity | s.Change) or _is_of_scores(term):
            return None
        return self.tally_in(self.view(scope, routes.need_of_term(term, self.config), by), term)

    def tally_in(self, view: View, term: s.Probability | s.Count | s.Mean | s.Statistic) -> Tally:
        if isinstance(term, s.Statistic) and term.name in catalog.ALIASES:
            term = replace(term, name=catalog.main_name(term.name))

        def work_out() -> Tally:
            match term:
                case s.Probability():
                    return tally.probability(view, term, guards_labels=self.labels_are_selective)
                case s.Count(row):
                    return tally.count(view, row)
                case s.Mean(column):
                    return tally.mean(view, column)
            return tally.statistic(view, term, self.plan.catalog)

        return view.remember(term, work_out)

    @property
    def labels_are_selective(self) -> bool:
        """Whether the source has no label at all for some decision."""
        return bool(tally.without_labels(self.view(self.config.label_start, Need())).any())

    def classes(self, scope: Scope = ()) -> list[s.Literal | None]:
        """Each class of a multiclass audit; otherwise None, for the positive class."""
        if self.config.task != "multiclass":
            return [None]
        worlds = (), self.route(scope).world

        def work_out() -> list[s.Literal | None]:
            cubes = [self.view(world, Need()).cells.frame for world in worlds]
            names = pl.concat(cube[side.name] for cube in cubes for side in (PREDICTED, ACTUAL))
            return [s.Literal(name) for name in in_reading_order(names)]

        return self.remember(("classes", worlds), work_out)

    def may_have_class(self, name: str, scope: Scope = ()) -> bool:
        """False only where the rows show that there is no such class."""
        if self.config.task == "multiclass":
            return s.Literal(name) in self.classes(scope)
        roles = self.roles(scope)
        is_other = roles.negatives is None or binary_class(name) in roles.negatives
        return names_positive(name, roles) or is_other

    # What the evaluator asks.

    def emptiness(self, scope: Scope) -> str | None:
        view = self.view(scope, Need())
        group = self.group_of(scope, view)
        return "no row is left" if group is None or not view.total("size")[group] else None

    def groups(self, scope: Scope, grouping: s.Grouping) -> Groups:
        return self.compared(scope, grouping)[0]

    def compared(self, scope: Scope, by: s.Grouping) -> tuple[Groups, Indices]:
        """The groups, and where the compared ones are in any view of the scope by `by`."""
        return self.remember(("groups", scope, by), lambda: self._choose_groups(scope, by))

    def reach(self, scope: Scope, relation: str) -> list[Scope]:
        if self.config.relations[relation].within is None:
            return list(candidates(scope, relation, self.config, self.files))
        return [each.world for each in self.nearness(scope, relation) if each.is_near]

    def nearness(self, scope: Scope, relation: str) -> list[Nearness]:
        within = self.config.relations[relation].within
        worlds = candidates(scope, relation, self.config, self.files)
        return self.remember(
            ("nearness", scope, relation),
            lambda: [nearness(self, scope, world, within) for world in worlds] if within else [],
        )

    def key(self, literals: Sequence[s.Literal]) -> Key:
        return tuple(key_of(literal.value) for literal in literals)

    def measure(self, scope: Scope, term: s.Term) -> Measure:
        if isinstance(term, s.Distance):
            return distances.distance(self, scope, term)
        found = self.tally(scope, term)
        if found is None:
            assert isinstance(term, s.Statistic)
            return scoring.of_scores(self, scope, term)
        where = (*scope, Transform(term.world)) if isinstance(term, s.FlipRate) else scope
        group = self.group_of(where, found.view)
        if group is None:
            value = 0.0 if isinstance(term, s.Count) else None
            return Measure(term, scope, value, rows=0, reason="no row is left")
        measure = found.counts(np.array([group])).measure(0, term, scope)
        return replace(measure, denominator=None) if isinstance(term, s.Count) else measure

    def breakdown(self, scope: Scope, disparity: s.Disparity) -> Breakdown | None:
        term = disparity.term
        for name in classes_named(term):
            if not self.may_have_class(name, scope):
                # Its rate is zero in every group, which would pass for parity.
                groups = self.groups(scope, disparity.by)
                reason = f"there is no class {name!r}"
                return Breakdown.undefined(term, scope, groups, reason)
        if disparity.control:
            from fairpipe.audit.inference import standardised

            return standardised(self, scope, disparity)
        found = None if isinstance(term, s.FlipRate) else self.tally(scope, term, disparity.by)
        if found is None:
            return None
        groups, places = self.compared(scope, disparity.by)
        return self.remember(
            ("breakdown", scope, term, disparity.by),
            lambda: Breakdown(
                term, scope, groups, found.values[places].tolist(), found.counts(places)
            ),
        )

    def bounds(self, test: s.Test, measure: Measure, alpha: float) -> Bounds:
        from fairpipe.audit.inference import bounds

        return bounds(self, test, measure, alpha)

    def _fixed(self, scope: Scope) -> dict[str, str | None] | None:
        """The value of each column that `for each` has set; None if two disagree."""
        fixed: dict[str, str | None] = {}
        for member in self.route(scope).members:
            for column, value in zip(member.grouping, member.key or (), strict=True):
                if fixed.setdefault(column, value) != value:
                    return None
        return fixed

    def _choose_groups(self, scope: Scope, by: s.Grouping) -> tuple[Groups, Indices]:
        view = self.view(scope, Need(), by)
        grid, span = view.grid, self.span(scope, view)
        part = slice(span.start, span.stop)
        keys = grid.key_list[part]
        if grid.by != by:
            places = [grid.by.index(column) for column in by]
            keys = [tuple(key[place] for place in places) for key in keys]
        has_missing = grid.keys[part].select(pl.any_horizontal(pl.all().is_null())).to_series()
        rows = view.total("n")[part]
        found = grouping.Candidates(keys, view.total("size")[part], rows, has_missing.to_numpy())

        start, earlier = routes.start_of(scope), list[Key]()
        if scope != start:
            is_known = self.has(start, routes.need_of_groups(by))
            earlier = self.view(start, Need(), by).grid.key_list if is_known else keys
        fixed = {
            column: value
            for move in scope
            if isinstance(move, Member) and move.key
            for column, value in zip(move.grouping, move.key, strict=True)
        }
        groups, chosen = grouping.choose(by, found, earlier, fixed, self.config)
        for warning in grouping.warnings(groups, self.config.min_group_size):
            self.warn(f"by {grouping_text(by)}, {warning}", scope)
        return groups, chosen + span.start


def _is_of_scores(term: s.Term) -> bool:
    return isinstance(term, s.Statistic) and term.name in catalog.OF_SCORES
