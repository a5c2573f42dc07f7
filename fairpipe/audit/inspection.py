"""What makes a world's rows unfit for an audit."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Literal

import polars as pl

from fairpipe.base.errors import InputError, list_problems, shareable_error
from fairpipe.base.notices import Notice, People, notice
from fairpipe.base.wording import counted
from fairpipe.cubes.fields import ACTUAL, PREDICTED, Dimension
from fairpipe.cubes.specs import AggregateSpec
from fairpipe.data import classes
from fairpipe.data.dataset import Dataset
from fairpipe.data.inputs import Inputs
from fairpipe.data.steps.threshold import REACHED
from fairpipe.data.world import HIDDEN, Roles, World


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


def spec_for(roles: Roles) -> AggregateSpec:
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
    return AggregateSpec.of(*flaws)


def refuse_undated(inputs: Inputs) -> None:
    for reader in inputs.readers.values() if inputs.job.settings.missing == "error" else ():
        timeline, parts = reader.timeline, reader.source.parts
        if reader.clock is not None and (rows := timeline.calendar.undated):
            calendars = zip(parts, map(timeline.calendar_of, range(len(parts))), strict=True)
            first = next(part.name for part, each in calendars if each and each.undated)
            raise shareable_error(
                f"{reader.source.description} cannot be audited: column {reader.clock.column!r} is "
                f"missing in {counted(rows, 'row')} (first in {first}), which no window can hold; "
                "set `missing: skip`, or fill them"
            )


def inspect(
    dataset: Dataset, roles: Roles, cubes: Mapping[str, pl.DataFrame]
) -> tuple[Roles, list[Notice]]:
    """Raise if the world is unfit. Otherwise: its roles with the classes seen, and any notices."""
    config, spec = dataset.inputs.job.settings, spec_for(roles)
    cube, is_source = cubes[spec.id], not dataset.scope
    if is_source and cube.is_empty():
        raise shareable_error(_why_empty(dataset))

    problems, gists, notices, first = [], [], [], ""
    for column, kind, dimension, is_flawed in _flaws(roles, spec):
        if not (rows := cube.filter(is_flawed(pl.col(dimension.name))).get_column("n").sum()):
            continue
        is_late = dimension == ACTUAL or (kind == "missing" and config.lineage.is_late([column]))
        if is_late and dataset.period.lag != config.maturity:
            continue
        found = f"{_described(column, roles)} is {kind} in {counted(int(rows), 'row')}"
        if kind == "missing" and config.missing == "skip":
            column = _described(column, roles)
            notices.append(notice("missing_skipped", column=column, rows=People(int(rows))))
            continue
        remedy = "set `missing: skip`, or fill them" if kind == "missing" else "correct them"
        # A database's rows have no order, and stay there.
        if dataset.reader.source.remote is None:
            first = f" (first: {_first_row(dataset, is_flawed(dimension.of(dataset.world)))})"
        gists.append(found)
        problems.append(f"{found}{first}; {remedy} or filter them out")

    seen = classes.seen_in(cube, roles)
    problems += classes.problems(seen, roles, config.limits, is_source=is_source)
    if problems:
        heading = f"{dataset.inputs.source.description} cannot be audited"
        raise InputError(
            list_problems(f"{dataset.place} cannot be audited", problems),
            shared=list_problems(heading, gists or ["its classes do not fit the config"]),
        )
    notices += classes.notices(seen, roles)
    return replace(roles, negatives=classes.negatives(seen, roles)), notices


def _why_empty(dataset: Dataset) -> str:
    settings, reader, window = dataset.inputs.job.settings, dataset.reader, dataset.interval
    clock, calendar = reader.clock, reader.timeline.calendar
    if clock is None or calendar.first is None or calendar.last is None:
        why = " left after `prepare`" if settings.prepare else ""
        return f"{dataset.place} has no rows{why}, and an empty audit proves nothing"
    start = "" if window.start is None else f"from {clock.value(clock.tick(window.start))} and "
    return (
        f"{dataset.place} has no rows {start}before {clock.value(clock.tick(window.end))}"
        f"{' that `prepare` keeps' if settings.prepare else ''}, and an empty audit proves "
        f"nothing; column {clock.column!r} runs from {clock.value(calendar.first)} to "
        f"{clock.value(calendar.last)}, so bring the source up to date, or give --as-of"
    )


def _flaws(
    roles: Roles, spec: AggregateSpec
) -> Iterator[tuple[str, str, Dimension, Callable[[pl.Expr], pl.Expr]]]:
    yield roles.prediction or roles.score or "", "missing", PREDICTED, pl.Expr.is_null
    if roles.label is not None:
        yield roles.label, "missing", ACTUAL, pl.Expr.is_null
    for flaw in spec.axes:
        if isinstance(flaw, Flaw):
            yield getattr(roles, flaw.role), flaw.kind, flaw, lambda found: found


def _described(column: str, roles: Roles) -> str:
    """A column that a step made has no name that the user knows."""
    if column == REACHED:
        return "the score, or a cut for the row's group under `at` or `otherwise`,"
    made = {roles.prediction: "the decision", roles.score: "the score", roles.weight: "the weight"}
    return made[column] if column.startswith(HIDDEN) and column in made else f"column {column!r}"


def _first_row(dataset: Dataset, is_flawed: pl.Expr) -> str:
    found = dataset.frame.select(found=is_flawed).with_row_index(offset=1).filter("found").head(1)
    row = found.collect().get_column("index").first()
    return f"row {row!s}{' after the steps' if dataset.derivations else ''}"
