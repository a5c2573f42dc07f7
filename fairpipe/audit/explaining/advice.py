"""What a reader should know about the groups and labels that the rows hold."""

from collections.abc import Iterable

import polars as pl

from fairpipe.audit.explaining.doubts import raise_doubts
from fairpipe.audit.explaining.misspellings import look_for_misspellings, unmatched
from fairpipe.audit.model import Model
from fairpipe.audit.model.tally import without_labels
from fairpipe.audit.planning.planner import Planner
from fairpipe.data.cube import Need, size_measure
from fairpipe.data.dimensions import PREDICTED, GroupKey
from fairpipe.statel.scope import scope_id
from fairpipe.wording import counted, some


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
    look_for_misspellings(model, planner)
    raise_doubts(model, planner)


def _about_groups(model: Model, needs: Iterable[Need]) -> None:
    columns = {column: need for need in needs for column in need.group_columns}
    for column, need in sorted(columns.items()):
        cube = model.reading(()).cubes[need.id]
        keys = cube[GroupKey(column).name]
        if keys.has_nulls():
            measure = size_measure(model.roles(()))
            noun = "row" if measure == "n" else "case"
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
                model.warn(unmatched(value, f"column {column!r}", distinct) + " (expect_groups)")


def _alike(names: pl.Series) -> list[list[str]]:
    fold = pl.first().str.normalize("NFKC").str.to_lowercase().str.strip_chars(" \t.,;'\"")
    folded = names.to_frame().select(fold).to_series()
    repeated = folded.is_duplicated()
    if not repeated.any():
        return []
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
