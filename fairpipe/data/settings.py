"""The keys of a config that say which rows there are, and what can be made of them."""

from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, field_validator

from fairpipe.base.schema import written_as
from fairpipe.data.lineage import DECISION, LABEL, WEIGHT, Lineage
from fairpipe.data.sections import Columns, Limits, Positive, Relation
from fairpipe.data.sources import SourceSpec
from fairpipe.data.spelling import distinct, listed
from fairpipe.data.steps import AnyModel, AnyStep, Step, columns_changed
from fairpipe.data.timing import TimeSettings
from fairpipe.data.values import Key, Name
from fairpipe.data.world import Roles, Task
from fairpipe.statel.scope import Scope, Transform

PREPARE = "prepare"


class DataSettings(TimeSettings):
    source: Annotated[SourceSpec, written_as(str | SourceSpec)] | None = None
    """The rows: a file, folder or glob, or a mapping for options and databases."""
    task: Task = "binary"
    columns: Columns = Field(default_factory=Columns)
    threshold: float | Literal["soft"] | None = None
    """A score at or above it is a positive decision; `soft` takes the score as a probability."""
    positive: Key | Positive | None = None
    """The positive class, unless it is 1 or true."""
    weights: Literal["sampling", "counts"] = "sampling"
    """With `counts`, a row stands for as many cases as its weight."""
    missing: Literal["error", "skip"] = "error"
    """What to do with rows that lack a label, prediction, score or weight."""
    selective_labels: Literal["refuse", "accept"] = "refuse"
    """With `accept`, labels that follow the decision are judged all the same."""
    features: Annotated[
        tuple[Name, ...], written_as(str | list[str], listed), AfterValidator(distinct)
    ] = ()
    """The columns that may explain why a parity check fails. Numbers are binned."""
    prepare: tuple[AnyStep, ...] = ()
    """Steps applied before everything else."""
    transforms: dict[Name, tuple[AnyStep, ...]] = Field(default_factory=dict)
    """Named lists of steps, for `after`, `change` and relations."""
    relations: dict[Name, Annotated[Relation, written_as(list[str] | Relation)]] = Field(
        default_factory=dict
    )
    models: dict[Name, AnyModel] = Field(default_factory=dict)
    """Models for the `predict` and `attack` steps."""
    seed: int = Field(0, ge=0)
    """Seeds every random step and resampling."""
    engine: Literal["auto", "polars", "sql"] = "auto"
    """Where a database's rows are counted: there if the audit allows, here, or there alone."""
    limits: Limits = Field(default_factory=Limits)

    @field_validator("threshold", mode="plain", json_schema_input_type=float | Literal["soft"])
    @classmethod
    def _is_a_number_or_soft(cls, given: Any) -> Any:
        if given is None or given == "soft":
            return given
        try:
            if not isinstance(given, bool) and abs(float(given)) < float("inf"):
                return float(given)
        except (TypeError, ValueError, OverflowError):
            pass
        raise ValueError(f"must be a number such as 0.5, or `soft`, not {given!r}")

    @cached_property
    def roles(self) -> Roles:
        positive = self.positive
        if not isinstance(positive, Positive):
            positive = Positive(label=positive, prediction=positive)
        return Roles(
            task=self.task,
            threshold=self.threshold,
            weights=self.weights,
            accepts_selection=self.selective_labels == "accept",
            positive_label=positive.label,
            positive_prediction=positive.prediction,
            **self.columns.model_dump(exclude={"cluster"}),
        )

    @cached_property
    def step_lists(self) -> dict[str, tuple[Step, ...]]:
        return {PREPARE: self.prepare, **self.transforms}

    @cached_property
    def changed_by(self) -> dict[str, frozenset[str]]:
        """The columns that each transformation may change, derived ones too."""
        return {name: columns_changed(name, self.step_lists) for name in self.transforms}

    @cached_property
    def lineage(self) -> Lineage:
        """Of the columns after `prepare`."""
        listed = (name for join in self.join if join.maturity for name in join.columns or ())
        columns = self.columns
        roles = {
            LABEL: [columns.label],
            DECISION: [columns.prediction, columns.score],
            WEIGHT: [columns.weight],
        }
        made_from = {role: frozenset(filter(None, names)) for role, names in roles.items()}
        late = made_from[LABEL].union(listed)
        return Lineage(late, made_from, self.models).after(self.prepare)

    def selects_by_label(self, step: Step) -> bool:
        """Whether the rows that it keeps may depend on their labels, or on their having one."""
        if step.keeps_rows or step.is_opaque or step.reweighs:
            return False
        return self.columns.label in self.lineage.origins(self.lineage.inputs_of(step))

    def steps_to(self, scope: Scope) -> list[Step]:
        """Those of `prepare`, and of each transformation on the way to a world."""
        names = (move.name for move in scope if isinstance(move, Transform))
        return [*self.prepare, *(step for name in names for step in self.transforms.get(name, ()))]
