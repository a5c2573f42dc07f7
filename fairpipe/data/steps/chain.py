"""A list of steps: running it, and what can be told of it beforehand."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import polars as pl

from fairpipe.base.errors import ConfigError, InputError, gist_of, list_problems, without_query_plan
from fairpipe.base.wording import did_you_mean, some
from fairpipe.data.models import AnyModel
from fairpipe.data.steps.base import Step, StepContext, noted
from fairpipe.data.steps.missing import FillMissing
from fairpipe.data.steps.randomness import derived_seed
from fairpipe.data.steps.rederiving import reach, recorded, rederived, spoilt
from fairpipe.data.steps.threshold import REACHED, decided_again
from fairpipe.data.world import Roles, World


def apply_steps(world: World, steps: Sequence[Step], context: StepContext) -> World:
    """The world after a whole transformation. Errors name the step."""
    roles, former, changed = world.roles, world.recipes, []
    for position, step in enumerate(steps, start=1):
        try:
            world = _apply(world, step, replace(context, seed=derived_seed(context.seed, position)))
            world, columns = _followed_up(world, step, steps[position:], former, context)
            world = decided_again(world)
            changed.append(columns)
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
    for code, step in _idle_perturbations(steps, changed, roles, world, context.models):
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
        if step.runs_a_model or step.is_opaque:
            stale.clear()
            is_scored = is_scored or step.runs_a_model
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


def can_pair_rows(
    name: str, step_lists: Mapping[str, Sequence[Step]], roles: Roles, *, or_fewer: bool = False
) -> bool:
    """Whether this transformation keeps each row and its weight, whichever world it starts from.

    With `or_fewer` it may filter them too.
    """
    if name not in step_lists:
        return False
    if not all(step.keeps_rows or (or_fewer and step.only_filters) for step in step_lists[name]):
        return False
    weights = {roles.weight, *(step.weighs_by for steps in step_lists.values() for step in steps)}
    return weights == {None} or columns_changed(name, step_lists).isdisjoint(weights)


def columns_changed(name: str, step_lists: Mapping[str, Sequence[Step]]) -> frozenset[str]:
    """Those that this transformation writes, and all that may have been derived from them."""
    written = (column for step in step_lists[name] for column in step.writes)
    return reach(written, (step for steps in step_lists.values() for step in steps))


def _followed_up(
    world: World, step: Step, later: Sequence[Step], former: Sequence[object], context: StepContext
) -> tuple[World, frozenset[str]]:
    """Derive again what was made from the step's columns. Also gives all that have changed."""
    written, roles = step.writes, world.roles
    if step.runs_a_model:
        written |= {roles.prediction or roles.score or ""}
    else:
        scored_by = {name: by for name, by in world.scored_by.items() if name not in written}
        world = replace(world, scored_by=scored_by)
    # Tidying is no change of the person: what was derived before it keeps its meaning.
    if context.is_preparation and not step.perturbs:
        world = spoilt(world, step, lambda recipe: bool(recipe.operands & written))
        return recorded(world, step, written), written
    if isinstance(step, FillMissing):
        world = spoilt(world, step, lambda r: bool(r.operands & written) and r not in former)
    world, remade, stuck = rederived(
        recorded(world, step, written), written, lambda maker, rows: maker.apply(rows, context)
    )
    is_rescored = any(each.runs_a_model or each.is_opaque for each in later)
    for recipe in stuck:
        if (
            recipe.matters
            and is_rescored
            and recipe.column in _inputs(later, world, context.models)
        ):
            raise ConfigError(recipe.complaint)
        if step.perturbs and not any(recipe.column in each.creates for each in later):
            world = noted(world, "not_rederived", step=step.keyword, column=recipe.column)
    if not (is_rescored or step.runs_a_model or (context.is_preparation and not world.scored_by)):
        for name, model in context.models.items():
            if stale := sorted(remade.intersection(model.columns)):
                raise ConfigError(
                    f"it changes {some(stale)} too, which model {name!r} reads, so the scores "
                    f"would be stale; add 'predict: {name}' after it"
                )
    return world, written | remade


def _inputs(steps: Sequence[Step], world: World, models: Mapping[str, AnyModel]) -> frozenset[str]:
    """What the steps read, where one without a model's name runs any that has scored the world."""
    names = {*world.scored_by.values()}
    needed = columns_read(steps, models)
    if any(step.runs_a_model and step.scores_with is None for step in steps):
        own = frozenset(column for name in names for column in models[name].columns)
        needed |= own.difference(*(step.creates for step in steps))
    return needed


def _idle_perturbations(
    steps: Sequence[Step],
    changed: Sequence[frozenset[str]],
    before: Roles,
    world: World,
    models: Mapping[str, AnyModel],
) -> Iterator[tuple[str, Step]]:
    """A check of robustness passes for nothing if its perturbation reaches no decision."""
    before = replace(before, prediction=None) if before.prediction == REACHED else before
    after, source = world.roles, before.prediction or before.score
    is_idle = not (can_change_decisions(steps, before) or any(source in each for each in changed))
    for position, (step, columns) in enumerate(zip(steps, changed, strict=True), start=1):
        later = steps[position:]
        if not step.perturbs or before.label in columns:
            continue
        is_output = not columns.isdisjoint({after.score, after.prediction})
        if is_idle:
            yield "idle_without_threshold" if is_output else "idle_without_predict", step
        elif any(each.is_opaque for each in later) or columns & _inputs(later, world, models):
            continue
        elif any(each.runs_a_model for each in later):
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
