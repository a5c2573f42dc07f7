"""A list of steps: running it, and what can be told of it beforehand."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import replace

from fairpipe.data.models import AnyModel
from fairpipe.data.steps.base import Step, StepContext
from fairpipe.data.world import Roles, World
from fairpipe.wording import did_you_mean, some


def apply_steps(world: World, steps: Sequence[Step], context: StepContext) -> World:
    for position, step in enumerate(steps, start=1):
        digest = hashlib.blake2b(f"{context.seed} {position}".encode(), digest_size=7).digest()
        world = step.apply(world, replace(context, seed=int.from_bytes(digest)))
    return world


def problems_in(steps: Sequence[Step], models: Mapping[str, AnyModel]) -> list[str]:
    """The mistakes that show without data."""
    problems = []
    for position, step in enumerate(steps, start=1):
        name = step.scores_with
        if name is not None and name not in models:
            hint = did_you_mean(name, models) or f"; the models are: {some(list(models)) or 'none'}"
            problems.append(f"step {position} ({step.keyword}): unknown model {name!r}{hint}")
    return problems


def columns_read(steps: Sequence[Step], models: Mapping[str, AnyModel]) -> frozenset[str]:
    """The columns that the world must have before the first step."""
    needed: frozenset[str] = frozenset()
    for step in reversed(steps):
        model = models.get(step.scores_with or "")
        needed = (needed - step.creates).union(step.reads, model.columns if model else ())
    return needed


def numbers_read(steps: Sequence[Step], models: Mapping[str, AnyModel]) -> frozenset[str]:
    """The columns that must hold numbers before the first step."""
    needed: frozenset[str] = frozenset()
    for step in reversed(steps):
        model = models.get(step.scores_with or "")
        needed = (needed - step.creates).union(step.numbers, model.numbers if model else ())
    return needed


def can_change_decisions(steps: Sequence[Step], roles: Roles) -> bool:
    source = roles.prediction or roles.score
    return any(step.decides or source in step.changes for step in steps)
