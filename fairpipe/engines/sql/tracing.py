"""What a world's steps make of the stored columns, learnt by running them on no rows."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, cast

import polars as pl

from fairpipe.base.wording import some
from fairpipe.data.dataset import Dataset
from fairpipe.data.steps import Step
from fairpipe.data.world import named
from fairpipe.engines.sql.terms import Key, Term, UncountableError, opaque
from fairpipe.engines.sql.translation import Translator


@dataclass(frozen=True)
class Trace:
    """It stands in for the frame, and knows only what treats each row alone."""

    frame: pl.LazyFrame
    translator: Translator
    keys: set[Key]
    """What decides whether a row is kept, or what a step has looked at."""

    @staticmethod
    def of(dataset: Dataset, translator: Translator) -> "Trace":
        refuse_whole_steps(dataset.steps)
        start = Trace(pl.LazyFrame(schema=dataset.reader.schema), translator, set())
        try:
            end: object = dataset.made_from(cast(pl.LazyFrame, start)).frame
        except (AttributeError, TypeError):
            end = None
        if not isinstance(end, Trace):
            steps = some([f"`{step.keyword}`" for step in dataset.steps])
            raise UncountableError(f"a step among {steps} needs the rows themselves")
        return end

    def collect_schema(self) -> pl.Schema:
        return self.frame.collect_schema()

    def filter(self, *tests: Any) -> "Trace":
        self.select(*tests)
        return self

    def select(self, *columns: Any, **more: pl.Expr) -> pl.LazyFrame:
        asked = [*_expressions(columns, more)]
        self.keys.update(opaque(map(self.translator.term, asked)).keys)
        return self.frame.select(asked)

    def with_columns(self, *columns: Any, **more: pl.Expr) -> "Trace":
        made = [*_expressions(columns, more)]
        terms = {
            name: self.translator.term(each)
            for each in made
            for name in self.frame.select(each).collect_schema()
        }
        return self._with(self.frame.with_columns(made), terms)

    def drop(self, *names: str) -> "Trace":
        return self._with(self.frame.drop(*names), {})

    def sql(self, query: str) -> "Trace":
        """`derive` has selected its operands by now, so their values are keys."""
        frame = self.frame.sql(query)
        new = frame.collect_schema().keys() - self.collect_schema().keys()
        return self._with(frame, dict.fromkeys(new, Term(frozenset(self.keys))))

    def _with(self, frame: pl.LazyFrame, terms: dict[str, Term]) -> "Trace":
        known = {**self.translator.columns, **terms}
        return Trace(frame, replace(self.translator, columns=known), self.keys)


def refuse_whole_steps(steps: Iterable[Step]) -> None:
    for step in steps:
        if not step.row_wise or step.reads_everything:
            raise UncountableError(f"step `{step.keyword}` needs the rows themselves")


def _expressions(columns: Iterable[Any], more: dict[str, pl.Expr]) -> Iterator[pl.Expr]:
    for each in columns:
        if isinstance(each, pl.Expr | str):
            yield named(each) if isinstance(each, str) else each
        elif isinstance(each, Iterable):
            yield from _expressions(each, {})
    yield from (values.alias(name) for name, values in more.items())
