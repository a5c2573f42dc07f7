"""Each file's counts and calendar, kept for the next run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import polars as pl
from pydantic import TypeAdapter

from fairpipe.base.notices import Notice
from fairpipe.cubes.cube import add_up
from fairpipe.cubes.specs import AggregateSpec
from fairpipe.data.calendar import Calendar
from fairpipe.data.dataset import Dataset
from fairpipe.data.reader import Reader
from fairpipe.engines.polars.chunks import PartFacts
from fairpipe.store.cache import PART, Cache, digest

_FACTS = "facts"


@dataclass(frozen=True)
class _Facts:
    calendar: Calendar | None
    notices: tuple[Notice, ...]


class CachedSource:
    def __init__(self, cache: Cache, reader: Reader, fingerprints: Sequence[str | None]) -> None:
        self.cache, self.reader = cache, reader
        # The name matters too: folders such as region=North are columns.
        pairs = zip(reader.source.parts, fingerprints, strict=True)
        self.identities = [digest(part.name, fingerprint) for part, fingerprint in pairs]
        clock = reader.clock
        self._question = reader.source.description, clock and (clock.column, clock.zone.key)
        self._shelf, self._json = cache.read(self._question), TypeAdapter(_Facts)
        self.recalled: set[int] = set()
        for text, index in (
            self._shelf.only(self.identities).tables.get(_FACTS, pl.DataFrame()).rows()
        ):
            self._recall(index, self._json.validate_json(text))

    @staticmethod
    def of(cache: Cache | None, reader: Reader) -> "CachedSource | None":
        def work_out() -> CachedSource | None:
            fingerprints = [part.fingerprint for part in reader.source.parts]
            if cache is None or len(fingerprints) < 2 or not all(fingerprints):
                return None
            return CachedSource(cache, reader, fingerprints)

        return reader.remember(("cache", cache), work_out)

    def keep(self, parts: Sequence[int]) -> None:
        """What is now known of these parts."""
        known, source = self.reader.timeline.known, self.reader.source
        fresh = [index for index in parts if index not in self.recalled or index in known]
        facts = (_Facts(known.get(i), source.parts[i].table.notices) for i in fresh)
        texts = [self._json.dump_json(each).decode() for each in facts]
        if fresh:
            table = pl.DataFrame({_FACTS: texts, PART: range(len(fresh))})
            self._shelf = self._shelf.plus([self.identities[i] for i in fresh], {_FACTS: table})
            self.cache.write(self._question, self._shelf, self.identities)
            self.recalled.update(fresh)

    def _recall(self, index: int, facts: _Facts) -> None:
        timeline, table = self.reader.timeline, self.reader.source.parts[index].table
        table.notices = tuple(dict.fromkeys((*table.notices, *facts.notices)))
        calendar, clock, as_of = facts.calendar, timeline.clock, timeline.as_of
        if calendar is not None and calendar.is_exact and clock is not None and as_of is not None:
            calendar = calendar.as_of(as_of, clock)
            if calendar.is_exact or len(timeline.segments(index)) == 1:
                timeline.known[index] = calendar
        self.recalled.add(index)


class CachedCounts:
    """The cubes of one world, part by part."""

    def __init__(
        self, source: CachedSource, dataset: Dataset, specs: Sequence[AggregateSpec]
    ) -> None:
        self._source, self._dataset, self._specs = source, dataset, specs
        self._question = dataset.recipe, sorted((spec.keys, spec.measures) for spec in specs)
        self._shelf = source.cache.read(self._question)

    @cached_property
    def valid(self) -> set[int]:
        """The parts that need no read."""
        reader, entries = self._source.reader, self._entries()
        kept = self._shelf.only([*entries.values()])
        present = {*self._shelf.identities}
        parts = [*entries]
        valid = {part for part in self._source.recalled if entries.get(part) in present}
        for position, joined in enumerate(reader.joins):
            for least, greatest, then, place in kept.tables.get(
                f"join {position}", pl.DataFrame()
            ).rows():
                if joined.identity((least, greatest)) != then:
                    valid.discard(parts[place])
        return valid

    def completed(
        self, fresh: Mapping[str, pl.DataFrame], read: Mapping[int, PartFacts]
    ) -> dict[str, pl.DataFrame]:
        """The sums over all parts, given the cubes by PART of those that were `read`."""
        entries = self._entries()
        new = [part for part in entries if part in read and part not in self.valid]
        places = {part: place for place, part in enumerate(new)}
        renumbered = pl.col(PART).replace_strict(places, default=None, return_dtype=pl.Int64)
        tables = {name: cube.with_columns(renumbered) for name, cube in fresh.items()}
        for position, joined in enumerate(self._source.reader.joins):
            ranges = {
                place: read[part].observed.key_range(position)
                for part, place in places.items()
                if position in read[part].observed.keys
            }
            rows = [(*ends, joined.identity(ends), place) for place, ends in ranges.items()]
            key = joined.lookup.frame.dtypes[0]
            schema = {"least": key, "greatest": key, "identity": pl.String(), PART: pl.Int64()}
            tables[f"join {position}"] = pl.DataFrame(rows, schema, orient="row")
        shelf = self._shelf.plus([entries[part] for part in new], tables)
        if new:
            damaged = {entries[part] for part in new if read[part].damage}
            whole = shelf.only([each for each in shelf.identities if each not in damaged])
            self._source.cache.write(self._question, whole, [*entries.values()])
        kept = shelf.only([*entries.values()]).tables
        return {spec.id: add_up(kept[spec.id], spec.keys) for spec in self._specs}

    def _entries(self) -> dict[int, str]:
        """For each part that is known to have rows in the window, what its counts depend on."""
        reader, entries = self._source.reader, {}
        start, end = reader.timeline.ticks(self._dataset.interval)
        for part in self._dataset.parts:
            cuts: list[object] = []
            if end is not None:
                calendar = reader.timeline.calendar_of(part)
                if calendar is None or calendar.first is None or calendar.last is None:
                    continue
                first, last = calendar.first, calendar.last
                if first >= end or (start is not None and last < start):
                    continue
                # A boundary that cuts off none of the part's rows makes no difference.
                cuts = [
                    None if cut is None or cut <= first else cut if cut <= last else "later"
                    for cut in (start, end, *(min(each or 0, end) for each in reader.maturities))
                ]
            entries[part] = digest(self._source.identities[part], cuts)
        return entries
