"""The share of rows whose label has arrived, by group and decision."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from fairpipe.audit.planning.routes import need_of_groups
from fairpipe.data.cube import Need
from fairpipe.data.dimensions import ACTUAL, PREDICTED
from fairpipe.statel import syntax as s

if TYPE_CHECKING:
    from fairpipe.audit.model import Model
    from fairpipe.audit.model.cells import Cells, Mask
    from fairpipe.audit.planning.planner import Planner

NAMES = pl.List(pl.String)


def plan(planner: "Planner") -> None:
    config = planner.config
    for by in [(), *config.groups]:
        planner.require(config.label_start, need_of_groups(by))


def tables(model: "Model") -> Iterator[pl.DataFrame]:
    """Nothing where every row has its label."""
    scope = model.config.label_start
    overall = model.view(scope, Need()).cells
    if overall.roles.label is None or overall.is_known(ACTUAL.name).all():
        return
    for by in dict.fromkeys([(), *model.config.groups]):
        view = model.view(scope, Need(), by)
        is_labelled = view.cells.is_known(ACTUAL.name)
        for decision, is_so in _decisions(view.cells):
            counts = {
                "key": view.grid.key_column,
                "rows": view.total("size", is_so).round().astype(np.int64),
                "labelled": view.total("size", is_so & is_labelled).round().astype(np.int64),
            }
            yield (
                pl.DataFrame(counts)
                .filter(pl.col("rows") > 0)
                .select(
                    pl.lit(list(by), NAMES).alias("by"),
                    "key",
                    pl.lit(decision, pl.String).alias("decision"),
                    "rows",
                    "labelled",
                    share=pl.col("labelled") / pl.col("rows"),
                )
            )


def _decisions(cells: "Cells") -> Iterator[tuple[str | None, "Mask"]]:
    """None stands for rows without a decision."""
    if not cells.roles.has_decisions:
        yield None, np.ones(cells.frame.height, bool)
        return
    if cells.roles.task == "binary":
        said = cells.truth(s.Outcome("predicted"))
        yield from (("positive", said == 1), ("negative", said == 0))
    else:
        classes = cells.frame[PREDICTED.name]
        for name in classes.drop_nulls().unique().sort():
            yield name, classes.eq_missing(name).to_numpy()
    yield None, ~cells.is_known(PREDICTED.name)
