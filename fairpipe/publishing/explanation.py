"""A check's evidence as a tree, for `explain` and the report. The stored table is enough."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import polars as pl

from fairpipe.base.wording import counted, figure
from fairpipe.statel import syntax as s
from fairpipe.statel.parser import parse
from fairpipe.statel.printer import grouping_text
from fairpipe.statel.ranges import allows
from fairpipe.statel.scope import key_text
from fairpipe.statel.status import WORST_FIRST

Row = Mapping[str, Any]


@dataclass(eq=False)
class Node:
    """One row of the evidence table."""

    row: Row
    part: "Node | None"
    """The part of the formula that it belongs to; for a part, the one around it."""
    below: list["Node"] = field(default_factory=list)

    @cached_property
    def formula(self) -> s.Formula:
        return parse(self.row["text"])

    @property
    def note(self) -> str:
        """All that is said of it, but a part's status and text."""
        row = self.row
        inner = row["world"].removeprefix(self.part.row["world"] if self.part else "")
        where = f"  [{inner.removeprefix(', ')}]" if inner else ""
        reason = f": {row['reason']}" if row["reason"] else ""
        if row["kind"] == "formula":
            return where + _bounds(row) + reason
        if row["kind"] == "term":
            return f"{row['text']}{where} = {self._figures()}{reason}"
        how = {"lacking": "expected, but", "left_out": "not compared:"}.get(row["kind"])
        said = f"{how} {row['reason']}" if how else self._figures() + reason
        return f"{key_text(tuple(row['key']))}: {said}"

    def shown(self, most: int | None) -> tuple[list["Node"], str]:
        """Those below that say most, such as the two groups that make a gap; and what is left."""
        if most is None or len(self.below) <= most:
            return self.below, ""
        groups = (n for n in self.below if n.row["kind"] == "group" and n.row["value"] is not None)
        valued = sorted(groups, key=lambda node: node.row["value"])
        extremes = valued[:1] + valued[-1:]
        ranked = sorted(self.below, key=lambda node: (node not in extremes, _rank(node.row)))
        rest = Counter(node.row["status"] for node in ranked[most:] if node.row["status"])
        listed = ", ".join(f"{count:,} {each.replace('_', ' ')}" for each, count in rest.items())
        return ranked[:most], f"and {len(ranked) - most:,} more{listed and f': {listed}'}"

    def _figures(self) -> str:
        row, part, side = self.row, self.part, None
        if part and part.below[0] is self and isinstance(part.formula, s.Test):
            side = partial(allows, part.formula.allowed)
        text = "undefined" if row["value"] is None else figure(row["value"], side)
        if row["numerator"] is not None and row["denominator"] is not None:
            text += f" ({figure(row['numerator'])} / {figure(row['denominator'])})"
        return text + (f", {counted(row['undecided'], 'row')} undecided" * bool(row["undecided"]))


def tree(rows: pl.DataFrame) -> Node:
    """Of one check's rows."""
    parts: dict[str, Node] = {}
    terms: list[Node] = []
    for row in rows.iter_rows(named=True):
        path = row["path"]
        owner = parts.get(path.rpartition(".")[0] if row["kind"] == "formula" else path)
        node = Node(row, owner)
        if row["kind"] == "formula":
            parts[path], terms = node, []
        elif row["kind"] == "term":
            terms.append(node)
        else:
            # A group is of a `gap` or `ratio`; without one, of its `for each`.
            mark = f"{row['text'] or ''} by {grouping_text(tuple(row['by']))}"
            owner = next((term for term in reversed(terms) if mark in term.row["text"]), owner)
        if owner is not None:
            owner.below.append(node)
    return parts["1"]


def explanation(verdict: Row, evidence: pl.DataFrame, most: int | None) -> list[str]:
    """`most` limits the branches shown at each node."""
    severity = " (warn)" if verdict["severity"] == "warn" else ""
    heading = [f"{verdict['check']}: {verdict['status'].upper()}{severity}"]
    heading += filter(None, map(verdict.get, ("why", "message", "waiver")))
    rows = evidence.filter(pl.col("check") == verdict["check"])
    if rows.is_empty():
        return [*heading, f"{verdict['formula']} has no parts to show"]
    return [*heading, "", *_lines(tree(rows), "", "", most)]


def _lines(node: Node, first: str, indent: str, most: int | None) -> Iterator[str]:
    row, (shown, rest) = node.row, node.shown(most)
    yield first + (f"{row['status'].upper()}  {row['text']}" if row["status"] else "") + node.note
    for each in shown:
        stem, below = ("`- ", "   ") if each is shown[-1] and not rest else ("|- ", "|  ")
        yield from _lines(each, indent + stem, indent + below, most)
    if rest:
        yield f"{indent}`- {rest}; --all lists them"


def _rank(row: Row) -> int:
    if row["status"]:
        return WORST_FIRST.index(row["status"])
    is_routine = row["kind"] == "left_out" or (row["kind"] == "group" and row["value"] is not None)
    return len(WORST_FIRST) if is_routine else 0


def _bounds(row: Row) -> str:
    low, high = (None if row[end] is None else figure(row[end]) for end in ("low", "high"))
    return f"  (bounds: {low or '-inf'} to {high or 'inf'})" if low or high else ""
