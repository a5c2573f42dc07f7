"""What each column is made from, and so whether it arrives late."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from fairpipe.data.steps import Step


@dataclass(frozen=True)
class Lineage:
    late: frozenset[str]
    """The loaded columns that rows lack until they are mature."""
    made_from: Mapping[str, frozenset[str]] = field(default_factory=dict)
    """For each column that a step has made, the loaded ones that went into it."""

    def after(self, steps: Iterable[Step]) -> "Lineage":
        lineage = self
        for step in steps:
            for name, operands in step.operands.items():
                made = {name: lineage.origins([name, *operands])}
                lineage = replace(lineage, made_from={**lineage.made_from, **made})
        return lineage

    def origins(self, columns: Iterable[str]) -> frozenset[str]:
        return frozenset().union(*(self.made_from.get(name, {name}) for name in columns))

    def is_late(self, columns: Iterable[str]) -> bool:
        return not self.late.isdisjoint(self.origins(columns))
