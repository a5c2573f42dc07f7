"""An attack step at work on one world: from rows to tensors and back."""

from dataclasses import replace

import polars as pl
import torch
from pydantic import Field
from torch import Tensor

from fairpipe.base.errors import ConfigError, list_problems
from fairpipe.base.notices import People
from fairpipe.base.wording import choices
from fairpipe.data import outcomes
from fairpipe.data.batches import once_in_batches
from fairpipe.data.models.scorer import Scorer, matrix
from fairpipe.data.spelling import Key, Names
from fairpipe.data.steps.base import StepContext, noted
from fairpipe.data.steps.grouping import distinct_keys, keys
from fairpipe.data.steps.region import RegionStep
from fairpipe.data.world import Attacked, World
from fairpipe.statistics.attack import Affine, Attacker, Found
from fairpipe.statistics.ball import Ball
from fairpipe.statistics.device import choose_device, rows_at_once


class AttackOptions(RegionStep):
    model: str | None = None
    """A name from `models`; by default the model that made the current decisions."""
    radius: float = Field(gt=0)
    """How far a row may move, in units of `scale`."""
    immutable: Names = ()
    """Inputs that stay. Without `columns`, all other numeric inputs may move."""
    target: Key | None = None
    """The class to aim for (in regression `higher` or `lower`); by default any wrong answer."""
    steps: int = Field(default=20, ge=1, le=10_000)
    """Gradient steps in a search. A linear model needs none."""
    restarts: int = Field(default=0, ge=0, le=1000)
    """Further searches, from random points."""


_DIRECTIONS = {"higher": 1.0, "lower": -1.0}


class Adversary:
    def __init__(
        self, step: AttackOptions, scorer: Scorer, world: World, context: StepContext
    ) -> None:
        self._step, self._scorer, self._world, self._context = step, scorer, world, context
        self._model = scorer.differentiable()
        self._features = scorer.features(world)
        self._names = [feature.meta.output_name() for feature in self._features]
        self.movable = self._movable_columns()
        model = self._model.on(torch.device("cpu"))
        self._is_exact = self._is_linear = isinstance(model, Affine)
        origin = torch.zeros(1, len(self._names), dtype=self._model.dtype)
        with torch.no_grad():
            self._outputs = model(origin).shape[1]
        scorer.refuse_misfit(self._outputs, world.roles)
        self._refuse_unknown_target()
        self._parts = self._stuck = 0

    def worst_world(self) -> World:
        """The moved rows, not yet scored."""
        step = self._step
        frame = once_in_batches(self._world.frame, self._moved)
        attacked = Attacked(self._is_exact, step.norm, step.radius, step.target)
        world = replace(self._world, frame=frame, attacked=attacked)
        if not self._stuck:
            return world
        return noted(world, "attack_stuck", rows=People(self._stuck))

    def _movable_columns(self) -> list[str]:
        step, world = self._step, self._world
        numeric = [name for name in self._names if name in self._scorer.columns]
        problems = step.strangers(self._scorer.columns, "an input of the model", *step.immutable)
        for name in step.columns:
            if name in step.immutable:
                problems.append(f"{name!r} is both in columns and immutable")
            elif name in self._scorer.columns and name not in numeric:
                problems.append(f"{name!r} holds categories, which cannot move; use swap")
        fixed = (*step.immutable, *(name for name in numeric if world.dtype(name) == pl.Boolean))
        movable = list(step.columns) or [name for name in numeric if name not in fixed]
        for name in set(movable) & {world.roles.label, world.roles.weight}:
            problems.append(f"{name!r} is the label or the weight; make it immutable")
        if not movable:
            problems.append("no input is left to move")
        if problems:
            raise ConfigError(list_problems(f"model {step.model!r}", problems))
        return movable

    def _refuse_unknown_target(self) -> None:
        roles, target = self._world.roles, self._step.target
        if target is None:
            if roles.task == "regression" and roles.label is None:
                raise ConfigError("without a label there is no error to raise; give a target")
            return
        if roles.task == "binary":
            negatives = roles.negatives or self._scorer.classes or self._labels() or ()
            known = [*dict.fromkeys([roles.positive_label or "1", *negatives, "0"])]
            is_known = outcomes.names_positive(target, roles) or (
                outcomes.binary_class(target) in map(outcomes.binary_class, known)
            )
        else:
            is_regression = roles.task == "regression"
            known = [*(_DIRECTIONS if is_regression else self._scorer.class_keys(self._outputs))]
            is_known = target in known
        if not is_known:
            hint = choices(target, known, most=12)
            raise ConfigError(f"unknown target {target!r}{hint}")

    def _labels(self) -> list[str]:
        label = self._world.roles.label
        return [] if label is None else distinct_keys(self._world, label)

    def _truth(self) -> pl.Expr:
        """What to move away from: the label's number, class index, or 1 for positive."""
        world, label = self._world, self._world.roles.label
        if label is None:
            return pl.repeat(None, pl.len(), dtype=pl.Float64)
        if world.roles.task == "multiclass":
            indices = {key: at for at, key in enumerate(self._scorer.class_keys(self._outputs))}
            return keys(world, label).replace_strict(indices, default=None, return_dtype=pl.Float64)
        is_binary = world.roles.task == "binary"
        return outcomes.actual(world).cast(pl.Float64) if is_binary else world.number(label)

    def _moved(self, batch: pl.DataFrame) -> pl.DataFrame:
        points = matrix(batch.select(self._features))
        truth = matrix(batch.select(self._truth()))[:, 0]
        searches = 1 if self._is_linear else 2 * self._step.steps * (1 + self._step.restarts)
        device = choose_device(self._context.device, len(points) * self._model.cost * searches)
        model = self._model.on(device)
        # A row without all its inputs stays as it is, even where the model scores it.
        is_whole = points.isfinite().all(1)
        self._is_exact &= not self._scorer.accepts_missing or bool(is_whole.all())
        if self._world.roles.task == "regression" and self._step.target is None:
            is_whole &= truth.isfinite()
        whole = is_whole.nonzero()[:, 0]
        for rows in torch.split(whole, rows_at_once(device)) if len(whole) else ():
            self._parts += 1
            attacker = Attacker(
                model,
                self._ball(points[rows].to(device)),
                steps=self._step.steps,
                restarts=self._step.restarts,
                seed=self._step.stream(self._context, str(self._parts)),
                dtype=self._model.dtype,
            )
            found = self._attack(attacker, truth[rows].to(device))
            self._is_exact &= found.exact
            if not self._is_linear:
                self._stuck += int((found.points == attacker.ball.centre).all(1).sum())
            points[rows] = found.points.cpu()
        moved = pl.DataFrame(points.numpy(), schema=self._names, orient="row", nan_to_null=True)
        return batch.with_columns(moved[name] for name in self.movable)

    def _ball(self, centre: Tensor) -> Ball:
        step = self._step
        scale = [step.scale.get(name, 1.0) * (name in self.movable) for name in self._names]
        ball = Ball(centre, step.radius, step.norm, centre.new_tensor(scale))
        if not step.bounds:
            return ball
        low, high = centre.new_tensor([*map(step.bounds_of, self._names)]).T
        return replace(ball, low=low, high=high)

    def _attack(self, attacker: Attacker, truth: Tensor) -> Found:
        roles, target = self._world.roles, self._step.target
        if roles.task == "binary":
            return self._attack_score(attacker, truth)
        if roles.task == "regression" and target is not None:
            return attacker.push(torch.full_like(truth, _DIRECTIONS[target])[:, None])
        if target is not None:
            return attacker.impersonate(self._scorer.class_keys(self._outputs).index(target))
        if roles.task == "regression":
            is_linked = self._scorer.output == "logits"
            return attacker.mispredict(truth, torch.sigmoid if is_linked else torch.positive)
        decided = attacker.outputs(attacker.ball.centre).argmax(1)
        return attacker.misclassify(truth.where(~truth.isnan(), decided).long())

    def _attack_score(self, attacker: Attacker, truth: Tensor) -> Found:
        roles, target = self._world.roles, self._step.target
        if target is not None:
            truth = torch.full_like(truth, not outcomes.names_positive(target, roles))
        elif truth.isnan().any():
            truth = truth.where(~truth.isnan(), self._decisions(attacker))
        upwards = truth.new_tensor(self._scorer.towards_positive(self._outputs, roles))
        return attacker.push((1 - 2 * truth)[:, None] * upwards)

    def _decisions(self, attacker: Attacker) -> Tensor:
        """The model's own decisions, which stand in for labels that are missing."""
        roles, centre = self._world.roles, attacker.ball.centre
        outputs = pl.DataFrame(attacker.outputs(centre).double().cpu().numpy(), orient="row")
        decisions = outputs.select(self._scorer.decision([*map(pl.col, outputs.columns)], roles))
        return matrix(decisions.cast(pl.Float64))[:, 0].to(centre.device)
