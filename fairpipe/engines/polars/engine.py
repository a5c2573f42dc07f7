"""All requests on a source from one read of it, as far as their steps treat each row alone."""

import logging
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import polars as pl

from fairpipe.base.errors import naming
from fairpipe.base.notices import notice
from fairpipe.cubes.specs import AggregateSpec, CalendarSpec, ColumnsSpec
from fairpipe.data.batches import BYTES_IN_MEMORY, spilled
from fairpipe.data.inputs import Inputs
from fairpipe.data.reader import BATCH_ROWS, Reader
from fairpipe.engines.base import Answer, Request
from fairpipe.engines.polars.caching import CachedCounts, CachedSource
from fairpipe.engines.polars.chunks import Chunk, Counted, PartFacts, SourceRead
from fairpipe.engines.polars.counting import Counting, limit_cells, without_partial
from fairpipe.engines.polars.worlds import Asked, Windows
from fairpipe.statel.scope import start_of
from fairpipe.store.cache import Cache

SECONDS_BETWEEN_REPORTS = 2.0
MOST_THREADS = 8

Workers = Callable[[Sequence[Chunk]], Iterable[Counted]]
"""Gives `count()` of each chunk, in their order, wherever it has that done."""

progress = logging.getLogger("fairpipe.progress")


@dataclass(frozen=True)
class PolarsEngine:
    cache: Cache | None = None
    workers: Workers | None = None

    def recall(self, inputs: Inputs) -> None:
        """Learn from the cache which files lie outside the windows, before anything reads them."""
        for reader in inputs.readers.values():
            CachedSource.of(self.cache, reader)

    def answer(
        self, inputs: Inputs, requests: Sequence[Request], calendar: CalendarSpec | None
    ) -> list[Answer]:
        """Without a `calendar`, the source is read only if a request is about it."""
        self.recall(inputs)
        answers, held = dict[int, Answer](), 0
        by_source: dict[tuple[str | None, str | None], dict[int, Request]] = {}
        if calendar is not None:
            by_source[None, None] = {}
        for number, request in enumerate(requests):
            start = start_of(request.dataset.scope)
            if request.dataset.is_row_wise:
                by_source.setdefault((start.relation, start.file), {})[number] = request
                continue
            answers[number] = self._of_whole(request)
            held = _spill(answers[number], held)
        for (relation, _), own in by_source.items():
            wanted = calendar if calendar and relation is None else CalendarSpec()
            answers |= self._in_one_read(inputs.readers[relation], own, wanted)
        return [answers[number] for number in range(len(requests))]

    def _of_whole(self, request: Request) -> Answer:
        dataset, counting, report = request.dataset, Counting(), _reporter(request.dataset.label)
        windows = Windows(dataset, {0: request.specs}, {0: range(1)})
        for rows in windows.query(dataset.world, windows.specs).collect_batches(
            chunk_size=BATCH_ROWS
        ):
            windows.add(rows, dataset.world, windows.specs, counting, {})
            report(rows.height)
        counting.settle()
        answer = answer_of(request, 0, windows, counting, None, {})
        has_workers = self.workers is not None and len(dataset.reader.source.parts) > 1
        if has_workers or CachedSource.of(self.cache, dataset.reader):
            step = next(step.keyword for step in dataset.steps if not step.row_wise)
            answer.notices.append(notice("read_in_full", step=step))
        return answer

    def _in_one_read(
        self, reader: Reader, requests: Mapping[int, Request], calendar: CalendarSpec
    ) -> dict[int, Answer]:
        source = CachedSource.of(self.cache, reader)
        workers = self.workers if len(reader.source.parts) > 1 else None
        read = planned_read(reader, requests, is_by_part=bool(source or workers))
        cached = {
            number: CachedCounts(source, request.dataset, _public(request))
            for number, request in requests.items()
            if source is not None
        }

        def asked(world: Windows, part: int) -> Asked:
            lacking = {
                number: [s for s in specs if s.is_private]
                if number in cached and part in cached[number].valid
                else specs
                for number, specs in world.specs.items()
            }
            return {number: specs for number, specs in lacking.items() if specs}

        for joined in reader.joins:
            joined.load()
        parts = next(
            (each.dataset.parts for each in requests.values()), range(len(reader.source.parts))
        )
        # More than the cores, since each thread often waits for Polars' own.
        threads = None if workers else min(pl.thread_pool_size() + 1, MOST_THREADS)
        wanted = {part: [asked(world, part) for world in read.worlds] for part in parts}
        chunks = read.chunks(wanted, calendar, threads)
        if read.is_by_part and chunks:
            files = {each.segment.part for chunk in chunks for each in chunk.reads}
            progress.info("reading %s of %s files", len(files), len(parts))
        total = _added_up(read, workers(chunks) if workers else _in_threads(chunks, threads or 1))

        for index, facts in total.parts.items():
            reader.source.parts[index].table.notices = facts.notices
            if facts.measured:
                reader.timeline.learn(index, facts.measured)
        answers = {
            number: answer_of(
                requests[number], number, world, counting, cached.get(number), total.parts
            )
            for world, counting in zip(read.worlds, total.countings, strict=True)
            for number in world.specs
        }
        if source is not None:
            sound = [index for index, facts in total.parts.items() if not facts.damage]
            source.keep(sorted({*sound, *reader.timeline.known.keys() - source.recalled}))
        for answer in answers.values():
            answer.notices += filter(None, (facts.damage for facts in total.parts.values()))
        return answers


def planned_read(
    reader: Reader, requests: Mapping[int, Request], *, is_by_part: bool
) -> SourceRead:
    spans = reader.spans(request.dataset.interval for request in requests.values())
    worlds: dict[object, Windows] = {}
    judged: set[int] = set()
    for number, request in requests.items():
        dataset = request.dataset
        world = worlds.setdefault(dataset.derivations, Windows(dataset, {}, {}))
        world.specs[number] = request.specs
        world.spans[number] = spans.between(*reader.timeline.ticks(dataset.interval))
        judged.update(() if dataset.period.is_context else world.spans[number])
    for world in worlds.values():
        world.schema  # noqa: B018
    return SourceRead(reader, spans, [*worlds.values()], frozenset(judged), is_by_part)


def _in_threads(chunks: Sequence[Chunk], threads: int) -> Iterator[Counted]:
    """In order, so that floats add the same way each time, and few at once, to bound memory."""
    if len(chunks) < 2:
        yield from map(Chunk.count, chunks)
        return
    pool, running = ThreadPoolExecutor(threads), deque[Future[Counted]]()
    try:
        for chunk in chunks:
            running.append(pool.submit(chunk.count))
            if len(running) > 2 * threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def _added_up(read: SourceRead, results: Iterable[Counted]) -> Counted:
    total, report = Counted([Counting() for _ in read.worlds]), _reporter("source")
    for counted in results:
        report(counted.rows)
        for world, whole, more in zip(read.worlds, total.countings, counted.countings, strict=True):
            whole.absorb(more)
            with naming(world.dataset.place):
                whole.limit(world.max_cells)
        for index, facts in counted.parts.items():
            total.parts.setdefault(index, PartFacts()).absorb(facts)
    for counting in total.countings:
        counting.settle()
    return total


def answer_of(
    request: Request,
    number: int,
    windows: Windows,
    counting: Counting,
    cached: CachedCounts | None,
    parts: Mapping[int, PartFacts],
) -> Answer:
    spans, schema, public = windows.spans[number], windows.schema, _public(request)
    if cached is None:
        cubes = counting.cubes(public, spans, schema)
    else:
        fresh = counting.cubes(public, spans, schema, parts.keys() - cached.valid)
        cubes = cached.completed(fresh, parts)
    answer = Answer(without_partial(cubes, public))
    with naming(request.dataset.place):
        for spec in public:
            limit = request.dataset.inputs.job.settings.limits.max_cells
            limit_cells(spec, 0 if spec.is_optional else answer.cubes[spec.id].height, limit)
    private = [s for s in request.specs if isinstance(s, AggregateSpec) and s.is_private]
    answer.cubes |= counting.cubes(private, spans, schema) if private else {}
    for asked in request.specs:
        if isinstance(asked, ColumnsSpec):
            answer.cubes[asked.id], answer.rows[asked.id] = counting.kept(number, asked, schema)
    return answer


def _public(request: Request) -> list[AggregateSpec]:
    return [s for s in request.specs if isinstance(s, AggregateSpec) and not s.is_private]


def _spill(answer: Answer, held: int) -> int:
    """A relation may have a thousand worlds, whose columns do not all fit in memory."""
    for name, batches in answer.rows.items():
        rows = pl.concat(batches).collect()
        held += int(rows.estimated_size())
        if held > BYTES_IN_MEMORY:
            answer.rows[name] = [spilled([rows])]
    return held


def _reporter(label: str) -> Callable[[int], None]:
    rows, last = 0, time.monotonic()

    def report(more: int) -> None:
        nonlocal rows, last
        rows += more
        if time.monotonic() - last >= SECONDS_BETWEEN_REPORTS:
            last = time.monotonic()
            progress.info("%s: %s rows read", label, f"{rows:,}")

    return report
