"""A world as a description: a source, its window and joins, and the steps since."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import polars as pl

from fairpipe.base.errors import ConfigError, naming
from fairpipe.base.time import Interval
from fairpipe.base.wording import did_you_mean
from fairpipe.data.inputs import Inputs, Job
from fairpipe.data.keys import as_key
from fairpipe.data.reader import Reader
from fairpipe.data.rows import row_expression
from fairpipe.data.settings import PREPARE
from fairpipe.data.steps import Step, StepContext, apply_steps
from fairpipe.data.world import World
from fairpipe.statel.scope import (
    Member,
    Period,
    Restrict,
    Scope,
    Transform,
    scope_id,
    scope_text,
    start_of,
)


class Carried(Protocol):
    """Something about each row that goes through a transformation in a hidden column."""

    @property
    def name(self) -> str: ...

    def attach(self, world: World) -> pl.Expr: ...


@dataclass(frozen=True)
class Derivation:
    """How a world comes from its parent."""

    transform: Transform
    restrictions: tuple[Restrict | Member, ...] = ()
    """Applied first, since a transformation sees only the restricted rows."""
    carried: frozenset[Carried] = frozenset()
    stop: int | None = None
    """Only the steps before this one."""

    def steps(self, job: Job) -> Sequence[Step]:
        return job.settings.step_lists[self.transform.name][: self.stop]

    def apply(self, world: World, job: Job) -> World:
        frame = world.frame
        for move in self.restrictions:
            frame = frame.filter(_keeps(move, world))
        frame = frame.with_columns(each.attach(world) for each in self.carried)
        settings, name = job.settings, self.transform.name
        stream = f"{settings.seed} {self.transform.label}".encode()
        seed = int.from_bytes(hashlib.blake2b(stream, digest_size=7).digest())
        context = StepContext(seed, settings.models, job.folder, job.device, name == PREPARE)
        with naming(name if name == PREPARE else f"transforms.{name}"):
            return apply_steps(world.with_frame(frame), self.steps(job), context)


class Dataset:
    """No dataclass, so that neither Prefect nor Dask searches through its fields."""

    def __init__(
        self,
        inputs: Inputs,
        scope: Scope = (),
        parent: "Dataset | None" = None,
        derivation: Derivation | None = None,
    ) -> None:
        self.inputs, self.scope, self.parent = inputs, scope, parent
        inherited = () if parent is None else parent.derivations
        self.derivations: tuple[Derivation, ...] = (*inherited, *filter(None, [derivation]))
        self._children: dict[Derivation, Dataset] = {}

    def __getstate__(self) -> dict[str, Any]:
        """Rows stay in the process that has read them."""
        return {n: v for n, v in vars(self).items() if n not in ("world", "outline")} | {
            "_children": {}
        }

    def then(self, derivation: Derivation) -> "Dataset":
        """The world after one Δ_T. That of the config's `prepare` comes before any other."""
        name, settings = derivation.transform.name, self.inputs.job.settings
        if name not in settings.step_lists:
            hint = did_you_mean(name, settings.transforms)
            raise ConfigError(f"unknown transformation {name!r}{hint}")
        if name != PREPARE and self.prepared is not self:
            return self.prepared.then(derivation)
        if derivation not in self._children:
            moves = () if name == PREPARE else (*derivation.restrictions, derivation.transform)
            child = Dataset(self.inputs, (*self.scope, *moves), self, derivation)
            self._children[derivation] = child
        return self._children[derivation]

    @property
    def prepared(self) -> "Dataset":
        settings, stop = self.inputs.job.settings, None
        if self.parent is not None or not settings.prepare:
            return self
        if start_of(self.scope).is_as_loaded:
            is_decided = (
                settings.columns.prediction or settings.columns.score
            ) in self.reader.schema
            stop = next(
                (
                    place
                    for place, step in enumerate(settings.prepare)
                    if settings.selects_by_label(step) or (is_decided and step.decides)
                ),
                None,
            )
        return self if stop == 0 else self.then(Derivation(Transform(PREPARE), stop=stop))

    @property
    def label(self) -> str:
        return scope_text(self.scope) or "source"

    @property
    def place(self) -> str:
        """For messages."""
        source = self.inputs.source.description
        return f"{source}, {self.label}" if self.scope else source

    @property
    def reader(self) -> Reader:
        return self.inputs.readers[start_of(self.scope).relation]

    @property
    def parts(self) -> Sequence[int]:
        """Which of its reader's parts it sets out from."""
        start = start_of(self.scope)
        if start.relation is None or start.file is None:
            return range(len(self.reader.source.parts))
        return (self.inputs.files[start.relation].index(start.file),)

    @property
    def period(self) -> Period:
        return self.inputs.job.settings.period_of(self.scope)

    @cached_property
    def interval(self) -> Interval:
        return self.inputs.job.settings.interval(self.period, self.inputs.job.as_of)

    @cached_property
    def steps(self) -> list[Step]:
        return [step for each in self.derivations for step in each.steps(self.inputs.job)]

    @property
    def is_judged(self) -> bool:
        """Others are read only for the guards."""
        return not (self.period.is_context or start_of(self.scope).is_as_loaded)

    @property
    def is_row_wise(self) -> bool:
        """Whether the cubes of any parts of its rows add up to its own."""
        return all(step.row_wise for step in self.steps)

    @property
    def recipe(self) -> Mapping[str, object]:
        """All that its cubes depend on, other than the rows that it sets out from."""
        settings = self.inputs.job.settings
        return {
            "world": scope_id(self.scope),
            "carried": [sorted(field.name for field in each.carried) for each in self.derivations],
            "steps": [(step.keyword, step.model_dump_json()) for step in self.steps],
            "roles": settings.roles,
            "time": (settings.time, settings.zone.key),
            "joins": [join.model_dump_json() for join in settings.join],
        }

    @cached_property
    def world(self) -> World:
        """All of its rows as one query."""
        if self.parent is None:
            return self.made_from(self.reader.rows(self.parts, self.interval))
        return self.derivations[-1].apply(self.parent.world, self.inputs.job)

    @property
    def frame(self) -> pl.LazyFrame:
        return self.world.frame

    def first(self, rows: int) -> World:
        """What becomes of about so many of the first rows."""
        if self.is_row_wise:
            return self.made_from(self.reader.rows(self.parts, self.interval, rows))
        return self.world.with_frame(self.frame.head(rows))

    @cached_property
    def outline(self) -> World:
        """Its columns and roles, for which row-wise steps need no row."""
        if self.is_row_wise:
            return self.made_from(pl.LazyFrame(schema=self.reader.schema))
        return self.world

    def made_from(self, rows: pl.LazyFrame) -> World:
        """The same steps on some of the rows."""
        settings = self.inputs.job.settings
        world = World(rows, settings.roles, zone=settings.timezone or settings.schedule_zone)
        for derivation in self.derivations:
            world = derivation.apply(world, self.inputs.job)
        return world


def _keeps(move: Restrict | Member, world: World) -> pl.Expr:
    if isinstance(move, Restrict):
        return row_expression(move.row, world)
    assert move.key is not None
    return pl.all_horizontal(
        as_key(world.column(column), world.dtype(column)) == value
        for column, value in zip(move.grouping, move.key, strict=True)
    )
