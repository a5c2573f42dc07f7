"""What makes a world's rows unfit for an audit."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Literal

import polars as pl

from fairpipe.audit.config.sections import Limits
from fairpipe.audit.reading import classes
from fairpipe.audit.reading.worlds import PlannedWorld
from fairpipe.data.cube import Need
from fairpipe.data.dimensions import ACTUAL, PREDICTED, Dimension
from fairpipe.data.keys import as_key
from fairpipe.data.world import HIDDEN, Roles, World
from fairpipe.errors import InputError, list_problems
from fairpipe.wording import counted

_GLANCE = 2000


@dataclass(frozen=True)
class Flaw(Dimension):
    """Whether a number in one of the roles is one that it must not be."""

    role: Literal["weight", "score", "prediction", "label"]
    kind: Literal["missing", "negative or infinite", "outside [0, 1]", "infinite"]

    @property
    def name(self) -> str:
        return f"flaw:{self.role} {self.kind}"

    def of(self, world: World) -> pl.Expr:
        values = world.number(getattr(world.roles, self.role))
        tests = {
            "missing": values.is_null(),
            "negative or infinite": (values < 0) | values.is_infinite(),
            "outside [0, 1]": ~values.is_between(0, 1),
            "infinite": values.is_infinite(),
        }
        return tests[self.kind].fill_null(False)


def need_for(roles: Roles) -> Need:
    flaws = []
    if roles.weight is not None:
        flaws += [Flaw("weight", "missing"), Flaw("weight", "negative or infinite")]
    if roles.is_soft:
        flaws.append(Flaw("score", "outside [0, 1]"))
    if roles.score is not None and roles.prediction is not None:
        flaws.append(Flaw("score", "missing"))
    if roles.task == "regression":
        flaws.append(Flaw("prediction", "infinite"))
        flaws += [Flaw("label", "infinite")] if roles.label else []
    return Need(frozenset(flaws))


def place_of(planned: PlannedWorld) -> str:
    source = planned.dataset.source.description
    return f"{source}, {planned.label}" if planned.scope else source


def inspect_sample(batch: pl.DataFrame, roles: Roles, limits: Limits) -> None:
    """Refuse from the first rows what would take long to refuse from all of them."""
    for column in batch if batch.height > limits.max_groups else ():
        if column.name.startswith("key:") and column.head(_GLANCE).n_unique() > _GLANCE // 10:
            limit_groups(column.name.removeprefix("key:"), column.n_unique(), limits)
    for side in (PREDICTED, ACTUAL):
        values = batch.get_column(side.name).head(20 * limits.max_classes).drop_nulls().unique()
        if len(values) > limits.max_classes:
            keys = values.to_frame().select(as_key(pl.first(), values.dtype)).to_series().to_list()
            raise InputError(classes.too_many(side, keys, roles, limits))


def limit_groups(grouping: str, groups: int, limits: Limits) -> None:
    if groups > limits.max_groups:
        raise InputError(
            f"{grouping} has more than {limits.max_groups:,} groups; if it is an id or a "
            "measurement, group by something else or `bin` it; otherwise raise `limits.max_groups`"
        )


def inspect(
    planned: PlannedWorld, roles: Roles, cubes: Mapping[str, pl.DataFrame]
) -> tuple[Roles, list[str]]:
    """Raise if the world is unfit. Otherwise: its roles with the classes seen, and any warnings."""
    config, need = planned.plan.config, need_for(roles)
    cube, is_source = cubes[need.id], not planned.scope
    if is_source and cube.is_empty():
        why = " left after `prepare`" if config.prepare else ""
        raise InputError(f"{place_of(planned)} has no rows{why}, and an empty audit proves nothing")

    problems, notes = [], []
    for column, kind, dimension, is_flawed in _flaws(roles, need):
        if not (rows := cube.filter(is_flawed(pl.col(dimension.name))).get_column("n").sum()):
            continue
        if dimension == ACTUAL and planned.awaits_labels:
            continue
        found = f"{_described(column, roles)} is {kind} in {counted(int(rows), 'row')}"
        if kind == "missing" and config.missing == "skip":
            notes.append(f"{found}; each counts only where it can")
            continue
        remedy = "set `missing: skip`, or fill them" if kind == "missing" else "correct them"
        first = _first_row(planned, is_flawed(dimension.of(planned.world)))
        problems.append(f"{found} (first: {first}); {remedy} or filter them out")

    seen = classes.seen_in(cube, roles)
    problems += classes.problems(seen, roles, config.limits, is_source=is_source)
    if problems:
        raise InputError(list_problems(f"{place_of(planned)} cannot be audited", problems))
    notes += classes.notes(seen, roles)
    return replace(roles, negatives=classes.negatives(seen, roles)), notes


def _flaws(
    roles: Roles, need: Need
) -> Iterator[tuple[str, str, Dimension, Callable[[pl.Expr], pl.Expr]]]:
    yield roles.prediction or roles.score or "", "missing", PREDICTED, pl.Expr.is_null
    if roles.label is not None:
        yield roles.label, "missing", ACTUAL, pl.Expr.is_null
    for flaw in need.axes:
        if isinstance(flaw, Flaw):
            yield getattr(roles, flaw.role), flaw.kind, flaw, lambda found: found


def _described(column: str, roles: Roles) -> str:
    """A column that a step made has no name that the user knows."""
    made = {roles.prediction: "the decision", roles.score: "the score", roles.weight: "the weight"}
    return made[column] if column.startswith(HIDDEN) and column in made else f"column {column!r}"


def _first_row(planned: PlannedWorld, is_flawed: pl.Expr) -> str:
    found = planned.frame.select(found=is_flawed).with_row_index(offset=1).filter("found").head(1)
    row = found.collect().get_column("index").first()
    return f"row {row!s}{' after the steps' if planned.derivation else ''}"
