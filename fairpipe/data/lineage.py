"""What each column is made from, and so whether it arrives late."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from fairpipe.data.steps import AnyModel, Step
from fairpipe.data.world import HIDDEN

EVERYTHING, LABEL, DECISION, WEIGHT, SELECTION = (
    HIDDEN + name for name in ("everything", "label", "decision", "weight", "selection")
)
"""These stand for any column, for those in roles, and for whether a row is kept and reweighed."""


@dataclass(frozen=True)
class Lineage:
    late: frozenset[str]
    """The loaded columns that rows lack until they are mature."""
    made_from: Mapping[str, frozenset[str]] = field(default_factory=dict)
    """For each column that a step has made, those that went into it."""
    models: Mapping[str, AnyModel] = field(default_factory=dict)

    def after(self, steps: Iterable[Step]) -> "Lineage":
        lineage = self
        for step in steps:
            inputs = self.inputs_of(step)
            if step.decides and not step.is_opaque:
                lineage = lineage._made(DECISION, inputs - {LABEL})
            if step.weighs_by is not None:
                lineage = lineage._made(WEIGHT, [step.weighs_by])
            elif not (step.keeps_rows or step.is_opaque):
                lineage = lineage._made(SELECTION, inputs)
            for name, operands in step.operands.items():
                lineage = lineage._made(name, operands | (inputs - step.reads))
        return lineage

    def inputs_of(self, step: Step) -> frozenset[str]:
        """A step that cannot say what it reads has read everything."""
        model = self.models.get(step.scores_with or "")
        unnamed = [EVERYTHING] * (step.is_opaque and not step.reads) + [LABEL] * step.reads_label
        return step.reads.union(model.columns if model else (), unnamed)

    def origins(self, columns: Iterable[str]) -> frozenset[str]:
        pending, found = [*columns], set[str]()
        while pending:
            if (name := pending.pop()) not in found:
                found.add(name)
                pending += self.made_from.get(name, ())
        return frozenset(found)

    def is_late(self, columns: Iterable[str]) -> bool:
        return bool(self.late) and not self.origins(columns).isdisjoint({*self.late, EVERYTHING})

    def _made(self, name: str, inputs: Iterable[str]) -> "Lineage":
        whole = self.made_from.get(name, frozenset()).union(inputs)
        return replace(self, made_from={**self.made_from, name: whole})
