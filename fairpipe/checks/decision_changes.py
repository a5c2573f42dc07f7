"""How many people, by group, get another decision than in the world that a check compares with."""

from collections.abc import Iterable, Iterator

import numpy as np
import polars as pl

from fairpipe.base.wording import counted, some
from fairpipe.checks.previous import nodes_in
from fairpipe.checks.settings import CheckSettings
from fairpipe.cubes.cube import TRUE
from fairpipe.cubes.fields import GroupKey
from fairpipe.cubes.joint import Before
from fairpipe.cubes.specs import AggregateSpec
from fairpipe.cubes.view import View
from fairpipe.data.settings import DataSettings
from fairpipe.data.steps import can_change_decisions, can_pair_rows
from fairpipe.metrics.cubes import Cubes
from fairpipe.metrics.shares import DECISIONS_BEFORE, flips
from fairpipe.statel import syntax as s
from fairpipe.statel.scope import Scope, Transform, key_text, scope_text

GROUPS_IN_A_MESSAGE = 6


Comparison = tuple[Scope, str, s.Grouping]
"""A start, a transformation and a grouping that changes of decision are counted for."""


def comparisons(formula: s.Formula, start: Scope, settings: CheckSettings) -> Iterator[Comparison]:
    nodes = nodes_in(formula, settings)
    groupings = [(), *settings.groups]
    groupings += [node.by for node in nodes if isinstance(node, s.Disparity)]
    groupings += [node.grouping for node in nodes if isinstance(node, s.ForEach)]
    groupings = [by for by in groupings if not settings.is_guessed(by)]
    for node in nodes:
        if isinstance(node, s.Change) and _pairs_decisions(node.world, settings):
            yield from ((start, node.world, by) for by in groupings)
    # Under a restriction or in another world, the steps may not even run on the audit's own rows.
    yield from ((start, name, by) for name in _flipped(formula, settings) for by in groupings)


def _flipped(node: s.Node, settings: CheckSettings) -> Iterator[str]:
    if isinstance(node, s.FlipRate):
        yield node.world
    elif isinstance(node, s.Reference):
        yield from _flipped(settings.named_formulas.formulas[node.name], settings)
    elif not isinstance(node, s.Given | s.After | s.Knowledge):
        yield from (name for part in s.children(node) for name in _flipped(part, settings))


def changes_spec(name: str, by: s.Grouping, settings: DataSettings) -> AggregateSpec:
    """A person stays in the group that they were in, even if the transformation swaps it."""
    keys = [Before(GroupKey(c)) if c in settings.changed_by[name] else GroupKey(c) for c in by]
    return DECISIONS_BEFORE | AggregateSpec.of(*keys)


def paired_view(cubes: Cubes, start: Scope, name: str, by: s.Grouping) -> View | None:
    """The cells after the transformation, in the groups from before it."""
    scope = (*start, Transform(name))
    if not _pairs_decisions(name, cubes.settings):
        return None
    if not cubes.has(scope, spec := changes_spec(name, by, cubes.settings)):
        return None
    if not (cubes.roles(start).has_decisions and cubes.roles(scope).has_decisions):
        return None
    view = cubes.view(scope, spec)
    return View(view.cube, view.cube.before.grouped(by), view.kept)


def decision_changes(cubes: Cubes, compared: Iterable[Comparison]) -> Iterator[pl.DataFrame]:
    return (table for each in compared if (table := _counted(cubes, *each)) is not None)


def changes_in_words(cubes: Cubes, start: Scope, name: str, by: s.Grouping) -> str:
    overall, groups = (_counted(cubes, start, name, grouping) for grouping in ((), by))
    if overall is None or groups is None:
        return ""
    text = f"The decision changes in {_change(overall.row(0, named=True))}"
    if not overall["changed"][0]:
        return f"{text}: the two decide identically"
    is_shown = pl.col("rows") >= (cubes.settings.withhold_under or 0)
    rows = groups.filter(is_shown).sort("changed", descending=True, maintain_order=True)
    listed = [f"{key_text(row['key'])} {_change(row)}" for row in rows.iter_rows(named=True)]
    return f"{text}: {some(listed, most=GROUPS_IN_A_MESSAGE)}" if by and listed else text


def _change(row: dict[str, int]) -> str:
    text = f"{row['changed']:,} of {counted(row['rows'], 'case')}"
    if row["gained"] is None:
        return text
    return f"{text} ({row['gained']:,} become positive, {row['lost']:,} negative)"


def _pairs_decisions(name: str, settings: DataSettings) -> bool:
    is_paired = can_pair_rows(name, settings.step_lists, settings.roles)
    return is_paired and can_change_decisions(settings.step_lists[name], settings.roles)


def _counted(cubes: Cubes, start: Scope, name: str, by: s.Grouping) -> pl.DataFrame | None:
    if (view := paired_view(cubes, start, name, by)) is None:
        return None
    # The transformation leads away from the audited cubes, which is therefore the one before.
    here = view.cube.before
    is_changed = flips(view).of_cell == TRUE
    changed = view.total("size", is_changed)
    gained = np.full_like(changed, np.nan)
    if cubes.settings.task == "binary":
        gained = view.total("size", is_changed & (here.truth(s.Outcome("predicted")) == TRUE))
    counts = {"rows": view.total("size"), "changed": changed, "gained": gained}
    table = pl.DataFrame(counts | {"lost": changed - gained}).fill_nan(None)
    return table.select(
        pl.lit(f"{name}, {scope_text(start)}" if start else name).alias("world"),
        pl.lit(list(by), pl.List(pl.String)).alias("by"),
        view.grid.key_column,
        pl.all().round().cast(pl.Int64),
    )
