"""One read of a source, divided into chunks that threads or a cluster's workers count."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby
from pathlib import PurePath

import polars as pl

from fairpipe.base.errors import InputError, without_query_plan
from fairpipe.base.notices import Notice, Quoted, notice
from fairpipe.cubes.specs import CalendarSpec
from fairpipe.data.batches import rebatched
from fairpipe.data.calendar import Calendar
from fairpipe.data.reader import BATCH_ROWS, Form, Observed, Read, Reader
from fairpipe.data.sources.columns import is_text
from fairpipe.data.timeline import Segment, Spans
from fairpipe.data.world import TIMES
from fairpipe.engines.polars.counting import Counting
from fairpipe.engines.polars.query import cube_of
from fairpipe.engines.polars.worlds import Asked, Windows

READ_FAULTS = InputError, OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException
_CHUNKS_A_THREAD = 4
_MOST_SMALL_FILES = 16


@dataclass
class PartFacts:
    """What reading one part has shown besides its counts."""

    observed: Observed = field(default_factory=Observed)
    measured: list[Segment] = field(default_factory=list)
    notices: tuple[Notice, ...] = ()
    """On how its file is laid out."""
    damage: Notice | None = None

    def absorb(self, other: "PartFacts") -> None:
        for join, keys in other.observed.keys.items():
            self.observed.keys.setdefault(join, []).extend(keys)
        self.measured += other.measured
        self.notices, self.damage = other.notices, self.damage or other.damage


@dataclass
class Counted:
    countings: list[Counting]
    """One for each of the read's worlds."""
    parts: dict[int, PartFacts] = field(default_factory=dict)
    rows: int = 0


@dataclass(eq=False)
class SourceRead:
    reader: Reader
    spans: Spans
    worlds: Sequence[Windows]
    judged: frozenset[int]
    """The spans that verdicts rest on. Others are read only to warn."""
    is_by_part: bool
    """Each part's counts are kept apart."""

    def chunks(
        self, asked: Mapping[int, Sequence[Asked]], calendar: CalendarSpec, threads: int | None
    ) -> list["Chunk"]:
        """`asked` has, for each part, what each world wants of it. Workers take whole parts."""
        since = calendar.since
        if calendar.last_days:
            since = min(since, self.reader.timeline.first_of_last_days(calendar.last_days))
        calendar = replace(calendar, since=since)
        reads = [read for part, own in asked.items() for read in self._reads(part, own, calendar)]
        rows = sum(read.segment.rows or 0 for read in reads)
        most = max(BATCH_ROWS, rows // (_CHUNKS_A_THREAD * threads)) if threads else rows
        small = min(len(reads) // (_CHUNKS_A_THREAD * (threads or 1)), _MOST_SMALL_FILES) or 1

        chunks: list[Chunk] = []
        size = 0.0
        for read in self.reader.merged(reads, self.spans, most):
            part, own = read.segment.part, most / small if (n := read.segment.rows) is None else n
            is_apart = bool(chunks) and self.is_by_part and chunks[-1].reads[0].segment.part != part
            if not chunks or is_apart or chunks[-1].asked != asked[part] or size + own > most > 0:
                chunks.append(Chunk(self, [], asked[part]))
                size = 0
            chunks[-1].reads.append(read)
            size += own
        return chunks

    def _reads(self, part: int, asked: Sequence[Asked], wanted: CalendarSpec) -> Iterator[Read]:
        timeline = self.reader.timeline
        is_known = (known := timeline.calendar_of(part)) is not None and known.is_exact
        for touched, segments in groupby(timeline.segments(part), self._touched):
            spans, columns = set[int](), set[str]()
            for world, requests in zip(self.worlds, asked, strict=True):
                inside = {n: requests[n] for n in requests if {*touched} & {*world.spans[n]}}
                spans.update(*(world.spans[number] for number in inside))
                columns.update(world.columns(inside) if inside else ())
            for segment in segments:
                if spans or not (is_known or self._tells_enough(segment.calendar, wanted)):
                    yield Read(segment, frozenset(spans), frozenset(columns))

    def _touched(self, segment: Segment) -> range:
        return self.spans.touched(segment.calendar)

    def _tells_enough(self, calendar: Calendar | None, wanted: CalendarSpec) -> bool:
        clock, as_of = self.reader.clock, self.reader.timeline.as_of
        if clock is None or as_of is None:
            return True
        if calendar is None or calendar.first is None or calendar.last is None or calendar.is_exact:
            return calendar is not None
        if calendar.first >= as_of:
            return not wanted.counts_later
        return calendar.last < as_of and clock.day(calendar.last) < wanted.since

    @cached_property
    def form(self) -> Form:
        codes, schema = self._codes(), self.reader.source.schema
        texts = frozenset(name for name in codes if name in schema and is_text(schema[name]))
        texts = texts.difference(*(joined.columns for joined in self.reader.joins))
        numbers = texts.intersection(*(world.only_groups_by(texts) for world in self.worlds))
        return Form(codes, numbers, all(world.only_counts for world in self.worlds))

    def _codes(self) -> frozenset[str]:
        """The columns that name groups or are compared with names, and whose text no step reads."""
        keys, read = set[str | None](), set[str]()
        for world in self.worlds:
            roles = world.dataset.outline.roles
            specs = [spec for specs in world.specs.values() for spec in specs]
            keys.update([roles.label, roles.prediction], *(cube_of(s).group_columns for s in specs))
            job = world.dataset.inputs.job
            keys.update(job.wanted.codes, job.settings.features)
            # A cut for each group takes codes as well as text.
            read.update(
                *(each.reads for each in world.dataset.steps if each.keyword != "threshold")
            )
        read.update(*(joined.join.key for joined in self.reader.joins))
        return frozenset(name for name in keys - read if name is not None)


class Chunk:
    """No dataclass, so that neither Prefect nor Dask searches through its fields."""

    def __init__(self, whole: SourceRead, reads: list[Read], asked: Sequence[Asked]) -> None:
        self.whole, self.reads, self.asked = whole, reads, asked

    @property
    def name(self) -> str:
        return PurePath(self.whole.reader.source.parts[self.reads[0].segment.part].name).name

    def count(self) -> Counted:
        whole = self.whole
        counted = Counted([Counting() for _ in whole.worlds])
        for rows in rebatched(self._frames(counted.parts), BATCH_ROWS // 2):
            counted.rows += int(rows[TIMES].sum()) if TIMES in rows else rows.height
            for world, asked, counting in zip(
                whole.worlds, self.asked, counted.countings, strict=True
            ):
                world.count(rows, asked, counting, whole.form.numbers)
        for index, facts in counted.parts.items():
            whole.reader.source.parts[index].confirm_unchanged()
            facts.notices = whole.reader.source.parts[index].table.notices
        for counting in counted.countings if whole.is_by_part else ():
            counting.settle(self.reads[0].segment.part)
        return counted

    def _frames(self, parts: dict[int, PartFacts]) -> Iterator[pl.DataFrame]:
        whole, reader = self.whole, self.whole.reader
        for read in self.reads:
            facts = parts.setdefault(read.segment.part, PartFacts())
            observed = Observed(keys=facts.observed.keys)
            try:
                yield from reader.batches(read, whole.spans, observed, whole.form)
                facts.measured += reader.measured(read, observed)
            except READ_FAULTS as error:
                self._pass_over(read, error, facts)

    def _pass_over(self, read: Read, error: BaseException, facts: PartFacts) -> None:
        """Raise, unless the rows are known to lie outside every window."""
        whole, segment = self.whole, read.segment
        part = whole.reader.source.parts[segment.part]
        part.confirm_unchanged()
        if segment.calendar is None and whole.reader.clock is not None:
            survey, observed = Read(segment, frozenset()), Observed()
            try:
                [*whole.reader.batches(survey, whole.spans, observed)]
            except READ_FAULTS:
                raise error from None
            facts.measured += [segment := whole.reader.measured(survey, observed)[0]]
        touched = whole.spans.touched(segment.calendar)
        # Types come from a sample, so a text file may only need to be read with others.
        is_about_types = isinstance(error, pl.exceptions.PolarsError) and part.format != "parquet"
        if (read.spans if is_about_types else whole.judged).intersection(touched):
            raise error
        if not is_about_types:
            cause = without_query_plan(error).strip()
            facts.damage = notice("damaged_outside", file=part.name, cause=Quoted(str(cause)))
