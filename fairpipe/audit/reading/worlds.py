"""Building the planned worlds, each from its parent."""

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import polars as pl

from fairpipe.audit.config.model import PREPARE
from fairpipe.audit.planning.plan import Plan
from fairpipe.audit.reading.dataset import Dataset
from fairpipe.data.joint import Carried
from fairpipe.data.keys import as_key
from fairpipe.data.rows import row_expression
from fairpipe.data.steps import Step, StepContext, apply_steps
from fairpipe.data.world import World
from fairpipe.errors import ConfigError, naming
from fairpipe.statel.scope import Member, Restrict, Scope, Transform, scope_id, scope_text
from fairpipe.wording import did_you_mean


@dataclass(frozen=True)
class Derivation:
    """How a world comes from its parent."""

    transform: Transform
    restrictions: tuple[Restrict | Member, ...] = ()
    """Applied first, since a transformation sees only the restricted rows."""
    carried: frozenset[Carried] = frozenset()

    def apply(self, world: World, plan: Plan) -> World:
        frame = world.frame
        for move in self.restrictions:
            frame = frame.filter(keeps(move, world))
        frame = frame.with_columns(each.attach(world) for each in self.carried)
        config, name = plan.config, self.transform.name
        stream = f"{config.seed} {self.transform.label}".encode()
        seed = int.from_bytes(hashlib.blake2b(stream, digest_size=7).digest())
        context = StepContext(seed, config.models, plan.folder, plan.device)
        with naming(name if name == PREPARE else f"transforms.{name}"):
            return apply_steps(world.with_frame(frame), config.step_lists[name], context)


@dataclass(frozen=True, eq=False)
class PlannedWorld:
    """A world as a lazy query, and the way from the source to it."""

    dataset: Dataset = field(repr=False)
    scope: Scope = ()
    derivation: Derivation | None = None
    parent: "PlannedWorld | None" = field(default=None, repr=False)

    @property
    def plan(self) -> Plan:
        return self.dataset.plan

    @property
    def label(self) -> str:
        return scope_text(self.scope) or "source"

    @cached_property
    def world(self) -> World:
        if self.parent is None or self.derivation is None:
            return self.dataset.world(self.scope)
        return self.derivation.apply(self.parent.world, self.plan)

    @property
    def frame(self) -> pl.LazyFrame:
        return self.world.frame

    @property
    def derivations(self) -> list[Derivation]:
        if self.parent is None or self.derivation is None:
            return []
        return [*self.parent.derivations, self.derivation]

    @property
    def steps(self) -> list[Step]:
        step_lists = self.plan.config.step_lists
        return [step for each in self.derivations for step in step_lists[each.transform.name]]

    @property
    def is_row_wise(self) -> bool:
        """Whether the cubes of the source's parts add up to this world's."""
        return all(step.row_wise for step in self.steps)

    @property
    def awaits_labels(self) -> bool:
        """Whether some of its rows are too recent for their labels to be known."""
        config = self.plan.config
        return config.period_of(self.scope).lag != config.maturity

    @property
    def recipe(self) -> str:
        """All that its cubes depend on, other than the rows that it sets out from."""
        config = self.plan.config
        derivations = [
            (scope_id((*each.restrictions, each.transform)), sorted(d.name for d in each.carried))
            for each in self.derivations
        ]
        steps = [(step.keyword, step.model_dump_json()) for step in self.steps]
        how = config.roles, config.time, config.zone.key, [j.model_dump_json() for j in config.join]
        return repr((scope_id(self.scope), derivations, steps, how))

    def of_parts(self, indices: Sequence[int]) -> World:
        """The same world, made from these parts of the source alone."""
        return self.made_from(self.dataset.world(self.scope, indices))

    def made_from(self, rows: World) -> World:
        for derivation in self.derivations:
            rows = derivation.apply(rows, self.plan)
        return rows


def transform(parent: PlannedWorld, how: str | Derivation) -> PlannedWorld:
    """Apply one Δ_T of the config, or `prepare`."""
    derivation = Derivation(Transform(how)) if isinstance(how, str) else how
    name, config = derivation.transform.name, parent.plan.config
    if name not in config.step_lists:
        raise ConfigError(f"unknown transformation {name!r}{did_you_mean(name, config.transforms)}")
    if name == PREPARE:
        child = PlannedWorld(parent.dataset, parent.scope, derivation, parent)
    else:
        parent = prepared(parent, transform)
        scope = (*parent.scope, *derivation.restrictions, derivation.transform)
        child = PlannedWorld(parent.dataset, scope, derivation, parent)
    if not child.is_row_wise:
        # Such steps read rows, which belongs in this stage. Others wait for the read.
        child.world  # noqa: B018
    return child


TransformStage = Callable[[PlannedWorld, str | Derivation], PlannedWorld]


def prepared(world: PlannedWorld, stage: TransformStage) -> PlannedWorld:
    is_due = world.derivation is None and world.plan.config.prepare
    return stage(world, PREPARE) if is_due else world


class Worlds:
    """Builds each world once, however many checks share it."""

    def __init__(self, given: Sequence[PlannedWorld], stage: TransformStage) -> None:
        self.dataset = given[0].dataset
        self._stage = stage
        self._built = {world.scope: prepared(world, stage) for world in given}
        self._carried: dict[Scope, frozenset[Carried]] = {}

    def expect(self, carried: Mapping[Scope, Iterable[Carried]]) -> None:
        """Learn what joint cubes need carried through each transformation, before it is built."""
        for scope, fields in carried.items():
            self._carried[scope] = self._carried.get(scope, frozenset()).union(fields)

    def __getitem__(self, scope: Scope) -> PlannedWorld:
        carried, known = self._carried.get(scope, frozenset()), self._built.get(scope)
        if known is None or (known.derivation and not carried <= known.derivation.carried):
            self._built[scope] = self._build(scope, carried)
        return self._built[scope]

    def _build(self, scope: Scope, carried: frozenset[Carried]) -> PlannedWorld:
        if not scope or not isinstance(last := scope[-1], Transform):
            return prepared(PlannedWorld(self.dataset, scope), self._stage)
        parent = scope[:-1]
        restrictions: list[Restrict | Member] = []
        while parent and isinstance(move := parent[-1], Restrict | Member):
            parent = parent[:-1]
            restrictions.insert(0, move)
        return self._stage(self[parent], Derivation(last, tuple(restrictions), carried))


def keeps(move: Restrict | Member, world: World) -> pl.Expr:
    if isinstance(move, Restrict):
        return row_expression(move.row, world)
    assert move.key is not None
    return pl.all_horizontal(
        as_key(world.column(column), world.dtype(column)) == value
        for column, value in zip(move.grouping, move.key, strict=True)
    )
