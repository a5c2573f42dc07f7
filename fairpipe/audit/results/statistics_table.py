"""Every statistic of every group in every reported world."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fairpipe.audit.catalog import LABEL_FREE
from fairpipe.audit.inference import shown_intervals
from fairpipe.audit.model import Model
from fairpipe.data.cube import Need
from fairpipe.data.rows import class_key
from fairpipe.statel import syntax as s
from fairpipe.statel.scope import Scope, world_name

SCHEMA = pl.Schema(
    {
        "world": pl.String(),
        "by": pl.List(pl.String),
        "key": pl.List(pl.String),
        "statistic": pl.String(),
        "class": pl.String(),
        "value": pl.Float64(),
        "numerator": pl.Float64(),
        "denominator": pl.Float64(),
        "rows": pl.Int64(),
        "ci_low": pl.Float64(),
        "ci_high": pl.Float64(),
    }
)


def statistics_table(model: Model, worlds: Iterable[Scope]) -> pl.DataFrame:
    groupings = dict.fromkeys([(), *model.config.groups])
    mature, tables = model.config.label_start, list[pl.DataFrame]()
    for scope in worlds:
        # As in the checks, what needs a label is taken from the rows whose labels are mature.
        terms: dict[Scope, list[s.Statistic]] = {}
        for term in _terms(model, scope):
            terms.setdefault(scope if term.name in LABEL_FREE else mature + scope, []).append(term)
        for by, (where, some) in product(groupings, terms.items()):
            tables.append(_table(model, world_name(scope), where, by, some))
    return pl.concat(tables, rechunk=False)


def _table(
    model: Model, world: str | None, scope: Scope, by: s.Grouping, terms: Sequence[s.Statistic]
) -> pl.DataFrame:
    """Statistic after statistic, each for all groups."""
    view = model.view(scope, Need(), by)
    tallies = [model.tally_in(view, term) for term in terms]
    lows, highs = zip(*(shown_intervals(model, tally) for tally in tallies), strict=True)
    figures: dict[str, Sequence[NDArray[Any]]] = {
        "value": [tally.values for tally in tallies],
        "numerator": [tally.numerator for tally in tallies],
        "denominator": [tally.denominator for tally in tallies],
        "rows": [view.total("n").astype(np.int64)] * len(terms),
        "ci_low": lows,
        "ci_high": highs,
    }
    term_of_row = np.repeat(np.arange(len(terms), dtype=np.uint32), view.grid.size)

    def constant(name: str, value: object) -> pl.Series:
        return pl.Series(name, [value], SCHEMA[name]).new_from_index(0, len(term_of_row))

    def of_term(name: str, values: list[str | None]) -> pl.Series:
        return pl.Series(name, values, pl.String).gather(term_of_row)

    keys = constant("key", [])
    if by:
        once = view.grid.keys.select(key=pl.concat_list(pl.all()))["key"]
        keys = pl.concat([once] * len(terms), rechunk=False)
    return pl.DataFrame(
        [
            constant("world", world),
            constant("by", list(by)),
            keys,
            of_term("statistic", [term.name for term in terms]),
            of_term("class", [class_key(term.of_class) for term in terms]),
            *(
                pl.Series(n, np.concatenate(parts), nan_to_null=True)
                for n, parts in figures.items()
            ),
        ]
    )


def _terms(model: Model, scope: Scope) -> Iterator[s.Statistic]:
    roles = model.roles(scope)
    if roles.task == "multiclass" and roles.label is not None:
        yield s.Statistic("accuracy")
    for of_class in model.classes(scope):
        for name in model.plan.catalog.names_for(roles):
            yield s.Statistic(name, of_class)
