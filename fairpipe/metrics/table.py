"""Every statistic of every group in every reported world."""

from collections.abc import Iterable, Iterator
from itertools import product
from typing import NamedTuple

import numpy as np
import polars as pl

from fairpipe.cubes.view import View
from fairpipe.data.lineage import DECISION, WEIGHT
from fairpipe.data.rows import class_key
from fairpipe.metrics.catalog import reported
from fairpipe.metrics.cubes import Cubes
from fairpipe.metrics.means import REGRESSION
from fairpipe.metrics.rates import RATES
from fairpipe.metrics.samples import shown_intervals
from fairpipe.metrics.selection import skew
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

    scope: Scope
    by: s.Grouping
    view: View
    terms: list[s.Statistic]


def statistics_table(cubes: Cubes, worlds: Iterable[Scope]) -> pl.DataFrame:
    return pl.concat([_of_world(cubes, scope) for scope in worlds], rechunk=False)


def _of_world(cubes: Cubes, scope: Scope) -> pl.DataFrame:
    """Grouping after grouping and statistic after statistic, each for all groups."""
    blocks = list(_blocks(cubes, scope))
    runs = [(block, term) for block in blocks for term in block.terms]
    ratios = [cubes.ratio_in(block.view, term) for block, term in runs]
    run_of_row = np.repeat(np.arange(len(runs)), [block.view.grid.size for block, _ in runs])
    names = {
        "world": [world_name(scope)] * len(runs),
        "statistic": [term.name for _, term in runs],
        "class": [class_key(term.of_class) for _, term in runs],
    }
    groupings = pl.Series([list(block.by) for block in blocks], dtype=SCHEMA["by"])
    block_of_run = np.repeat(np.arange(len(blocks)), [len(block.terms) for block in blocks])
    low, high = shown_intervals(cubes, [(block.scope, term, block.by) for block, term in runs])
    is_skewed = np.array([bool(skew(cubes, b.scope, term, b.by)) for b, term in runs])[run_of_row]
    is_void = is_skewed & (cubes.settings.selective_labels != "accept")
    columns = {
        **pl.DataFrame(names, dict.fromkeys(names, pl.String))[run_of_row].to_dict(),
        "by": groupings.gather(block_of_run[run_of_row]),
        "key": pl.concat([block.view.grid.key_column for block, _ in runs]),
        "value": np.where(is_void, np.nan, np.concatenate([ratio.values for ratio in ratios])),
        "numerator": np.concatenate([ratio.numerator for ratio in ratios]),
        "denominator": np.concatenate([ratio.denominator for ratio in ratios]),
        "rows": np.concatenate([ratio.view.total("n") for ratio in ratios]).astype(np.int64),
        "ci_low": np.where(is_void, np.nan, low),
        "ci_high": np.where(is_void, np.nan, high),
    }
    return pl.DataFrame({name: columns[name] for name in SCHEMA}, nan_to_null=True)


def start_for(cubes: Cubes, term: s.Statistic) -> Scope:
    """As in the checks, what needs a label is taken from the rows whose labels are mature."""
    waits = cubes.metric(term).needs_label or cubes.settings.lineage.is_late([DECISION, WEIGHT])
    return cubes.settings.label_start if waits else ()


def _blocks(cubes: Cubes, scope: Scope) -> Iterator[_Block]:
    terms: dict[Scope, list[s.Statistic]] = {}
    for term in _terms(cubes, scope):
        terms.setdefault(start_for(cubes, term) + scope, []).append(term)
    for by, where in product(dict.fromkeys([(), *cubes.settings.groups]), terms):
        yield _Block(where, by, cubes.view(where, by=by), terms[where])


def _terms(cubes: Cubes, scope: Scope) -> Iterator[s.Statistic]:
    roles = cubes.roles(scope)
    if roles.task == "multiclass" and roles.label is not None:
        yield s.Statistic("accuracy")
    for of_class in cubes.classes(scope):
        for metric in reported(roles, cubes.custom):
            yield s.Statistic(metric.name, of_class)


def cases() -> pl.Expr:
    """For each row of the table, its group's size where weights count cases."""
    label_free = [metric.name for metric in (*RATES, *REGRESSION) if not metric.needs_label]
    decided = pl.when(pl.col("statistic").is_in(label_free)).then("denominator")
    return decided.max().over("world", "by", "key")
