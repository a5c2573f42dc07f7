"""The worst world within a ball around this one."""

from typing import Any

from fairpipe.data.steps.adversary import Adversary, AttackOptions
from fairpipe.data.steps.base import StepContext
from fairpipe.data.steps.predict import rescored, scorer_of
from fairpipe.data.world import Attacked, World


class Attack(AttackOptions):
    """Move each row within a ball to mislead a model, and score it again."""

    keyword = "attack"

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
        scorer = scorer_of(self.model, world, context)
        moved = Adversary(self, scorer, world, context).worst_world()
        return rescored(moved, scorer, context)
