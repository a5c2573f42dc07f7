"""The worst world within a ball around this one."""

from typing import Any

from pydantic import Field

from fairpipe.data.spelling import Key, Names
from fairpipe.data.steps.base import StepContext
from fairpipe.data.steps.predict import rescored, scorer_of
from fairpipe.data.steps.region import RegionStep
from fairpipe.data.world import Attacked, World


class Attack(RegionStep):
    """Move each row within a ball to mislead a model, and score it again."""

    keyword = "attack"

    model: str
    """A name from `models`."""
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

    @classmethod
    def spelt_out(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            raise ValueError("attack needs options, as in 'attack: {model: credit, radius: 0.1}'")
        return value

    @property
    def is_random(self) -> bool:
        return self.restarts > 0

    @property
    def reads_label(self) -> bool:
        return self.target is None

    @property
    def decides(self) -> bool:
        return True

    @property
    def scores_with(self) -> str:
        return self.model

    def attack_after(self, world: World) -> Attacked | None:
        return world.attacked

    def apply(self, world: World, context: StepContext) -> World:
        # Reading a config must not wait for torch.
        from fairpipe.data.steps.adversary import Adversary

        scorer = scorer_of(self.model, world, context)
        moved = Adversary(self, scorer, world, context).worst_world()
        return rescored(moved, scorer, context)
