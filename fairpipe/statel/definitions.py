"""Named formulas that refer to each other."""

from collections.abc import Iterator, Mapping
from graphlib import CycleError, TopologicalSorter

from fairpipe.base.wording import did_you_mean
from fairpipe.statel.syntax import Formula, Node, Reference, children, walk

MAX_DEPTH = 100
MAX_SIZE = 100_000


class Definitions:
    """The definitions of a config, with what is wrong with them."""

    def __init__(self, formulas: Mapping[str, Formula]) -> None:
        self.formulas = formulas
        self._extents: dict[str, tuple[int, int]] = {}
        self.problems: list[str] = []
        uses = {name: self._known_references(formula) for name, formula in formulas.items()}
        try:
            order = list(TopologicalSorter(uses).static_order())
        except CycleError as error:
            circle = " → ".join(reversed(error.args[1]))
            self.problems.append(f"definitions refer to each other in a circle: {circle}")
            return
        for name in order:
            self._extents[name] = self._extent(formulas[name])
            if excess := self._excess(formulas[name]):
                self.problems.append(f"definitions.{name}: {excess}")
                return

    def problems_in(self, formula: Formula) -> list[str]:
        found = [
            f"{node.name!r} is not among the definitions{did_you_mean(node.name, self.formulas)}"
            for node in walk(formula)
            if isinstance(node, Reference) and node.name not in self.formulas
        ]
        if not self.problems and (excess := self._excess(formula)):
            found.append(excess)
        return found

    def reached_from(self, formula: Formula) -> Iterator[Formula]:
        """The formula, and once each the definitions that it leads to."""
        pending, seen = [formula], set()
        while pending:
            yield (current := pending.pop())
            fresh = [name for name in self._known_references(current) if name not in seen]
            seen.update(fresh)
            pending.extend(self.formulas[name] for name in fresh)

    def _known_references(self, formula: Formula) -> list[str]:
        nodes = walk(formula) if self.formulas else ()
        names = (node.name for node in nodes if isinstance(node, Reference))
        return [name for name in dict.fromkeys(names) if name in self.formulas]

    def _excess(self, formula: Formula) -> str | None:
        depth, size = self._extent(formula)
        if depth > MAX_DEPTH:
            return f"with definitions written out it nests over {MAX_DEPTH} deep; flatten it"
        if size > MAX_SIZE:
            return f"with definitions written out it has over {MAX_SIZE:,} parts; split it"
        return None

    def _extent(self, node: Node) -> tuple[int, int]:
        """The depth and the size of the node with its definitions written out."""
        if isinstance(node, Reference):
            below = [self._extents.get(node.name, (0, 0))]
        else:
            below = [self._extent(child) for child in children(node)]
        return 1 + max((depth for depth, _ in below), default=0), 1 + sum(size for _, size in below)
