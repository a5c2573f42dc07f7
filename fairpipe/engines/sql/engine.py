"""Counting in the database where the audit allows, and else fetching what it needs."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from sqlglot import exp

from fairpipe.base.errors import shareable_error
from fairpipe.base.notices import notice
from fairpipe.cubes.specs import CalendarSpec
from fairpipe.data.dataset import Dataset
from fairpipe.data.inputs import Inputs
from fairpipe.data.reader import Reader
from fairpipe.data.sources.databases.base import OutOfRangeError
from fairpipe.data.world import World
from fairpipe.engines.base import Answer, Request
from fairpipe.engines.polars.engine import PolarsEngine
from fairpipe.engines.sql.calendars import SqlCalendar
from fairpipe.engines.sql.columns import table_of
from fairpipe.engines.sql.counting import SqlCount
from fairpipe.engines.sql.rows import SqlRows
from fairpipe.engines.sql.terms import UncountableError
from fairpipe.engines.sql.times import Times
from fairpipe.engines.sql.tracing import refuse_whole_steps


@dataclass
class SqlEngine:
    """For an audit whose source is in a database. Polars reads any files beside it."""

    polars: PolarsEngine
    before_fetching: Callable[[], None]
    _fetches: bool = False

    def answer(
        self, inputs: Inputs, requests: Sequence[Request], calendar: CalendarSpec
    ) -> list[Answer]:
        answers, reader = dict[int, Answer](), inputs.readers[None]
        if not self._fetches and inputs.job.settings.engine != "polars":
            try:
                for count in _counts(inputs, requests, calendar):
                    for join in count.rows.joins:
                        count.rows.reader.remember(("checked", join.joined), join.refuse_faults)
                    answers |= count.answers()
            except (UncountableError, OutOfRangeError) as cause:
                is_ours = isinstance(cause, UncountableError)
                give_up(inputs, str(cause) if is_ours else "a sum is beyond the database's range")
                answers, self._fetches = {}, True
        is_fetched = self._fetches or inputs.job.settings.engine == "polars"
        if is_fetched:
            self.before_fetching()
        reader.remember("calendar", lambda: _learn_calendar(reader, calendar, is_afresh=is_fetched))
        rest = [number for number in range(len(requests)) if number not in answers]
        wanted = calendar if is_fetched else None
        found = self.polars.answer(inputs, [requests[number] for number in rest], wanted)
        answers |= zip(rest, found, strict=True)
        return [answers[number] for number in range(len(requests))]


def give_up(inputs: Inputs, cause: str, most: int | None = None) -> None:
    """Refuse, or say that the rows are fetched, or so many at `most`."""
    table = table_of(inputs.source)
    if inputs.job.settings.engine == "sql":
        raise shareable_error(
            f"`engine: sql` cannot count {table.name}: {cause}; with `engine: auto` the rows "
            "are fetched"
        )
    code = "rows_fetched" if most is None else "rows_sampled"
    opened = inputs.source.parts[0].table
    opened.notices = (*dict.fromkeys([*opened.notices, notice(code, cause=cause, most=most)]),)


def fetch_only(reader: Reader, intervals: Sequence[tuple[int | None, int | None]]) -> None:
    """From now on, a fetch leaves out the rows that lie in none of these stretches of ticks."""
    with suppress(UncountableError):
        if (times := Times.of(reader)) is not None:
            stretches = dict.fromkeys(intervals)
            times.table.where = exp.or_(*(times.within(a, z or 0) for a, z in stretches))


def sample(dataset: Dataset, most: int, share: float) -> World | None:
    """What becomes of some rows, which are fetched. None if it takes all of them."""
    reader, inputs = dataset.reader, dataset.inputs
    with suppress(UncountableError):
        refuse_whole_steps(dataset.steps)
        rows = reader.remember("in SQL", lambda: SqlRows(reader))
        give_up(inputs, "`features` and `repair` choose their bins from a sample", most)
        return dataset.made_from(rows.some(reader.timeline.ticks(dataset.interval), most, share))
    return None


def described(
    inputs: Inputs,
    worlds: Sequence[Dataset],
    requests: Callable[[], Sequence[Request]],
    calendar: CalendarSpec,
) -> Iterator[str]:
    """For `--plan`. Requests are asked for only if making them takes no row."""
    try:
        for world in worlds:
            refuse_whole_steps(world.steps)
        counts = [*_counts(inputs, requests(), calendar)]
        queries = [(count, [*count.statements, *count.rank_statements]) for count in counts]
    except UncountableError as cause:
        give_up(inputs, str(cause))
        yield f"SQL: none; the rows are fetched, as {cause}"
        return
    yield "SQL:"
    for count, statements in queries:
        for query in statements:
            text = query.sql(count.rows.table.database.dialect, pretty=True)
            yield from (f"  {line}" for line in f"{text};".splitlines())
        if count.rankings:
            yield "  -- PILE(...) will be a CASE that numbers the groups and classes found above"
            if count.rows.table.database.counts_faster_than_it_sums:
                yield "  -- If a query of the first scores finds few ties, rows are ranked singly"


def _counts(
    inputs: Inputs, requests: Sequence[Request], calendar: CalendarSpec
) -> Iterator[SqlCount]:
    for relation, reader in inputs.readers.items():
        own = {n: each for n, each in enumerate(requests) if each.dataset.reader is reader}
        if own and reader.source.remote is not None:
            rows = reader.remember("in SQL", lambda: SqlRows(reader))  # noqa: B023
            wanted = calendar if relation is None else CalendarSpec()
            yield SqlCount(rows, own, wanted)


def _learn_calendar(reader: Reader, wanted: CalendarSpec, *, is_afresh: bool) -> None:
    """Guards need more days than those whose rows are fetched."""
    with suppress(UncountableError):
        if (times := Times.of(reader)) is not None and (is_afresh or not reader.timeline.known):
            reader.timeline.known[0] = SqlCalendar(times, wanted).counted()
