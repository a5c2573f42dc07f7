"""The requests that differ only in their windows, and so are counted together."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from fairpipe.base.errors import InputError, naming
from fairpipe.base.memo import Memo
from fairpipe.cubes.fields import GroupKey
from fairpipe.cubes.specs import CLASSES, ROWS, AggregateSpec, ColumnsSpec, Spec
from fairpipe.data.classes import too_many
from fairpipe.data.dataset import Dataset
from fairpipe.data.keys import as_key
from fairpipe.data.reader import SPAN, spans_in, within
from fairpipe.data.vocabulary import Vocabulary
from fairpipe.data.world import TIMES, World, looks_like_a_pattern, with_series
from fairpipe.engines.polars.counter import Batch, Numbered
from fairpipe.engines.polars.counting import Counting
from fairpipe.engines.polars.query import cube_of, expressions
from fairpipe.statel import syntax as s
from fairpipe.statel.scope import Restrict

_GLANCE = 2000

Asked = Mapping[int, Sequence[Spec]]
"""The specs of some requests, by each one's number."""


@dataclass(eq=False)
class Windows(Memo):
    dataset: Dataset
    """Any of theirs: all have the same steps."""
    specs: dict[int, Sequence[Spec]]
    spans: dict[int, range]

    @cached_property
    def schema(self) -> pl.Schema:
        """Of the query. Working it out shows the mistakes that need no row."""
        world = self.dataset.outline
        return world.frame.select(**self.expressions(world, self.specs)).collect_schema()

    def columns(self, asked: Asked) -> set[str]:
        """Those of the reader that it takes to answer."""

        def work_out() -> set[str]:
            dataset = self.dataset
            queried = self.expressions(dataset.outline, asked).values()
            named = {name for each in queried for name in each.meta.root_names()}
            # Polars lists no such name among an expression's roots.
            named.update(filter(looks_like_a_pattern, dataset.reader.schema))
            if not (dataset.derivations or named - dataset.reader.schema.keys()):
                return named
            named.update(*(step.reads for step in dataset.steps))
            for move in (move for each in dataset.derivations for move in each.restrictions):
                named.update(
                    s.columns_in(move.row) if isinstance(move, Restrict) else move.grouping
                )
            # Steps also read the columns in roles. Only the time is worth leaving out.
            return set(dataset.reader.schema) - ({dataset.inputs.job.settings.time} - named)

        return self.remember(("columns", *_specs_in(asked)), work_out)

    @property
    def only_counts(self) -> bool:
        """Whether one row can stand for all that are like it."""
        keeps_rows = any(isinstance(spec, ColumnsSpec) for spec in _specs_in(self.specs))
        return not (keeps_rows or self._sees_whole_rows)

    @property
    def _sees_whole_rows(self) -> bool:
        steps = self.dataset.steps
        return any(step.reads_everything or step.is_opaque or step.scores_with for step in steps)

    def only_groups_by(self, columns: Collection[str]) -> set[str]:
        """Those whose text nothing reads, so that any numbers can stand for it."""
        dataset, specs = self.dataset, _specs_in(self.specs)
        if self._sees_whole_rows or any(d.restrictions or d.carried for d in dataset.derivations):
            return set()
        world = dataset.outline
        axes = (each for spec in specs for each in cube_of(spec).axes if each.reads_values)
        quantities = (each for spec in specs for each in cube_of(spec).quantities)
        kept = (each for spec in specs if isinstance(spec, ColumnsSpec) for each in spec.columns)
        fields = (each.of(world) for each in {*axes, *quantities, *kept})
        read = {name for each in fields for name in each.meta.root_names()}
        read.update(*(step.reads | step.writes for step in dataset.steps))
        read.update(filter(None, (world.roles.label, world.roles.prediction, world.roles.score)))
        return {name for name in columns if name not in read and not looks_like_a_pattern(name)}

    def count(
        self, rows: pl.DataFrame, asked: Asked, counting: Counting, numbered: Collection[str] = ()
    ) -> None:
        """A batch of the reader's. Rows outside the windows never reach a step."""
        present = spans_in(rows)
        asked = {n: specs for n, specs in asked.items() if {*present} & {*self.spans[n]}}
        rows = within(rows, present, {span for number in asked for span in self.spans[number]})
        if rows.height:
            world = self.dataset.made_from(rows.lazy())
            rows, vocabulary = (
                self.query(world, asked).collect(engine="in-memory"),
                self.dataset.reader.vocabulary,
            )
            keys = {key: vocabulary(n).dtype for n in numbered if (key := GroupKey(n).name) in rows}
            self.add(rows, world, asked, counting, keys)

    def query(self, world: World, asked: Asked) -> pl.LazyFrame:
        span = pl.col(SPAN) if SPAN in world.schema else pl.repeat(0, pl.len(), dtype=pl.UInt16)
        columns = self.expressions(world, asked)
        if TIMES in world.schema:
            keys = {key for spec in _specs_in(asked) for key in cube_of(spec).keys}
            sums = {name: self.summed(name, columns[name]) for name in columns if name not in keys}
            columns = columns | sums | {ROWS: pl.col(TIMES)}
        return world.frame.select(span.alias(SPAN), **columns)

    def summed(self, name: str, values: pl.Expr) -> pl.Expr:
        """A measure over all the rows that one stands for."""
        return values * pl.col(TIMES)

    def add(
        self, rows: pl.DataFrame, world: World, asked: Asked, counting: Counting, numbered: Numbered
    ) -> None:
        """A batch of the query's."""
        if rows.is_empty():
            return
        specs = _specs_in(asked)
        keys = dict.fromkeys(key for spec in specs for key in cube_of(spec).keys)
        texts = [rows[key] for key in keys if rows[key].dtype == pl.String]
        coded = (self.remember(text.name, Vocabulary).encode(text) for text in texts)
        rows = with_series(rows, *coded) if texts else rows
        with naming(self.dataset.place):
            self.remember("glanced at", lambda: self._refuse_early(rows, world, specs))
            cubes = [spec for spec in specs if isinstance(spec, AggregateSpec)]
            counting.count(Batch(rows, numbered), cubes, self.max_cells)
        for number, own in asked.items():
            for spec in own:
                if isinstance(spec, ColumnsSpec):
                    inside = within(rows, spans_in(rows), self.spans[number])
                    if inside.height:
                        counting.keep(Batch(inside, numbered), number, spec)

    @cached_property
    def max_cells(self) -> int:
        """For a counter, which has each cell once for each span."""
        spans = {span for each in self.spans.values() for span in each}
        return self.dataset.inputs.job.settings.limits.max_cells * max(len(spans), 1)

    def expressions(self, world: World, asked: Asked) -> dict[str, pl.Expr]:
        def work_out() -> dict[str, pl.Expr]:
            with naming(self.dataset.place):
                return expressions(world, specs, in_memory=True)

        specs = _specs_in(asked)
        return self.remember((specs, *world.schema.items()), work_out)

    def _refuse_early(self, rows: pl.DataFrame, world: World, specs: Collection[Spec]) -> None:
        """From the first rows, what would take long to refuse from all of them."""
        limits = self.dataset.inputs.job.settings.limits
        public = (spec for spec in specs if isinstance(spec, AggregateSpec) and not spec.is_private)
        for name in sorted({name for spec in public for name in spec.group_columns}):
            column = rows[f"key:{name}"]
            if rows.height > limits.max_groups and column.head(_GLANCE).n_unique() > _GLANCE // 10:
                limits.refuse_groups(name, column.n_unique())
        for side in (side for side in CLASSES if side.name in rows):
            values = rows[side.name].head(20 * limits.max_classes).drop_nulls().unique()
            if len(values) > limits.max_classes:
                keys = values.to_frame().select(as_key(pl.first(), values.dtype)).to_series()
                raise InputError(too_many(side.side, keys.to_list(), world.roles, limits))


def _specs_in(asked: Asked) -> tuple[Spec, ...]:
    return tuple(dict.fromkeys(spec for specs in asked.values() for spec in specs))
