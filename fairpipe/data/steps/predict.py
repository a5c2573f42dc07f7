"""Scoring a world again."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from fairpipe.base.errors import ConfigError
from fairpipe.base.wording import did_you_mean
from fairpipe.data.steps.base import Step, StepContext
from fairpipe.data.steps.threshold import REACHED, SELECTED
from fairpipe.data.world import HIDDEN, World

if TYPE_CHECKING:
    from fairpipe.data.models.scorer import Scorer

SCORED = HIDDEN + "scored"


class Predict(Step):
    """Score the rows with a model."""

    keyword = "predict"
    short_forms = ({"type": "string"}, {"type": "null"})

    model: str | None = None
    """A name from `models`; by default the model that made the current decisions."""
    into: str | None = None
    """The column for the result; by default the one that it replaces in its role."""

    @classmethod
    def spelt_out(cls, value: Any) -> Any:
        return value if isinstance(value, dict) else {"model": value}

    @property
    def row_wise(self) -> bool:
        return False  # a model's code and files can change while the config stays

    @property
    def creates(self) -> frozenset[str]:
        return frozenset([] if self.into is None else [self.into])

    @property
    def decides(self) -> bool:
        return True

    @property
    def scores_with(self) -> str | None:
        return self.model

    @property
    def runs_a_model(self) -> bool:
        return True

    def apply(self, world: World, context: StepContext) -> World:
        name = self.model or deciding_model(world, context)
        return rescored(world, name, scorer_of(name, world, context), context, self.into)


def deciding_model(world: World, context: StepContext) -> str:
    roles = world.roles
    column = roles.score if roles.prediction in (None, SELECTED, REACHED) else roles.prediction
    if column is None or column not in world.scored_by:
        example = next(iter(context.models), "NAME")
        raise ConfigError(
            f"it names no model, and none made the current decisions; put 'predict: {example}' "
            "under `prepare`, and in each transformation that switches the model"
        )
    return world.scored_by[column]


def scorer_of(name: str, world: World, context: StepContext) -> "Scorer":
    # Reading a config must not wait for torch.
    from fairpipe.data.models.loading import load_scorer

    if name not in context.models:
        raise ConfigError(f"unknown model {name!r}{did_you_mean(name, context.models)}")
    return load_scorer(context.models[name], world, context.folder)


def rescored(
    world: World, name: str, scorer: "Scorer", context: StepContext, into: str | None = None
) -> World:
    """The world with this model's outcome in the roles, and nothing left of the former's."""
    roles = world.roles
    gives_decisions = scorer.gives_decisions(roles)
    if into is None:
        former = roles.prediction if gives_decisions else roles.score
        is_free = former not in (*scorer.columns, roles.label, roles.weight)
        into = former if former is not None and is_free else SCORED
    frame = scorer.scored(world, into, context.device)
    world = replace(world, frame=frame, scored_by={**world.scored_by, into: name})
    if gives_decisions:
        positive = None if roles.task == "binary" else roles.positive_prediction
        return world.with_roles(prediction=into, score=None, positive_prediction=positive)
    return world.with_roles(score=into, prediction=None, threshold=scorer.threshold(roles))
