"""Names in formulas and steps that match nothing. They pick the wrong rows in silence."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import takewhile

import polars as pl

from fairpipe.audit.checks.base import ANY_CLASS
from fairpipe.audit.model import Model
from fairpipe.audit.model.cells import TRUE
from fairpipe.audit.planning import routes
from fairpipe.audit.planning.planner import Planner
from fairpipe.data.cube import Need
from fairpipe.data.keys import as_key
from fairpipe.data.outcomes import POSITIVE, binary_class, names_positive
from fairpipe.data.rows import classes_named, comparisons
from fairpipe.data.steps import Step
from fairpipe.data.steps.recoding import Recode
from fairpipe.data.steps.selection import Filter
from fairpipe.data.steps.use import Use
from fairpipe.data.world import World
from fairpipe.errors import InputError, naming
from fairpipe.statel import syntax as s
from fairpipe.statel.scope import Scope
from fairpipe.wording import nearest

ROWS_SEARCHED = 1_000_000
NAMES_COMPARED = 2_000
FirstValues = Callable[[str], pl.Series]


def look_for_misspellings(model: Model, planner: Planner) -> None:
    _in_classes(model)
    for scope, column, name in planner.names:
        row = s.Compare(s.Column(column), "==", s.Literal(name))
        view = model.view(scope, routes.need_of_rows(row))
        if view.kept.any() and not (view.cells.truth(row) == TRUE).any():
            model.warn(unmatched(name, f"column {column!r}", _values(model, scope, column)), scope)
    if model.worlds is not None:
        parents = {
            world.derivation.transform.name: world.parent
            for world in (model.worlds[scope] for scope in reversed(planner.needs))
            if world.derivation and world.parent
        }
        for name, parent in sorted(parents.items()):
            with naming(name):
                for problem in _in_steps(model.config.step_lists[name], parent.world):
                    model.warn(f"{name}: {problem}")


def unmatched(name: str, where: str, values: pl.Series) -> str:
    closest = nearest(name, _names(values), cutoff=0.0)
    hint = "" if closest is None else f"; the nearest is {closest!r}"
    return f"{name!r} matches no value of {where}{hint}"


def _in_classes(model: Model) -> None:
    """In a preset the class plays the part of `positive`, so there a wrong one is refused."""
    config = model.config
    for check in config.checks if config.task != "regression" else ():
        formulas = config.named_formulas.reached_from(check.outline(config))
        for name in (name for formula in formulas for name in classes_named(formula)):
            if name == ANY_CLASS or model.may_have_class(name):
                continue
            roles = model.roles(())
            known = [str(each.value) for each in model.classes() if each is not None]
            known = known or [roles.positive_label or POSITIVE, *(roles.negatives or ())]
            problem = unmatched(name, "the classes", pl.Series(known, dtype=pl.String))
            if check.keyword != "formula":
                raise InputError(f"check {check.name!r}: {problem}")
            model.warn(problem)


def _in_steps(steps: tuple[Step, ...], world: World) -> Iterator[str]:
    """Only what no earlier step has changed can be looked up in the world that they start from."""
    written: set[str] = set()
    first = cache(partial(_first_values, world))
    classes = {name for name in (world.roles.label, world.roles.prediction) if name is not None}
    for step in takewhile(lambda step: not step.is_opaque, steps):
        if isinstance(step, Filter):
            yield from _in_comparisons(step.row, world, first, written)
            yield from _in_outcomes(step.row, world, first, classes)
        elif isinstance(step, Recode) and step.column not in written:
            yield from _in_recoding(step, first)
        written |= step.writes
        if isinstance(step, Use) or not classes.isdisjoint(written):
            classes = set()


def _in_comparisons(
    row: s.Row, world: World, first: FirstValues, written: set[str]
) -> Iterator[str]:
    for column, sign, literal in comparisons(row):
        is_name = sign in ("==", "!=") and isinstance(literal.value, str)
        if is_name and column not in written and not world.dtype(column).is_temporal():
            values = first(column)
            if len(values) and literal.value not in values:
                yield unmatched(str(literal.value), _searched(column, values), values)


def _in_outcomes(row: s.Row, world: World, first: FirstValues, columns: set[str]) -> Iterator[str]:
    for name in classes_named(row) if columns else ():
        values = pl.concat(map(first, columns)).drop_nulls().unique()
        if world.roles.task != "binary":
            if name not in values:
                yield unmatched(name, "the classes", values)
            continue
        # Steps run before the classes are known, and take any other name for the negative class.
        negatives = {binary_class(v) for v in values if not names_positive(v, world.roles)}
        is_known = names_positive(name, world.roles) or binary_class(name) in negatives
        if negatives and not is_known:
            raise InputError(unmatched(name, "the classes", values))


def _in_recoding(step: Recode, first: FirstValues) -> Iterator[str]:
    """To list a value that does not occur is common, so it takes a near one that is not listed."""
    if not (words := [key for key in step.values if any(map(str.isalpha, key))]):
        return
    values = first(step.column)
    unlisted = _names(values.filter(~values.is_in(list(step.values))))
    for key in words:
        if key not in values and nearest(key, unlisted, cutoff=0.8):
            yield f"recode: {unmatched(key, _searched(step.column, values), unlisted)}"


def _values(model: Model, scope: Scope, column: str) -> pl.Series:
    if model.has(scope, routes.need_of_groups((column,))):
        return model.view(scope, Need(), (column,)).grid.keys.to_series()
    return _first_values(model.world(scope), column)


def _first_values(world: World, column: str) -> pl.Series:
    rows = world.frame.select(as_key(world.column(column), world.dtype(column)))
    return rows.head(ROWS_SEARCHED).collect().to_series()


def _searched(column: str, values: pl.Series) -> str:
    part = f" in its first {len(values):,} rows" if len(values) == ROWS_SEARCHED else ""
    return f"column {column!r}{part}"


def _names(values: pl.Series) -> pl.Series:
    return values.drop_nulls().unique().sort().head(NAMES_COMPARED)
