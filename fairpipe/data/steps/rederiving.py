"""Keeping a derived column true when a step changes what it was made from."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

import polars as pl

from fairpipe.base.wording import some
from fairpipe.data.steps.base import Step
from fairpipe.data.steps.derive import Derive
from fairpipe.data.steps.missing import FillMissing
from fairpipe.data.steps.recoding import Bin, Recode
from fairpipe.data.world import World


@dataclass(frozen=True, eq=False)
class Recipe:
    """How one column was made from others."""

    column: str
    step: Step
    rows: pl.LazyFrame
    """Those that it was made on."""
    spoilt_by: Step | None = None
    """The step that has since overwritten an operand; its own, if one has altered the column."""

    @property
    def operands(self) -> frozenset[str]:
        return self.step.reads - {self.column}

    @property
    def matters(self) -> bool:
        """Made before `fill_missing`, it says what was missing, which no later change alters."""
        return not isinstance(self.spoilt_by, FillMissing)

    @property
    def complaint(self) -> str:
        return (
            f"the model reads {self.column!r}, which cannot be made again from "
            f"{some(sorted(self.operands))}: since it was made, the rows or those columns have "
            "been changed; make it after such steps, or again after this one"
        )

    def holds_in(self, world: World) -> bool:
        if self.spoilt_by is not None or not self.step.reads <= world.schema.keys():
            return False
        # A mean over one group's rows is not the one that the column was made with.
        return self.step.row_wise or _height(self.rows) == _height(world.frame)


def reach(columns: Iterable[str], steps: Iterable[Step]) -> frozenset[str]:
    """These columns, and all that the steps may make from them."""
    makers = [maker for step in steps for maker in _makers(step)]
    found = frozenset(columns)
    while more := {name for name, maker in makers if maker.reads & found} - found:
        found |= more
    return found


def recorded(world: World, step: Step, written: frozenset[str]) -> World:
    """The world that the step has made, with recipes for its columns in place of former ones."""
    recipes = [
        replace(each, spoilt_by=each.step) if each.column in written else each
        for each in world.recipes
        if each.column not in written - step.reads
    ]
    own: list[Recipe] = []
    for name, maker in _makers(step):
        own = [replace(r, spoilt_by=step) if name in r.operands else r for r in own]
        own.append(Recipe(name, maker, world.frame, step if name in maker.reads else None))
    return replace(world, recipes=(*recipes, *own))


def spoilt(world: World, step: Step, is_spoilt: Callable[[Recipe], bool]) -> World:
    recipes = (
        replace(each, spoilt_by=each.spoilt_by or step) if is_spoilt(each) else each
        for each in world.recipes
    )
    return replace(world, recipes=tuple(recipes))


def rederived(
    world: World, written: frozenset[str], run: Callable[[Step, World], World]
) -> tuple[World, frozenset[str], list[Recipe]]:
    """The world with all made again that follows from `written`; those columns; what cannot be."""
    changed, remade, stuck = written, list[Recipe](), list[Recipe]()
    for recipe in world.recipes:
        if recipe.column in written or recipe.column not in world.schema:
            continue
        if recipe.operands & changed and recipe.holds_in(world):
            world, changed = run(recipe.step, world), changed | {recipe.column}
            remade.append(recipe)
        elif recipe.operands & changed.union(each.column for each in stuck):
            stuck.append(recipe)
    # Each recipe stays behind those of its operands.
    recipes = (*(each for each in world.recipes if each not in remade), *remade)
    return replace(world, recipes=recipes), changed - written, stuck


def _makers(step: Step) -> Iterator[tuple[str, Step]]:
    """Each column that it makes from others, with a step that makes that one alone."""
    if isinstance(step, Derive):
        yield from ((name, Derive(columns={name: sql})) for name, sql in step.columns.items())
    elif isinstance(step, Recode | Bin) and step.into not in (None, step.column):
        yield str(step.into), step


def _height(rows: pl.LazyFrame) -> int:
    return int(rows.select(pl.len()).collect().item())
