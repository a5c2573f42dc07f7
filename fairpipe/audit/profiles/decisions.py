"""How many people, by group, get another decision than in the world that a check compares with."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from fairpipe.audit.config.model import Config
from fairpipe.audit.model import Model
from fairpipe.audit.model.cells import TRUE
from fairpipe.audit.model.tally import flip_rate
from fairpipe.audit.planning import routes
from fairpipe.data.steps import can_change_decisions, can_pair_rows
from fairpipe.statel import syntax as s
from fairpipe.statel.scope import Scope, Transform, key_text, scope_text
from fairpipe.wording import counted, some

GROUPS_IN_A_MESSAGE = 6


def comparisons(config: Config) -> Iterator[tuple[Scope, str, s.Grouping]]:
    """Each start, transformation and grouping that changes of decision are counted for."""
    found: dict[tuple[Scope, str, s.Grouping], None] = {}
    for check in config.checks:
        parts = config.named_formulas.reached_from(check.outline(config))
        nodes = [node for part in parts for node in s.walk(part)]
        worlds = [node.world for node in nodes if isinstance(node, s.Change)]
        groupings = [(), *config.groups]
        groupings += [node.by for node in nodes if isinstance(node, s.Disparity)]
        groupings += [node.grouping for node in nodes if isinstance(node, s.ForEach)]
        for name in filter(lambda name: _pairs_decisions(name, config), worlds):
            found |= dict.fromkeys((check.start(config), name, by) for by in groupings)
    yield from found


def decision_changes(model: Model) -> pl.DataFrame | None:
    tables = [_counted(model, *each) for each in comparisons(model.config)]
    return pl.concat(found) if (found := [t for t in tables if t is not None]) else None


def changes_in_words(model: Model, start: Scope, name: str, by: s.Grouping) -> str:
    overall, groups = (_counted(model, start, name, grouping) for grouping in ((), by))
    if overall is None or groups is None:
        return ""
    text = f"The decision changes in {_change(overall.row(0, named=True))}"
    is_shown = pl.col("rows") >= (model.config.withhold_under or 0)
    rows = groups.filter(is_shown).sort("changed", descending=True, maintain_order=True)
    listed = [f"{key_text(row['key'])} {_change(row)}" for row in rows.iter_rows(named=True)]
    return f"{text}: {some(listed, most=GROUPS_IN_A_MESSAGE)}" if by and listed else text


def _change(row: dict[str, int]) -> str:
    text = f"{row['changed']:,} of {counted(row['rows'], 'case')}"
    if row["gained"] is None:
        return text
    return f"{text} ({row['gained']:,} become positive, {row['lost']:,} negative)"


def _pairs_decisions(name: str, config: Config) -> bool:
    is_paired = can_pair_rows(name, config.step_lists, config.roles)
    return is_paired and can_change_decisions(config.step_lists[name], config.roles)


def _counted(model: Model, start: Scope, name: str, by: s.Grouping) -> pl.DataFrame | None:
    scope = (*start, Transform(name))
    if not _pairs_decisions(name, model.config):
        return None
    if not model.has(scope, routes.DECISIONS_BEFORE | routes.need_of_groups(by)):
        return None
    if not (model.roles(start).has_decisions and model.roles(scope).has_decisions):
        return None
    view = model.view(scope, routes.DECISIONS_BEFORE, by)
    # The transformation leads away from the audited model, which is therefore the one before.
    here = view.cells.before(model.roles(start))
    is_changed = flip_rate(view, here).kinds.of_cell == TRUE
    changed = view.total("size", is_changed)
    gained = np.full_like(changed, np.nan)
    if model.config.task == "binary":
        gained = view.total("size", is_changed & (here.truth(s.Outcome("predicted")) == TRUE))
    counts = {"rows": view.total("size"), "changed": changed, "gained": gained}
    table = pl.DataFrame(counts | {"lost": changed - gained}).fill_nan(None)
    return table.select(
        pl.lit(f"{name}, {scope_text(start)}" if start else name).alias("world"),
        pl.lit(list(by), pl.List(pl.String)).alias("by"),
        view.grid.key_column,
        pl.all().round().cast(pl.Int64),
    )
