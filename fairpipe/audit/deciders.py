"""Which model decides in each world: flips are of one model, and comparisons are of two."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from fairpipe.base.notices import Notice, notice
from fairpipe.checks.decision_changes import paired_view
from fairpipe.checks.planner import Planner
from fairpipe.config.model import Config
from fairpipe.cubes.cube import TRUE
from fairpipe.cubes.specs import TOTALS
from fairpipe.cubes.view import View
from fairpipe.data.settings import DataSettings
from fairpipe.data.steps import Step
from fairpipe.data.steps.attack import Attack
from fairpipe.data.steps.predict import Predict
from fairpipe.data.steps.use import Use
from fairpipe.metrics.cubes import Cubes
from fairpipe.metrics.shares import flips
from fairpipe.statel import syntax as s
from fairpipe.statel.scope import Transform, origin


class Decider(NamedTuple):
    kind: str
    """`model`, or `column` for the stored outputs of one that has no name."""
    name: str


def audited_model(config: Config) -> str | None:
    """None where the audit is of stored outputs."""
    decider = _after(config.prepare, None, config)
    return decider.name if decider and decider.kind == "model" else None


def identical_models(cubes: Cubes, planner: Planner) -> Iterator[Notice]:
    """A champion that is the challenger passes every comparison."""
    for scope in planner.specs:
        start, last = scope[:-1], scope[-1] if scope else None
        if not isinstance(last, Transform) or start != origin(scope) or start not in planner.specs:
            continue
        if not (_switches_only_the_model(last.name, cubes.settings) and cubes.size(scope)):
            continue
        if (view := paired_view(cubes, start, last.name, ())) is not None:
            is_same = bool((flips(view).of_cell != TRUE).all())
        else:
            is_same = _have_equal_sums(cubes.view(start), cubes.view(scope))
        if is_same:
            yield notice("same_model", name=last.name)


def _have_equal_sums(one: View, other: View) -> bool:
    frames = [view.cube.frame.sort(TOTALS.keys) for view in (one, other)]
    keys, sums = ([f.select(c) for f in frames] for c in (TOTALS.keys, pl.exclude(TOTALS.keys)))
    if not keys[0].equals(keys[1]) or sums[0].columns != sums[1].columns:
        return False
    return np.allclose(sums[0].to_numpy(), sums[1].to_numpy(), rtol=1e-12, atol=0)


def _switches_only_the_model(name: str, config: DataSettings) -> bool:
    steps = config.transforms.get(name, ())
    switches = (step.scores_with or (isinstance(step, Use) and step.decides) for step in steps)
    is_plain = all(step.keeps_rows and not step.is_opaque for step in steps)
    return is_plain and any(switches) and not _changes_rows(steps, config)


def mixed_flips(config: Config) -> list[str]:
    """A problem for each `flip_rate` that would count two models' differences as flips."""
    own = audited_model(config)
    start = None if own is None else Decider("model", own)
    seen: set[tuple[s.Node, Decider | None]] = set()

    def within(node: s.Node, decider: Decider | None) -> Iterator[str]:
        if (node, decider) in seen:
            return
        seen.add((node, decider))
        worlds: Sequence[str] = [s.SELF]
        parts: Sequence[s.Node] = [*s.children(node)]
        match node:
            case s.FlipRate(name):
                yield from _mixed(name, decider, config)
            case s.After(transform=name):
                worlds = [name]
            case s.Change(world=name):
                worlds = [s.SELF, name]
            case s.Knowledge(relation=name):
                worlds = config.relations[name].worlds or worlds
            case s.Reference(name):
                parts = [config.named_formulas.formulas[name]]
        for world in worlds:
            there = _after(config.transforms.get(world, ()), decider, config)
            yield from (problem for part in parts for problem in within(part, there))

    return [
        f"check {check.name!r}: {problem}"
        for check in config.checks
        for problem in within(check.outline(config), start)
    ]


def _mixed(name: str, before: Decider | None, config: Config) -> Iterator[str]:
    steps = config.transforms[name]
    after = _after(steps, before, config)
    if before and after and before != after and _changes_rows(steps, config):
        yield (
            f"flip_rate({name}) is taken where {before.kind} {before.name!r} decides, but {name} "
            f"changes the rows and lets {after.kind} {after.name!r} decide, so it would count the "
            "difference between the two; use a bare `predict`, or an `attack` without `model`, "
            "which run whichever model made the decisions"
        )


def _after(steps: Sequence[Step], decider: Decider | None, config: Config) -> Decider | None:
    everywhere = (step for each in config.step_lists.values() for step in each)
    made_by = {each.into: each.model for each in everywhere if isinstance(each, Predict)}
    for step in steps:
        if step.scores_with is not None:
            decider = Decider("model", step.scores_with)
        elif isinstance(step, Use) and (column := step.prediction or step.score):
            model = made_by.get(column)
            decider = Decider("column", column) if model is None else Decider("model", model)
    return decider


def _changes_rows(steps: Sequence[Step], config: DataSettings) -> bool:
    """A new column may only feed the other model, and changes nobody."""
    own = [step.scores_with for step in config.prepare if step.scores_with] or config.models
    known = {column for name in own for column in config.models[name].columns}
    known.update(*(step.reads for step in config.prepare))
    return any(
        isinstance(step, Attack) or step.perturbs or step.writes & (step.reads | known)
        for step in steps
    )
