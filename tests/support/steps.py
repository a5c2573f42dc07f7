"""Running steps, written as in a config, on small tables."""

from pathlib import Path

import polars as pl
import yaml
from pydantic import TypeAdapter

from fairpipe.data import outcomes
from fairpipe.data.steps import AnyModel, AnyStep, StepContext, apply_steps
from fairpipe.data.world import HIDDEN, Roles, World

STEP_LIST = TypeAdapter(list[AnyStep])


def parse(steps):
    return STEP_LIST.validate_python(yaml.safe_load(steps) if isinstance(steps, str) else steps)


def models_of(**entries):
    return {name: AnyModel.model_validate(entry) for name, entry in entries.items()}


def run(table, steps, *, model=None, folder=Path(), seed=0, device="cpu", **roles):
    """The world after the steps; `model` is known to them as `m`."""
    frame = table if isinstance(table, pl.LazyFrame) else pl.DataFrame(table, strict=False).lazy()
    context = StepContext(seed, models_of(m=model) if model else {}, folder, device)
    return apply_steps(World(frame, Roles(**roles)), parse(steps), context)


def rows(world):
    return world.frame.select(pl.exclude(f"^{HIDDEN}.*$")).collect().to_dict(as_series=False)


def values(world, expression):
    return world.frame.select(expression).collect().to_series().to_list()


def decisions(world):
    return values(world, outcomes.predicted(world))


def scores(world):
    return values(world, world.column(world.roles.score or world.roles.prediction))


def weights(world):
    return values(world, outcomes.weight(world))
