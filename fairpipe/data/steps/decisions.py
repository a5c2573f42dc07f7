"""Steps that change how decisions are made."""

from typing import Any, Literal

from fairpipe.data.steps.base import Step, StepContext
from fairpipe.data.world import World


class Threshold(Step):
    """Decide again from the score."""

    keyword = "threshold"
    short_forms = ({"type": "number"}, {"const": "soft"})

    at: float | Literal["soft"]

    @classmethod
    def spelt_out(cls, value: Any) -> Any:
        return value if isinstance(value, dict) else {"at": value}

    @property
    def decides(self) -> bool:
        return True

    def apply(self, world: World, context: StepContext) -> World:
        return world.with_roles(threshold=self.at, prediction=None)
