"""The cubes of all of an audit's worlds, and any term's estimate from them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import polars as pl

from fairpipe.base.errors import MissingCubeError
from fairpipe.base.memo import Memo
from fairpipe.base.notices import Notice, Notices
from fairpipe.cubes.cube import TRUE, Cube, WorldCubes
from fairpipe.cubes.grid import Indices, Mask, in_reading_order
from fairpipe.cubes.specs import CLASSES, TOTALS, AggregateSpec, Spec
from fairpipe.cubes.view import View
from fairpipe.data.outcomes import binary_class, names_positive
from fairpipe.data.steps.base import Device
from fairpipe.data.world import Roles
from fairpipe.metrics import groups
from fairpipe.metrics.base import Context, Estimate, Metric
from fairpipe.metrics.catalog import Custom, metric_of
from fairpipe.metrics.ratios import Ratio, without_labels
from fairpipe.metrics.routes import Route, route
from fairpipe.metrics.settings import MetricSettings
from fairpipe.statel import syntax as s
from fairpipe.statel.evidence import Groups, Measure
from fairpipe.statel.printer import grouping_text
from fairpipe.statel.scope import Key, Member, Scope, is_previous, origin, scope_id, scope_text


class NotKeptError(MissingCubeError):
    """The previous run lacks a cube."""


class Cubes(Memo):
    """No row is in it but for a `ColumnsSpec`'s, so a stored run gives the same answers."""

    def __init__(
        self,
        settings: MetricSettings,
        worlds: Mapping[str, WorldCubes],
        files: Mapping[str, Sequence[str]],
        custom: Custom,
        device: Device = "cpu",
    ) -> None:
        self.settings, self.custom, self.device = settings, custom, device
        self.worlds = worlds
        """By the `scope_id` of each."""
        self.files = files
        """The sources of each relation."""
        self.notices = Notices()

    def with_worlds(self, worlds: Mapping[str, WorldCubes]) -> "Cubes":
        """These in the place of those with the same ids."""
        return Cubes(self.settings, {**self.worlds, **worlds}, self.files, self.custom, self.device)

    def warn(self, notice: Notice, scope: Scope = ()) -> None:
        self.notices.add(notice.at(scope_text(scope)))

    def route(self, scope: Scope) -> Route:
        return route(scope, self.settings)

    def world(self, scope: Scope) -> WorldCubes:
        world = self.route(scope).world
        return self.remember(("world", world), lambda: self.worlds[scope_id(world)])

    def is_recalled(self, scope: Scope) -> bool:
        """Whether an earlier run has counted it."""
        return is_previous(self.route(scope).world)

    def roles(self, scope: Scope) -> Roles:
        return self.world(scope).roles

    @property
    def rows(self) -> int:
        return int(self.view(()).total("n")[0])

    def has(self, scope: Scope, spec: Spec) -> bool:
        route = self.route(scope)
        world = self.worlds.get(scope_id(route.world))
        if world is None:
            return False
        return route.asking(spec).id in (world.private if spec.is_private else world.cubes)

    def view(self, scope: Scope, spec: Spec = TOTALS, by: s.Grouping = ()) -> View:
        """The scope's cells, grouped by the columns of its `for each` moves and then by `by`."""
        route = self.route(scope)
        columns = tuple(dict.fromkeys(route.member_columns + by))

        def work_out() -> View:
            whole = route.asking(spec) | AggregateSpec.by(by)
            cube = self.remember((route.world, whole), lambda: self._cube(route.world, whole))
            kept = np.ones(cube.frame.height, bool)
            for row in route.rows:
                kept &= cube.truth(row) == TRUE
            grid = cube.grouped(columns)
            self.settings.limits.refuse_groups(grouping_text(columns) if columns else "", grid.size)
            return View(cube, grid, kept)

        name = spec | AggregateSpec.by(columns) if columns else spec
        return self.remember((route.world, route.rows, name, columns), work_out)

    def span(self, scope: Scope, view: View) -> range:
        """The view's groups that lie inside the scope's `for each` moves."""
        fixed: dict[str, str | None] = {}
        for member in self.route(scope).members:
            for column, value in zip(member.grouping, member.key or (), strict=True):
                if fixed.setdefault(column, value) != value:
                    return range(0)
        return view.grid.starting_with(tuple(fixed.values()))

    def group_of(self, scope: Scope, view: View) -> int | None:
        return next(iter(self.span(scope, view)), None)

    def cells_in(self, scope: Scope, view: View) -> Mask:
        span, group = self.span(scope, view), view.grid.group
        return view.kept & (group >= span.start) & (group < span.stop)

    def size(self, scope: Scope) -> float:
        """How many people the world is about."""
        view = self.view(scope)
        group = self.group_of(scope, view)
        return 0.0 if group is None else float(view.total("size")[group])

    def metric(self, term: s.Term) -> Metric:
        """Of a term that holds no other."""
        metric = metric_of(term, self.custom)
        assert metric is not None
        return metric

    def estimate(self, scope: Scope, term: s.Term, by: s.Grouping = ()) -> Estimate:
        metric = self.metric(term)
        view = self.view(metric.world(term, scope), metric.spec(term, self.settings), by)
        return self.estimate_in(view, term)

    def estimate_in(self, view: View, term: s.Term) -> Estimate:
        metric = self.metric(term)
        same = self.canonical(term)
        return view.remember(same, lambda: metric.estimate(term, view, self.context))

    def canonical(self, term: s.Term) -> s.Term:
        """The same for all aliases of a statistic."""
        return replace(term, name=self.metric(term).name) if isinstance(term, s.Statistic) else term

    def ratio_in(self, view: View, term: s.Term) -> Ratio:
        """For the term of a `RatioMetric`."""
        estimate = self.estimate_in(view, term)
        assert isinstance(estimate, Ratio)
        return estimate

    def locate(self, scope: Scope, term: s.Term) -> tuple[Estimate, int | None]:
        """The estimate that holds the term's value in this world, and its place there."""
        estimate = self.estimate(scope, term)
        return estimate, self.group_of(self.metric(term).world(term, scope), estimate.view)

    def measure(self, scope: Scope, term: s.Term) -> Measure:
        estimate, group = self.locate(scope, term)
        if group is None:
            value = 0.0 if isinstance(term, s.Count) else None
            return Measure(term, scope, value, rows=0, reason="no row is left")
        return estimate.measure(group, term, scope)

    @cached_property
    def context(self) -> Context:
        is_selective = without_labels(self.view(self.settings.label_start)).any()
        return Context(self.settings.seed, self.device, bool(is_selective))

    def classes(self, scope: Scope = ()) -> list[s.Literal | None]:
        """Each class of a multiclass audit; otherwise None, for the positive class."""
        if self.settings.task != "multiclass":
            return [None]
        worlds = (), self.route(scope).world

        def work_out() -> list[s.Literal | None]:
            frames = [self.view(world).cube.frame for world in worlds]
            names = pl.concat(frame[side.name] for frame in frames for side in CLASSES)
            return [s.Literal(name) for name in in_reading_order(names)]

        return self.remember(("classes", worlds), work_out)

    def may_have_class(self, name: str, scope: Scope = ()) -> bool:
        """False only where the rows show that there is no such class."""
        if self.settings.task == "multiclass":
            return s.Literal(name) in self.classes(scope)
        roles = self.roles(scope)
        is_other = roles.negatives is None or binary_class(name) in roles.negatives
        return names_positive(name, roles) or is_other

    def compared(self, scope: Scope, by: s.Grouping) -> tuple[Groups, Indices]:
        """The groups, and where the compared ones are in any view of the scope by `by`."""
        return self.remember(("groups", scope, by), lambda: self._choose_groups(scope, by))

    def _cube(self, scope: Scope, spec: Spec) -> Cube:
        world = self.world(scope)
        if is_previous(scope) and not self.has(scope, spec):
            raise NotKeptError("the previous run lacks its counts")
        if spec.is_private and spec.id not in world.private:
            raise MissingCubeError("it needs the rows, and only counts are stored")
        frame = (world.private if spec.is_private else world.cubes)[spec.id]
        former = self.roles(scope[:-1]) if spec.carried else None
        return Cube(frame, world.roles, former, world.rows.get(spec.id, ()))

    def _choose_groups(self, scope: Scope, by: s.Grouping) -> tuple[Groups, Indices]:
        view = self.view(scope, by=by)
        grid, span = view.grid, self.span(scope, view)
        part = slice(span.start, span.stop)
        keys = grid.key_list[part]
        if grid.by != by:
            places = [grid.by.index(column) for column in by]
            keys = [tuple(key[place] for place in places) for key in keys]
        has_missing = grid.keys[part].select(pl.any_horizontal(pl.all().is_null())).to_series()
        sizes, decided, rows = view.total("size")[part], view.decided[part], view.total("n")[part]
        found = groups.Candidates(keys, sizes, decided, rows, has_missing.to_numpy())

        start, earlier = origin(scope), list[Key]()
        if scope != start:
            is_known = self.has(start, AggregateSpec.by(by))
            earlier = self.view(start, by=by).grid.key_list if is_known else keys
        fixed = {
            column: value
            for move in scope
            if isinstance(move, Member) and move.key
            for column, value in zip(move.grouping, move.key, strict=True)
        }
        chosen, indices = groups.choose(by, found, earlier, fixed, self.settings)
        for notice in groups.notices(chosen, self.settings.min_group_size):
            self.warn(notice, scope)
        return chosen, indices + span.start
