"""What every step has, and what a plan may ask of it."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Literal

from fairpipe.base.notices import notice
from fairpipe.base.schema import Section
from fairpipe.data.models import AnyModel
from fairpipe.data.world import Attacked, World

Device = Literal["auto", "cpu", "cuda"]


@dataclass(frozen=True)
class StepContext:
    seed: int = 0
    models: Mapping[str, AnyModel] = field(default_factory=dict)
    folder: Path = Path()
    """Where `module:name` is looked for first."""
    device: Device = "auto"
    is_preparation: bool = False


class Step(Section):
    """One item of a transformation. Its fields are the options under its keyword."""

    keyword: ClassVar[str]
    short_forms: ClassVar[tuple[dict[str, Any], ...]] = ()
    """The JSON Schema of each spelling that `spelt_out` accepts besides the options in full."""

    @classmethod
    def spelt_out(cls, value: Any) -> Any:
        """The options in full, given what stands after the keyword."""
        return value

    @classmethod
    def names_options(cls, value: Any) -> bool:
        """Whether the value is a mapping of options, and not one of columns."""
        return isinstance(value, dict) and not cls.model_fields.keys().isdisjoint(value)

    @abstractmethod
    def apply(self, world: World, context: StepContext) -> World: ...

    @property
    def row_wise(self) -> bool:
        """It is deterministic and each row's result depends on that row alone, so cubes add."""
        return True

    @property
    def keeps_rows(self) -> bool:
        """Rows and weights stay, unless it `writes` the weight. A plan asks `can_pair_rows`."""
        return True

    @property
    def only_filters(self) -> bool:
        """It keeps or drops each row for what the row holds, and changes none."""
        return False

    @property
    def repeats_rows(self) -> bool:
        """It may give one case several times, which adds no evidence."""
        return False

    @property
    def reweighs(self) -> bool:
        """It changes weights, and keeps every row."""
        return self.weighs_by is not None

    @property
    def weighs_by(self) -> str | None:
        """The column that it makes the weight."""
        return None

    @property
    def reads(self) -> frozenset[str]:
        """The columns that it needs, besides those in roles and a model's inputs."""
        return frozenset()

    @property
    def reads_label(self) -> bool:
        """It takes the label from its role, so its world must wait for labels to mature."""
        return False

    @property
    def numbers(self) -> frozenset[str]:
        """Those of `reads` that must hold numbers."""
        return frozenset()

    @property
    def codes(self) -> frozenset[str]:
        """Those of `reads` that name things, so that 1.1 is not 1.10."""
        return frozenset()

    @property
    def dates(self) -> frozenset[str]:
        """Those of `reads` that it compares or orders, and so needs as dates if they are."""
        return frozenset()

    @property
    def creates(self) -> frozenset[str]:
        """The columns that exist after it, whether or not they did before."""
        return frozenset()

    @property
    def operands(self) -> Mapping[str, frozenset[str]]:
        """For each column that it creates, in their order, those that it is made from."""
        return dict.fromkeys(sorted(self.creates), self.reads)

    @property
    def writes(self) -> frozenset[str]:
        """The columns whose values it sets, new or not."""
        return self.creates

    @property
    def reads_everything(self) -> bool:
        return False

    @property
    def is_random(self) -> bool:
        return False

    @property
    def decides(self) -> bool:
        """It can change decisions, whichever columns hold them."""
        return False

    @property
    def scores_with(self) -> str | None:
        """The model that it names."""
        return None

    @property
    def runs_a_model(self) -> bool:
        """The one that it names, or else the one that made the world's decisions."""
        return False

    @property
    def is_opaque(self) -> bool:
        """It may create, change or score anything."""
        return False

    @property
    def perturbs(self) -> bool:
        """Its purpose is to test whether decisions hold."""
        return False

    def attack_after(self, world: World) -> Attacked | None:
        """What is still true of the world's attack once this step has made `world`."""
        return None


def noted(world: World, code: str, /, **fields: object) -> World:
    return replace(world, notices=(*world.notices, notice(code, **fields)))
