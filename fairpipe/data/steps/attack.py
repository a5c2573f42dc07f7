"""The worst world within a ball around this one."""

from dataclasses import replace
from typing import Any

from fairpipe.base.errors import ConfigError
from fairpipe.data.steps.adversary import Adversary, AttackOptions
from fairpipe.data.steps.base import StepContext
from fairpipe.data.steps.predict import deciding_model, rescored, scorer_of
from fairpipe.data.steps.rederiving import recorded, rederived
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
    def scores_with(self) -> str | None:
        return self.model

    @property
    def runs_a_model(self) -> bool:
        return True

    def attack_after(self, world: World) -> Attacked | None:
        return world.attacked

    def apply(self, world: World, context: StepContext) -> World:
        name = self.model or deciding_model(world, context)
        scorer = scorer_of(name, world, context)
        adversary = Adversary(self.model_copy(update={"model": name}), scorer, world, context)
        moved = frozenset(adversary.movable)
        world, remade, stuck = rederived(
            recorded(adversary.worst_world(), self, moved),
            moved,
            lambda step, rows: step.apply(rows, context),
        )
        if unreached := [each for each in stuck if each.column in scorer.columns and each.matters]:
            raise ConfigError(unreached[0].complaint)
        if world.attacked and remade & {*scorer.columns, world.roles.label, world.roles.weight}:
            # The moves were chosen as if these columns stayed.
            world = replace(world, attacked=replace(world.attacked, exact=False))
        return rescored(world, name, scorer, context)
