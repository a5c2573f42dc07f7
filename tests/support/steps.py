"""Running steps, written as in a config, on small tables."""

from pathlib import Path

import polars as pl
import yaml

from tests.support import inner
from tests.support.audits import settings, validate

HIDDEN = "__fairpipe_"
"""The prefix of fairpipe's own columns, which every step must carry along."""


def listed(steps):
    return yaml.safe_load(steps) if isinstance(steps, str) else steps


def parse(steps):
    return inner.parsed_steps(listed(steps))


def validate_steps(steps, formula="true", **keys):
    """As the transformation `t` of a config."""
    validate(settings(formula, transforms={"t": listed(steps)}) | keys)


def run(table, steps, *, model=None, folder=Path(), seed=0, device="cpu", **roles):
    """The world after the steps; `model` is known to them as `m`."""
    frame = table if isinstance(table, pl.LazyFrame) else pl.DataFrame(table, strict=False).lazy()
    models = {"m": model} if model else {}
    return inner.Stepped(
        frame, listed(steps), models=models, folder=folder, seed=seed, device=device, roles=roles
    )


def rows(world):
    return world.frame.select(pl.exclude(f"^{HIDDEN}.*$")).collect().to_dict(as_series=False)


def decisions(world):
    return world.of_each_row("decision")


def scores(world):
    return world.of_each_row("score")


def weights(world):
    return world.of_each_row("weight")
