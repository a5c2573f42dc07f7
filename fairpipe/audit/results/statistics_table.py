"""Every statistic of every group in every reported world."""

from collections.abc import Iterable, Iterator
from itertools import product
from typing import NamedTuple

import numpy as np
import polars as pl

from fairpipe.audit.catalog import LABEL_FREE
from fairpipe.audit.inference import shown_intervals
from fairpipe.audit.model import Model
from fairpipe.audit.model.cells import View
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


class _Block(NamedTuple):
    """Some statistics of one grouping in one world."""

    by: s.Grouping
    view: View
    terms: list[s.Statistic]


def statistics_table(model: Model, worlds: Iterable[Scope]) -> pl.DataFrame:
    return pl.concat([_of_world(model, scope) for scope in worlds], rechunk=False)


def _of_world(model: Model, scope: Scope) -> pl.DataFrame:
    """Grouping after grouping and statistic after statistic, each for all groups."""
    blocks = list(_blocks(model, scope))
    runs = [(block, term) for block in blocks for term in block.terms]
    tallies = [model.tally_in(block.view, term) for block, term in runs]
    run_of_row = np.repeat(np.arange(len(runs)), [block.view.grid.size for block, _ in runs])
    names = {
        "world": [world_name(scope)] * len(runs),
        "statistic": [term.name for _, term in runs],
        "class": [class_key(term.of_class) for _, term in runs],
    }
    groupings = pl.Series([list(block.by) for block in blocks], dtype=SCHEMA["by"])
    block_of_run = np.repeat(np.arange(len(blocks)), [len(block.terms) for block in blocks])
    low, high = shown_intervals(model, tallies)
    columns = {
        **pl.DataFrame(names, dict.fromkeys(names, pl.String))[run_of_row].to_dict(),
        "by": groupings.gather(block_of_run[run_of_row]),
        "key": pl.concat([block.view.grid.key_column for block, _ in runs]),
        "value": np.concatenate([tally.values for tally in tallies]),
        "numerator": np.concatenate([tally.numerator for tally in tallies]),
        "denominator": np.concatenate([tally.denominator for tally in tallies]),
        "rows": np.concatenate([tally.view.total("n") for tally in tallies]).astype(np.int64),
        "ci_low": low,
        "ci_high": high,
    }
    return pl.DataFrame({name: columns[name] for name in SCHEMA}, nan_to_null=True)


def _blocks(model: Model, scope: Scope) -> Iterator[_Block]:
    # As in the checks, what needs a label is taken from the rows whose labels are mature.
    mature = model.config.label_start + scope
    terms: dict[Scope, list[s.Statistic]] = {}
    for term in _terms(model, scope):
        terms.setdefault(scope if term.name in LABEL_FREE else mature, []).append(term)
    for by, where in product(dict.fromkeys([(), *model.config.groups]), terms):
        yield _Block(by, model.view(where, Need(), by), terms[where])


def _terms(model: Model, scope: Scope) -> Iterator[s.Statistic]:
    roles = model.roles(scope)
    if roles.task == "multiclass" and roles.label is not None:
        yield s.Statistic("accuracy")
    for of_class in model.classes(scope):
        for name in model.plan.catalog.names_for(roles):
            yield s.Statistic(name, of_class)
