"""A source as an audit sees it: in batches, each row with its span of time and joined columns."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from fairpipe.base.memo import Memo
from fairpipe.base.time import Interval, earlier
from fairpipe.data.batches import kept
from fairpipe.data.calendar import Calendar
from fairpipe.data.clock import DAY, Clock
from fairpipe.data.joins import Joined
from fairpipe.data.lookup import KeyRange
from fairpipe.data.settings import DataSettings
from fairpipe.data.sources import Source
from fairpipe.data.sources.columns import is_text
from fairpipe.data.timeline import Segment, Spans, Timeline
from fairpipe.data.vocabulary import Vocabulary
from fairpipe.data.world import HIDDEN, named, with_series

SPAN = HIDDEN + "span"
BATCH_ROWS = 1 << 19


@dataclass(frozen=True)
class Read:
    """What to decode of one segment."""

    segment: Segment
    spans: frozenset[int]
    """Those whose rows are wanted. Without any, only the calendar is."""
    columns: frozenset[str] | None = None
    """Those that are wanted; None for all."""


@dataclass(frozen=True)
class Form:
    """How rows may come, where that is quicker."""

    codes: frozenset[str] = frozenset()
    """Text that may come as categories."""
    numbers: frozenset[str] = frozenset()
    """Those among it that come as the numbers of their `vocabulary`."""
    is_distinct: bool = False
    """Like rows may come as one, with TIMES."""


_AS_THEY_ARE = Form()


@dataclass
class Observed:
    """What a read has shown besides its rows."""

    calendars: list[Calendar] = field(default_factory=list)
    keys: dict[int, list[Any]] = field(default_factory=dict)
    """For each join, the least and greatest key of each batch."""

    def key_range(self, join: int) -> KeyRange:
        keys = [key for key in self.keys.get(join, ()) if key is not None]
        return min(keys, default=None), max(keys, default=None)


class Reader(Memo):
    def __init__(
        self, source: Source, joins: Sequence[Joined], settings: DataSettings, as_of: datetime
    ) -> None:
        self.source, self.joins = source, joins
        time, zone = settings.time, settings.zone
        self.clock = clock = None if time is None else Clock(time, source.schema[time], zone)
        self.timeline = Timeline(source, clock, as_of)
        self.maturities = [
            clock.tick(earlier(as_of, each.join.maturity, zone)) if clock else None
            for each in joins
        ]
        """For each join, the tick before which rows are mature."""

    def spans(self, intervals: Iterable[Interval]) -> Spans:
        ticks = [tick for each in intervals for tick in self.timeline.ticks(each)]
        cuts = {*ticks, *self.maturities, self.timeline.as_of}
        return Spans(tuple(sorted(cut for cut in cuts if cut is not None)))

    @cached_property
    def schema(self) -> pl.Schema:
        rows = pl.DataFrame(schema=self.source.schema)
        for joined in self.joins:
            rows = joined.apply(rows, joined.lookup.keys_of(rows), False, frozenset())
        return pl.Schema({**rows.schema, **({} if self.clock is None else {DAY: pl.Date()})})

    def rows(
        self, parts: Sequence[int], interval: Interval, most: int | None = None
    ) -> pl.LazyFrame:
        """For steps that need all rows at once. What must be cut or joined is decoded once."""
        if self.clock is None and not self.joins:
            scans = [self.source.parts[index].scan() for index in parts]
            return (scans[0] if len(scans) == 1 else pl.concat(scans)).slice(0, most)
        spans = self.spans([interval])
        wanted = frozenset(spans.between(*self.timeline.ticks(interval)))

        def batches() -> Iterator[pl.DataFrame]:
            count = 0
            for part in parts:
                reads = (Read(each, wanted) for each in self.timeline.segments(part))
                inside = (
                    r for r in reads if wanted.intersection(spans.touched(r.segment.calendar))
                )
                measured = []
                for read in self.merged(inside, spans, most or np.inf):
                    for batch in self.batches(read, spans, observed := Observed()):
                        yield batch
                        if most is not None and (count := count + batch.height) >= most:
                            return
                    measured += self.measured(read, observed)
                if measured:
                    self.timeline.learn(part, measured)

        rows = kept(batch.select(map(named, self.schema)) for batch in batches())
        return pl.LazyFrame(schema=self.schema) if rows is None else rows

    def merged(self, reads: Iterable[Read], spans: Spans, most: float = np.inf) -> Iterator[Read]:
        """Neighbours that are read alike as one, of `most` rows at most."""
        last = None
        for read in reads:
            if last is not None:
                one, other = last.segment, read.segment
                rows = (one.rows or 0) + (other.rows or 0)
                if (
                    (one.part, one.offset + (one.rows or 0)) == (other.part, other.offset)
                    and rows <= most
                    and last.columns == read.columns
                    and self._place(one, spans) == self._place(other, spans)
                ):
                    known = [*filter(None, (one.calendar, other.calendar))]
                    calendar = Calendar.total(known) if len(known) == 2 else None
                    segment = replace(one, rows=rows, calendar=calendar)
                    last = Read(segment, last.spans | read.spans, read.columns)
                    continue
                yield last
            last = read
        if last is not None:
            yield last

    def batches(
        self, read: Read, spans: Spans, observed: Observed, form: Form = _AS_THEY_ARE
    ) -> Iterator[pl.DataFrame]:
        """The rows, in their order unless they come distinct."""
        place, clock = self._place(read.segment, spans), self.clock
        wanted, joins = self._wanted(read.columns if read.spans else ())
        is_distinct = form.is_distinct and (clock is None or place is not None)
        if clock is not None and place is None:
            wanted.add(clock.column)
        schema = self.source.schema
        texts = [name for name in schema if name in form.codes & wanted and is_text(schema[name])]
        for rows in self._decoded(read.segment, wanted, texts, is_distinct):
            if clock is not None and place is None:
                rows = self._timed(rows, clock, spans, read.spans, observed)
            else:
                span, day = place or (0, None)
                rows = with_series(rows, _same(SPAN, span, rows.height, pl.UInt16))
                if clock is not None:
                    rows = with_series(rows, _same(DAY, day, rows.height, pl.Date))
            if rows.height and read.spans:
                coded = (
                    self.vocabulary(n).coded(rows[n], as_numbers=n in form.numbers) for n in texts
                )
                yield self._joined(with_series(rows, *coded), joins, spans, observed, form.codes)

    def vocabulary(self, column: str) -> Vocabulary:
        return self.remember(column, Vocabulary)

    def measured(self, read: Read, observed: Observed) -> list[Segment]:
        """The segment with its exact calendar, if its times were decoded."""
        if self.clock is None or not (observed.calendars or read.segment.calendar is None):
            return []
        return [replace(read.segment, calendar=Calendar.total(observed.calendars))]

    def _place(self, segment: Segment, spans: Spans) -> tuple[int, date] | None:
        """The span and the day of all its rows, where the footer shows that they share them."""
        calendar, touched = segment.calendar, spans.touched(segment.calendar)
        if calendar is None or not calendar.is_exact or calendar.undated or calendar.later:
            return None
        is_one = len(touched) == len(calendar.days) == 1
        return (touched[0], min(calendar.days)) if is_one else None

    def _wanted(self, columns: Collection[str] | None) -> tuple[set[str], list[int]]:
        """The source's columns and the joins that give these."""
        wanted, joins = set(self.schema if columns is None else columns), list[int]()
        for position, joined in reversed([*enumerate(self.joins)]):
            if not wanted.isdisjoint([*joined.columns, joined.lookup.matched]):
                wanted = wanted.difference(joined.columns).union(joined.join.key)
                joins.insert(0, position)
        return wanted, joins

    def _decoded(
        self, segment: Segment, wanted: set[str], texts: list[str], is_distinct: bool
    ) -> Iterable[pl.DataFrame]:
        part, schema = self.source.parts[segment.part], self.source.schema
        # Some column must give the number of rows.
        names = [name for name in schema if name in wanted] or schema.names()[:1]
        numbering = {name: self.vocabulary(name).numbers for name in texts}
        if segment.rows and (
            stored := part.as_stored(names, numbering, segment.offset, segment.rows, is_distinct)
        ):
            return stored
        rows = part.scan(names, untidied=texts)
        if segment.rows is not None:
            rows = rows.slice(segment.offset, segment.rows)
        if part.format in ("parquet", "delta", "iceberg"):
            # Polars then keeps the file's dictionary codes, and never makes text of them.
            rows = rows.with_columns(
                named(name).cast(pl.String).cast(self.vocabulary(name).dtype) for name in texts
            )
        if segment.rows is not None and segment.rows <= 2 * BATCH_ROWS:
            return [rows.collect(engine="streaming")]
        return rows.collect_batches(chunk_size=BATCH_ROWS)

    def _timed(
        self, rows: pl.DataFrame, clock: Clock, spans: Spans, wanted: frozenset[int], seen: Observed
    ) -> pl.DataFrame:
        """The rows of the wanted spans, with SPAN and DAY. All go into the calendar."""
        as_of, ticks = self.timeline.as_of, clock.ticks(rows[clock.column])
        assert as_of is not None
        first, last, undated = _whole(ticks.min()), _whole(ticks.max()), ticks.null_count()
        if first is None or last is None or first >= as_of:
            seen.calendars.append(Calendar(first, last, undated, later=rows.height - undated))
            return rows.clear()
        dated, newest = rows.height - undated, last
        if undated or last >= as_of:
            is_past = ticks < as_of
            rows, ticks = rows.filter(is_past), ticks.filter(is_past)
            newest = _whole(ticks.max()) or 0
        day = clock.day(first)
        days, counts = _same(DAY, day, rows.height, pl.Date), {day: rows.height}
        if day != clock.day(newest):
            days = clock.days(ticks, first, newest).alias(DAY)
            counts = dict(days.value_counts().rows())
        seen.calendars.append(Calendar(first, last, undated, counts, newest, dated - rows.height))

        touched = range(spans.of(first), spans.of(newest) + 1)
        span = np.full(rows.height, touched[0], np.uint16)
        for cut in spans.cuts[touched[0] : touched[-1]]:
            span += (ticks >= cut).to_numpy()
        return within(with_series(rows, days, pl.Series(SPAN, span)), touched, wanted)

    def _joined(
        self,
        rows: pl.DataFrame,
        joins: Sequence[int],
        spans: Spans,
        observed: Observed,
        as_codes: frozenset[str],
    ) -> pl.DataFrame:
        for position in joins:
            joined, mature = self.joins[position], spans.between(None, self.maturities[position])
            keys, present = joined.lookup.keys_of(rows), spans_in(rows)
            is_mature: pl.Series | bool = present[0] in mature
            if is_mature and present[-1] not in mature:
                is_mature = rows[SPAN] < mature.stop
            if is_mature is not False:
                first = keys.to_series()
                observed.keys.setdefault(position, []).extend((first.min(), first.max()))
            rows = joined.apply(rows, keys, is_mature, as_codes)
        return rows


def spans_in(rows: pl.DataFrame) -> list[int]:
    """Those that a batch has rows of, in order."""
    spans = rows[SPAN]
    return [spans[0]] if spans.min() == spans.max() else spans.unique().sort().to_list()


def within(rows: pl.DataFrame, present: Sequence[int], wanted: Collection[int]) -> pl.DataFrame:
    kept_spans = [span for span in present if span in wanted]
    if len(kept_spans) == len(present):
        return rows
    return rows.filter(rows[SPAN].is_in(kept_spans)) if kept_spans else rows.clear()


def _same(name: str, value: Any, rows: int, dtype: type[pl.DataType]) -> pl.Series:
    return pl.Series(name, [value], dtype).new_from_index(0, rows)


def _whole(number: object) -> int | None:
    assert number is None or isinstance(number, int)
    return number
