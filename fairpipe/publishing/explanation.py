"""A check's evidence as a tree of lines. The stored table is enough, so no row is needed."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from fairpipe.base.wording import counted, figure
from fairpipe.statel.printer import grouping_text
from fairpipe.statel.scope import key_text

Row = Mapping[str, Any]


@dataclass(eq=False)
class _Node:
    text: str
    is_routine: bool = False
    """It is among the first to go when there are too many."""
    value: float | None = None
    """A group's."""
    below: list["_Node"] = field(default_factory=list)


def explanation(verdict: Row, evidence: pl.DataFrame, most: int | None) -> list[str]:
    """`most` limits the branches shown at each node."""
    severity = " (warn)" if verdict["severity"] == "warn" else ""
    heading = [f"{verdict['check']}: {verdict['status'].upper()}{severity}", verdict["message"]]
    rows = evidence.filter(pl.col("check") == verdict["check"])
    if rows.is_empty():
        return [*heading, f"{verdict['formula']} has no parts to show"]
    root = _tree(rows)
    return [*heading, "", root.text, *_lines(root, "", most)]


def _tree(rows: pl.DataFrame) -> _Node:
    nodes: dict[str, _Node] = {}
    worlds: dict[str, str] = {}
    terms: list[_Node] = []

    def owner(row: Row) -> _Node:
        """The `gap` or `ratio` that a group is of; without one, its `for each`."""
        mark = f"{row['text'] or ''} by {grouping_text(tuple(row['by']))}"
        return next((term for term in reversed(terms) if mark in term.text), nodes[row["path"]])

    for row in rows.iter_rows(named=True):
        path = row["path"]
        if row["kind"] == "formula":
            parent = path.rpartition(".")[0]
            worlds[path], terms = row["world"], []
            text = f"{row['status'].upper()}  {row['text']}{_where(row, worlds.get(parent, ''))}"
            nodes[path] = _Node(text + _bounds(row) + _reason(row), row["status"] == "pass")
            if parent:
                nodes[parent].below.append(nodes[path])
        elif row["kind"] == "term":
            terms.append(_Node(f"{row['text']}{_where(row, worlds[path])} = {_figures(row)}"))
            nodes[path].below.append(terms[-1])
        elif row["kind"] == "group":
            text = f"{key_text(tuple(row['key']))}: {_figures(row)}"
            owner(row).below.append(_Node(text, row["value"] is not None, row["value"]))
        else:
            how = "expected, but" if row["kind"] == "lacking" else "not compared:"
            node = _Node(f"{key_text(tuple(row['key']))}: {how} {row['reason']}")
            node.is_routine = row["kind"] != "lacking"
            owner(row).below.append(node)
    return nodes["1"]


def _lines(node: _Node, indent: str, most: int | None) -> Iterator[str]:
    shown = node.below
    if most is not None and len(shown) > most:
        valued = sorted((n for n in shown if n.value is not None), key=lambda n: n.value or 0.0)
        extremes = valued[:1] + valued[1:][-1:]
        shown = sorted(shown, key=lambda n: (n not in extremes, n.is_routine))[:most]
        shown.append(_Node(f"and {len(node.below) - most:,} more; --all lists them"))
    for each in shown:
        is_last = each is shown[-1]
        yield f"{indent}{'`-' if is_last else '|-'} {each.text}"
        yield from _lines(each, indent + ("   " if is_last else "|  "), most)


def _where(row: Row, outer: str) -> str:
    inner = row["world"].removeprefix(outer).removeprefix(", ")
    return f"  [{inner}]" if inner else ""


def _figures(row: Row) -> str:
    text = "undefined" if row["value"] is None else figure(row["value"])
    if row["numerator"] is not None and row["denominator"] is not None:
        text += f" ({figure(row['numerator'])} / {figure(row['denominator'])})"
    if row["undecided"]:
        text += f", {counted(row['undecided'], 'row')} undecided"
    return text + _reason(row)


def _bounds(row: Row) -> str:
    low, high = (None if row[end] is None else figure(row[end]) for end in ("low", "high"))
    return f"  (bounds: {low or '-inf'} to {high or 'inf'})" if low or high else ""


def _reason(row: Row) -> str:
    return f": {row['reason']}" if row["reason"] else ""
