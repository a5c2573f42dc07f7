"""A list of steps: running it, and what can be told of it beforehand."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import polars as pl

from fairpipe.base.errors import ConfigError, InputError, gist_of, list_problems, without_query_plan
from fairpipe.base.wording import did_you_mean, some
from fairpipe.data.models import AnyModel
from fairpipe.data.steps.base import Step, StepContext, noted
from fairpipe.data.steps.randomness import derived_seed
from fairpipe.data.world import Roles, World


def apply_steps(world: World, steps: Sequence[Step], context: StepContext) -> World:
    """The world after a whole transformation. Errors name the step."""
    roles = world.roles
    for position, step in enumerate(steps, start=1):
        try:
            world = _apply(world, step, replace(context, seed=derived_seed(context.seed, position)))
        except (InputError, pl.exceptions.PolarsError) as error:
            kind = ConfigError if isinstance(error, ConfigError) else InputError
            place = _name(position, step)
            shared = (
                f"{place}: {gist_of(error)}" if isinstance(error, InputError) else f"{place} failed"
            )
            raise kind(f"{place}: {without_query_plan(error)}", shared=shared) from error
    after = world.roles
    lacks_rule = after.task == "binary" and after.prediction is None and after.threshold is None
    if lacks_rule and any(step.decides for step in steps):
        raise ConfigError(
            "the steps end with new scores but no threshold that suits them; "
            "add a last step such as 'threshold: 0.5'"
        )
    for code, step in _idle_perturbations(steps, roles, after, context.models):
        world = noted(world, code, step=step.keyword, columns=some(sorted(step.writes)))
    return world


def problems_in(
    steps: Sequence[Step], models: Mapping[str, AnyModel], *, is_preparation: bool = False
) -> list[str]:
    """The mistakes that show without data.

    Preparation may tidy a model's inputs for later, as long as it has not run the model itself.
    """
    problems = []
    stale: dict[int, str] = {}
    is_scored = not is_preparation
    for position, step in enumerate(steps, start=1):
        model = step.scores_with
        if model is not None and model not in models:
            hint = did_you_mean(model, models) or f"; the models are: {some([*models]) or 'none'}"
            problems.append(f"{_name(position, step)}: unknown model {model!r}{hint}")
        if model is not None or step.is_opaque:
            stale.clear()
            is_scored = is_scored or model is not None
        elif is_scored:
            for name, entry in models.items():
                if changed := sorted(step.writes.intersection(entry.columns)):
                    stale[position] = (
                        f"{_name(position, step)} changes {some(changed)}, which model {name!r} "
                        f"reads, so the scores would be stale; add 'predict: {name}' after it"
                    )
    return problems + list(stale.values())


def columns_read(steps: Sequence[Step], models: Mapping[str, AnyModel]) -> frozenset[str]:
    """The columns that the world must have before the first step."""
    needed: frozenset[str] = frozenset()
    for step in reversed(steps):
        model = models.get(step.scores_with or "")
        later = frozenset() if step.is_opaque else needed - step.creates
        needed = later.union(step.reads, model.columns if model else ())
    return needed


def numbers_read(steps: Sequence[Step], models: Mapping[str, AnyModel]) -> frozenset[str]:
    """The columns that must hold numbers before the first step."""
    needed: frozenset[str] = frozenset()
    for step in reversed(steps):
        model = models.get(step.scores_with or "")
        later = frozenset() if step.is_opaque else needed - step.writes
        needed = later.union(step.numbers, model.numbers if model else ())
    return needed


def can_change_decisions(steps: Sequence[Step], roles: Roles) -> bool:
    source = roles.prediction or roles.score
    return any(step.decides or source in step.writes for step in steps)


def can_pair_rows(name: str, step_lists: Mapping[str, Sequence[Step]], roles: Roles) -> bool:
    """Whether this transformation keeps each row and its weight, whichever world it starts from."""
    weights = {roles.weight, *(step.weighs_by for steps in step_lists.values() for step in steps)}
    return name in step_lists and all(
        step.keeps_rows and step.writes.isdisjoint(weights) for step in step_lists[name]
    )


def _idle_perturbations(
    steps: Sequence[Step], before: Roles, after: Roles, models: Mapping[str, AnyModel]
) -> Iterator[tuple[str, Step]]:
    """A check of robustness passes for nothing if its perturbation reaches no decision."""
    is_idle = not can_change_decisions(steps, before)
    for position, step in enumerate(steps, start=1):
        later = steps[position:]
        if not step.perturbs or before.label in step.writes:
            continue
        is_output = not step.writes.isdisjoint({after.score, after.prediction})
        if is_idle:
            yield "idle_without_threshold" if is_output else "idle_without_predict", step
        elif any(each.is_opaque for each in later) or step.writes & columns_read(later, models):
            continue
        elif any(each.scores_with for each in later):
            yield "idle_unread", step
        elif not is_output:
            yield "idle_without_predict", step


def _apply(world: World, step: Step, context: StepContext) -> World:
    model = context.models.get(step.scores_with or "")
    problems = []
    for name in sorted(step.reads.union(model.columns if model else ())):
        try:
            world.dtype(name)
        except InputError as error:
            problems.append(str(error))
    if problems:
        many = len(problems) > 1
        raise InputError(list_problems("columns are absent", problems) if many else problems[0])
    result = step.apply(world, context)
    result = replace(result, attacked=step.attack_after(result))
    result.schema  # noqa: B018  (a mistake of types shows now, with the step's name)
    return result


def _name(position: int, step: Step) -> str:
    return f"step {position} ({step.keyword})"
