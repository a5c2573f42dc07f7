"""What a reader should know about the names, groups and labels that the rows hold."""

from collections.abc import Iterable
from itertools import takewhile

import polars as pl

from fairpipe.audit.checks.base import ANY_CLASS
from fairpipe.audit.explaining.doubts import raise_doubts
from fairpipe.audit.model import Model
from fairpipe.audit.model.cells import TRUE
from fairpipe.audit.model.tally import without_labels
from fairpipe.audit.planning import routes
from fairpipe.audit.planning.planner import Planner
from fairpipe.audit.planning.usage import Usage
from fairpipe.audit.reading.worlds import PlannedWorld
from fairpipe.data.cube import Need
from fairpipe.data.dimensions import PREDICTED, GroupKey
from fairpipe.data.outcomes import POSITIVE
from fairpipe.data.rows import class_key, comparisons
from fairpipe.data.steps.selection import Filter
from fairpipe.data.world import World
from fairpipe.errors import InputError
from fairpipe.statel import syntax as s
from fairpipe.statel.scope import Scope, scope_id
from fairpipe.wording import counted, nearest, some

ROWS_SEARCHED_FOR_NAMES = 1_000_000
NAMES_COMPARED = 2_000


def advise(model: Model, planner: Planner) -> None:
    seen: set[str] = set()
    for scope in planner.needs:
        # A transformation inherits its parent's rows, and so most of what is said of them.
        for note in model.readings[scope_id(scope)].notes:
            if note not in seen:
                model.warn(note, scope)
            seen.add(note)
    _about_groups(model, planner.needs[()])
    _about_labels(model)
    _about_classes(model)
    raise_doubts(model, planner, Usage(model.config))
    for scope, column, name in planner.names:
        row = s.Compare(s.Column(column), "==", s.Literal(name))
        view = model.view(scope, routes.need_of_rows(row))
        if view.kept.any() and not (view.cells.truth(row) == TRUE).any():
            model.warn(_unmatched(name, f"column {column!r}", _values(model, scope, column)), scope)
    if model.worlds is not None:
        parents = {
            world.derivation.transform.name: world.parent
            for world in (model.worlds[scope] for scope in reversed(planner.needs))
            if world.derivation and world.parent
        }
        for name, parent in sorted(parents.items()):
            _about_filters(model, parent, name)


def _about_groups(model: Model, needs: Iterable[Need]) -> None:
    columns = {
        each.column: need for need in needs for each in need.axes if isinstance(each, GroupKey)
    }
    for column, need in sorted(columns.items()):
        cube = model.reading(()).cubes[need.id]
        keys = cube[GroupKey(column).name]
        if keys.has_nulls():
            measure, noun = ("w", "case") if model.roles(()).weights == "counts" else ("n", "row")
            rows = counted(float(cube.filter(keys.is_null())[measure].sum()), noun)
            model.warn(
                f"column {column!r} is missing in {rows}: shown as a group, but not compared"
            )
        distinct = keys.drop_nulls().unique()
        for spellings in _alike(distinct)[:20]:
            listed = " and ".join(map(repr, spellings))
            model.warn(
                f"column {column!r} has {listed} as separate groups; `recode` can merge them"
            )
        for value in model.config.expect_groups.get(column, ()):
            if value not in distinct:
                model.warn(_unmatched(value, f"column {column!r}", distinct) + " (expect_groups)")


def _alike(names: pl.Series) -> list[list[str]]:
    folded = names.str.normalize("NFKC").str.to_lowercase().str.strip_chars(" \t.,;'\"")
    repeated = folded.is_duplicated()
    pairs = pl.DataFrame({"name": names, "folded": folded}).filter(repeated).sort("name")
    alike: list[list[str]] = (
        pairs.group_by("folded", maintain_order=True).agg("name")["name"].to_list()
    )
    return alike


def _about_labels(model: Model) -> None:
    view = model.view(model.config.label_start, Need())
    decisions = view.cells.frame[PREDICTED.name].filter(without_labels(view)).unique().sort()
    if len(decisions):
        model.warn(
            f"no row with the decision {some([*map(repr, decisions)])} has a label, so statistics "
            "that need those labels are undefined, and `given actual` sees other decisions only"
        )


def _about_classes(model: Model) -> None:
    """In a preset the class plays the part of `positive`, so there a wrong one is refused."""
    config = model.config
    for check in config.checks if config.task != "regression" else ():
        formulas = config.named_formulas.reached_from(check.outline(config))
        for node in (node for formula in formulas for node in s.walk(formula)):
            name = class_key(node.of_class) if isinstance(node, s.Outcome | s.Statistic) else None
            if name is None or name == ANY_CLASS or model.may_have_class(name):
                continue
            roles = model.roles(())
            known = [str(each.value) for each in model.classes() if each is not None]
            known = known or [roles.positive_label or POSITIVE, *(roles.negatives or ())]
            problem = _unmatched(name, "the classes", pl.Series(known, dtype=pl.String))
            if check.keyword != "formula":
                raise InputError(f"check {check.name!r}: {problem}")
            model.warn(problem)


def _about_filters(model: Model, planned: PlannedWorld, name: str) -> None:
    """A misspelt name in a filter keeps or drops the wrong rows in silence."""
    written: set[str] = set()
    for step in takewhile(lambda step: not step.is_opaque, model.config.step_lists[name]):
        for column, sign, literal in comparisons(step.row) if isinstance(step, Filter) else ():
            if sign not in ("==", "!=") or not isinstance(literal.value, str) or column in written:
                continue
            if planned.world.dtype(column).is_temporal():
                continue
            values = _first_values(planned.world, column)
            if len(values) and literal.value not in values:
                where = f"column {column!r}"
                if len(values) == ROWS_SEARCHED_FOR_NAMES:
                    where += f" in its first {len(values):,} rows"
                model.warn(f"{name}: {_unmatched(literal.value, where, values)}")
        written |= step.writes


def _values(model: Model, scope: Scope, column: str) -> pl.Series:
    if model.has(scope, routes.need_of_groups((column,))):
        return model.view(scope, Need(), (column,)).grid.keys.to_series()
    return _first_values(model.world(scope), column)


def _first_values(world: World, column: str) -> pl.Series:
    rows = world.frame.select(world.column(column).cast(pl.String))
    return rows.head(ROWS_SEARCHED_FOR_NAMES).collect().to_series()


def _unmatched(name: str, where: str, values: pl.Series) -> str:
    closest = nearest(name, values.drop_nulls().unique().sort().head(NAMES_COMPARED), cutoff=0.0)
    hint = "" if closest is None else f"; the nearest is {closest!r}"
    return f"{name!r} matches no value of {where}{hint}"
