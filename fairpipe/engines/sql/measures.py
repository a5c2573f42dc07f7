"""A cube's sums, over rows that may differ within a group."""

import io
import json
from collections.abc import Iterator
from typing import Any

import polars as pl

from fairpipe.data.sources.databases.sql import Sql
from fairpipe.data.world import HIDDEN, TIMES
from fairpipe.engines.sql.terms import Term
from fairpipe.engines.sql.tracing import Trace
from fairpipe.engines.sql.translation import parts_of, tree_of

_TRUTHS = {"Boolean": True}, {"Boolean": False}, {"Null": "Null"}


def measure(name: str, values: pl.Expr, trace: Trace) -> tuple[pl.Expr, dict[str, Sql], Term]:
    """A counted row's sum; what the database must sum for it, by column; and what to group by."""
    hidden, tree = f"{HIDDEN}sum:{name}", tree_of(values)
    term = trace.translator.of_tree(tree)
    if term.sql is not None and term.keys:
        return pl.col(hidden), {hidden: term.sql}, Term()
    # Whether a label is the positive one takes Polars to tell, so it is summed for each answer.
    for node in _truths_in(tree, trace):
        text, old = json.dumps(tree), json.dumps(node)
        trees = (text.replace(old, json.dumps({"Literal": {"Scalar": t}})) for t in _TRUTHS)
        terms = (trace.translator.of_tree(json.loads(each)) for each in trees)
        sums = {f"{hidden} {n}": t.sql for n, t in enumerate(terms) if t.sql is not None}
        if len(sums) == len(_TRUTHS):
            truth = _expression(node)
            if_true, if_false, unknown = map(pl.col, sums)
            chosen = pl.when(truth).then(if_true).when(~truth).then(if_false).otherwise(unknown)
            return chosen, sums, trace.translator.of_tree(node)
    return values * pl.col(TIMES), {}, term


def _truths_in(node: Any, trace: Trace) -> Iterator[Any]:
    """Those that are taken as numbers, and have no SQL."""
    match node:
        case {"Cast": {"expr": inner, "dtype": {"Literal": "Float64"}}}:
            is_plain = "AnonymousFunction" not in json.dumps(inner)
            if is_plain and trace.translator.of_tree(inner).sql is None:
                schema = trace.frame.select(_expression(inner)).collect_schema()
                yield from [inner] * (schema.dtypes() == [pl.Boolean])
    for part in parts_of(node):
        yield from _truths_in(part, trace)


def _expression(node: Any) -> pl.Expr:
    """From a tree that `tree_of` has just made, and that holds no Python function."""
    return pl.Expr.deserialize(io.StringIO(json.dumps(node)), format="json")
