"""Every statistic of every group in every reported world."""

from collections.abc import Iterable, Iterator
from itertools import product

import polars as pl

from fairpipe.audit.catalog import LABEL_FREE
from fairpipe.audit.inference import shown_intervals
from fairpipe.audit.model import Model
from fairpipe.data.cube import Need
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
            tables += _tables(model, world_name(scope), where, by, some)
    return pl.concat(tables, rechunk=False)


def _tables(
    model: Model, world: str | None, scope: Scope, by: s.Grouping, terms: Iterable[s.Statistic]
) -> Iterator[pl.DataFrame]:
    view = model.view(scope, Need(), by)
    size = view.grid.size

    def constant(name: str, value: object) -> pl.Series:
        return pl.Series(name, [value], SCHEMA[name]).new_from_index(0, size)

    keys = view.grid.keys.select(key=pl.concat_list(pl.all()))["key"] if by else constant("key", [])
    shared = [constant("world", world), constant("by", list(by)), keys]
    rows = pl.Series("rows", view.total("n")).cast(pl.Int64)
    for term in terms:
        tally = model.tally_in(view, term)
        low, high = shown_intervals(model, tally)
        yield pl.DataFrame(
            [
                *shared,
                constant("statistic", term.name),
                constant("class", term.of_class and term.of_class.value),
                pl.Series("value", tally.values, nan_to_null=True),
                pl.Series("numerator", tally.numerator, nan_to_null=True),
                pl.Series("denominator", tally.denominator, nan_to_null=True),
                rows,
                pl.Series("ci_low", low, nan_to_null=True),
                pl.Series("ci_high", high, nan_to_null=True),
            ]
        )


def _terms(model: Model, scope: Scope) -> Iterator[s.Statistic]:
    roles = model.roles(scope)
    if roles.task == "multiclass" and roles.label is not None:
        yield s.Statistic("accuracy")
    for of_class in model.classes(scope):
        for name in model.plan.catalog.names_for(roles):
            yield s.Statistic(name, of_class)
