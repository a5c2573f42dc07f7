"""A source as an audit sees it: cut to a period, and joined to the other tables."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from functools import cached_property

import polars as pl

from fairpipe.audit.planning.plan import Plan
from fairpipe.audit.reading.cache import PART, Tables, digest, gather
from fairpipe.audit.reading.joins import Joined
from fairpipe.data.joining import KeyRange
from fairpipe.data.periods import DAY, Clock, earlier
from fairpipe.data.sources import Source
from fairpipe.errors import InputError
from fairpipe.statel.scope import Period
from fairpipe.wording import counted


@dataclass(frozen=True)
class Piece:
    """The rows of one part that lie in a period. A limit that cuts off none of them is None."""

    index: int
    start: date | None = None
    end: date | None = None
    mature: tuple[date | bool, ...] = ()
    """For each join: whether the rows are mature, or else before what time they are."""


@dataclass(eq=False)
class Feed:
    plan: Plan
    source: Source
    joins: Sequence[Joined]
    _pieces: dict[Period, list[Piece]] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def clock(self) -> Clock | None:
        config = self.plan.config
        if config.time is None:
            return None
        return Clock(config.time, self.source.schema[config.time], config.zone)

    @cached_property
    def is_cached(self) -> bool:
        plan, parts = self.plan, self.source.parts
        wants = plan.incremental and plan.config.cache_megabytes > 0 and not plan.is_candidate
        # The cache lies beside the published runs, and would show the groups that they withhold.
        wants = wants and plan.config.withhold_under is None
        return wants and len(parts) > 1 and all(self._fingerprints)

    @cached_property
    def calendar(self) -> pl.DataFrame:
        """The days of each part; see `Clock.calendar`."""
        clock = self.clock
        assert clock is not None
        calendar = self._surveyed((clock.column, clock.zone.key), clock.calendar)
        undated = calendar.filter(pl.col("day").is_null())
        if undated.height and self.plan.config.missing == "error":
            first = self.source.parts[undated[PART][0]].name
            raise InputError(
                f"{self.source.description} cannot be audited: column {clock.column!r} is missing "
                f"in {counted(undated['rows'].sum(), 'row')} (first in {first}), which no window "  # type: ignore[arg-type]
                "can hold; set `missing: skip`, or fill them"
            )
        return calendar

    @property
    def undated(self) -> int:
        """The rows whose time is missing."""
        if self.clock is None:
            return 0
        return int(self.calendar.filter(pl.col("day").is_null())["rows"].sum())

    def pieces(self, period: Period) -> list[Piece]:
        if period not in self._pieces:
            self._pieces[period] = self._cut(period)
        return self._pieces[period]

    def _cut(self, period: Period) -> list[Piece]:
        clock, config, as_of = self.clock, self.plan.config, self.plan.as_of
        if clock is None:
            mature = (True,) * len(self.joins)
            return [Piece(index, mature=mature) for index in range(len(self.source.parts))]
        span = config.span(period, as_of)
        start, end = span.start and clock.stored(span.start), clock.stored(span.end)
        ripe = [clock.stored(earlier(as_of, each.join.maturity, clock.zone)) for each in self.joins]
        pieces = []
        for index, first, last, has_undated in self._extents:
            if first >= end or (start is not None and last < start):
                continue
            since = first if start is None else max(first, start)
            until = None if last < end and not has_undated else end
            ripeness = [True if end <= cut else _maturity(since, last, cut) for cut in ripe]
            pieces.append(Piece(index, start if first < since else None, until, tuple(ripeness)))
        return pieces

    def rows(self, pieces: Sequence[Piece]) -> pl.LazyFrame:
        clock, parts = self.clock, self.source.parts
        scans = []
        for piece in pieces:
            scan = parts[piece.index].scan()
            if clock is not None and piece.start is not None:
                scan = scan.filter(~clock.is_before(piece.start))
            if clock is not None and piece.end is not None:
                scan = scan.filter(clock.is_before(piece.end))
            scans.append(scan)
        scans = scans or [pl.LazyFrame(schema=self.source.schema)]
        rows = scans[0] if len(scans) == 1 else pl.concat(scans)
        for position, joined in enumerate(self.joins):
            within = self._key_range(position, pieces[0]) if len(pieces) == 1 else None
            rows = joined.apply(rows, self._is_mature(position, pieces), within)
        if clock is None:
            return rows
        days = self.calendar.filter(pl.col(PART).is_in([piece.index for piece in pieces]))
        return rows.with_columns(clock.day(days).alias(DAY))

    def newest(self, *, recent: datetime) -> date:
        """The last time before the as-of time; or to save a read, any time that is `recent`."""
        clock = self.clock
        assert clock is not None
        end = clock.stored(self.plan.as_of)
        days = self.calendar.filter(pl.col("first") < end)
        is_cut = pl.col("last") >= end
        newest: date = days.select(pl.when(is_cut).then("first").otherwise("last").max()).item()
        if clock.moment(newest) < recent:
            for index in days.filter(is_cut)[PART]:
                rows = self.source.parts[index].scan().filter(clock.is_before(end))
                newest = max(newest, clock.calendar(rows).select("last").max().collect().item())
        return newest

    def identity(self, piece: Piece) -> str:
        """Changes whenever the piece's rows may have, the joined columns included."""
        joined = [
            each.identity(self._key_range(position, piece))
            for position, each in enumerate(self.joins)
            if piece.mature[position] is not False
        ]
        return digest(self._identities[piece.index], piece.start, piece.end, piece.mature, joined)

    def why_empty(self) -> str | None:
        """For an audit without rows: how its window lies to the source's times."""
        config, first = self.plan.config, self.clock and self.calendar["first"].min()
        if self.clock is None or first is None:
            return None
        span = config.span(config.period(), self.plan.as_of)
        start = "" if span.start is None else f"from {self.clock.stored(span.start)} and "
        return (
            f"{self.source.description} has no rows {start}before {self.clock.stored(span.end)}"
            f"{' that `prepare` keeps' if config.prepare else ''}, and an empty audit proves "
            f"nothing; column {config.time!r} runs from {first!s} to "
            f"{self.calendar['last'].max()!s}, so bring the source up to date, or give --as-of"
        )

    def _is_mature(self, position: int, pieces: Sequence[Piece]) -> pl.Expr | bool:
        states = {piece.mature[position] for piece in pieces}
        if self.clock is None or states in ({True}, {False}, set()):
            return states == {True}
        cut = earlier(self.plan.as_of, self.joins[position].join.maturity, self.clock.zone)
        return self.clock.is_before(self.clock.stored(cut))

    def _key_range(self, position: int, piece: Piece) -> KeyRange | None:
        ranges = self._key_ranges.get(position)
        return None if ranges is None else ranges[piece.index]

    @cached_property
    def _key_ranges(self) -> dict[int, list[KeyRange]]:
        """With them, a label that arrives costs only the files whose keys surround its own."""
        ranges: dict[int, list[KeyRange]] = {}
        brought: set[str] = set()
        for position, joined in enumerate(self.joins if self.is_cached else ()):
            if joined.join.key[0] not in brought:
                key = joined.lookup.row_keys[0]
                ends = key.min().alias("least"), key.max().alias("greatest")
                question = dict(joined.lookup.keys), str(joined.lookup.table.schema)
                found = self._surveyed(question, lambda rows, ends=ends: rows.select(ends))  # type: ignore[misc]
                ranges[position] = [(least, greatest) for least, greatest, _ in found.rows()]
            brought.update(joined.columns)
        return ranges

    @cached_property
    def _extents(self) -> list[tuple[int, date, date, bool]]:
        extents = self.calendar.group_by(PART, maintain_order=True).agg(
            pl.col("first").min(), pl.col("last").max(), pl.col("day").has_nulls()
        )
        return extents.drop_nulls().rows()

    @cached_property
    def _fingerprints(self) -> list[str | None]:
        return [part.fingerprint for part in self.source.parts]

    @cached_property
    def _identities(self) -> list[str]:
        # The name matters too: folders such as region=North are columns.
        pairs = zip(self.source.parts, self._fingerprints, strict=True)
        return [digest(part.name, fingerprint) for part, fingerprint in pairs]

    def _surveyed(
        self, question: object, query: Callable[[pl.LazyFrame], pl.LazyFrame]
    ) -> pl.DataFrame:
        def work_out(indices: Sequence[int]) -> Iterator[Tables]:
            parts = [self.source.parts[index] for index in indices]
            found = pl.collect_all(query(part.scan()) for part in parts)
            for part, table in zip(parts, found, strict=True):
                part.confirm_unchanged()
                yield {"survey": table}

        asked = (self.source.description, question) if self.is_cached else None
        return gather(self.plan, asked, self._identities, work_out)["survey"]


def _maturity(first: date, last: date, cut: date) -> date | bool:
    """Whether rows of these times lie before the cut; the cut itself if it divides them."""
    return cut if first < cut <= last else last < cut
