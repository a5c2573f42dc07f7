"""Windows, joins, maturity and the previous run, row by row, as docs/nightly.md states them."""

import re
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from fairpipe.statel import syntax as s
from fairpipe.statel.parser import parse
from tests.support.naive_rows import World

LABEL_FREE = {"positive_rate", "selection_rate", "mean_prediction"}


@dataclass(frozen=True)
class Night:
    config: dict
    rows: list
    tables: dict
    """The rows of each join's source."""
    as_of: datetime
    previous: "Night | None" = None

    def world_of(self, formula, window=None):
        return self.world(window, waits=self.waits(formula))

    def waits(self, formula):
        """Whether it needs what arrives late, and so looks at older rows."""
        return bool(self._late_columns() & self._columns_read(formula))

    def world(self, window=None, *, waits=False):
        end = self.as_of
        if waits:
            end = min(self._before(end, join["maturity"]) for join in self._late_joins())
        length = window or self.config.get("window", "all")
        start = None if length == "all" else self._before(end, length)
        rows = [row for row in self.rows if self._is_within(row, start, end)]
        for join in self.config.get("join", []):
            rows = self._joined(rows, join)
        world = World.of(rows, self.config).through(self.config.get("prepare", []))
        return replace(world, previous=self.previous and self.previous.world(window, waits=waits))

    def _zone(self):
        return ZoneInfo(self.config.get("timezone", "UTC"))

    def _before(self, moment, length):
        number, unit = int(length[:-1]), length[-1]
        if unit == "h":
            return moment.astimezone(UTC) - timedelta(hours=number)
        # Python's arithmetic within one zone follows the wall clock, even through a skipped time.
        days = timedelta(days=number * {"d": 1, "w": 7}[unit])
        return moment.astimezone(self._zone()) - days

    def _is_within(self, row, start, end):
        if "time" not in self.config:
            return True
        if (time := row[self.config["time"]]) is None:
            return False

        def like_the_column(moment):
            local = moment.astimezone(UTC).astimezone(self._zone())
            if not isinstance(time, datetime):
                return local.date()
            return moment.astimezone(UTC) if time.tzinfo else local.replace(tzinfo=None)

        return (start is None or like_the_column(start) <= time) and time < like_the_column(end)

    def _joined(self, rows, join):
        key, label = join["key"], self.config["columns"]["label"]
        entries = {
            entry[join.get("table_key", key)]: entry for entry in self.tables[join["source"]]
        }
        ripe = self._before(self.as_of, join["maturity"]) if "maturity" in join else None

        def added(row):
            nothing = dict.fromkeys(join["columns"])
            if row[key] is None or (ripe and not self._is_within(row, None, ripe)):
                return nothing
            if row[key] in entries:
                return {column: entries[row[key]][column] for column in nothing}
            return nothing | ({label: 0} if join.get("absent") == "negative" else {})

        return [row | added(row) for row in rows]

    def _late_joins(self):
        return [join for join in self.config.get("join", []) if "maturity" in join]

    def _late_columns(self):
        late = {column for join in self._late_joins() for column in join["columns"]}
        if late:
            # The label waits for any table with a maturity, whichever brings it.
            late.add(self.config["columns"]["label"])
        for step in self.config.get("prepare", []):
            match step:
                case {"bin": {"column": column, "into": into}} if column in late:
                    late.add(into)
                case {"derive": made}:
                    late |= {name for name, text in made.items() if late & _words(text)}
        return late

    def _columns_read(self, formula):
        label, columns = self.config["columns"]["label"], set(s.columns_in(formula))
        for node in s.walk(formula):
            match node:
                case s.Reference(name):
                    columns |= self._columns_read(parse(self.config["definitions"][name]))
                case s.Outcome(kind) if kind != "predicted":
                    columns.add(label)
                case s.Statistic(name) if name not in LABEL_FREE:
                    columns.add(label)
                case s.After(transform=name) | s.Change(world=name) | s.FlipRate(name):
                    columns |= self._columns_in_steps(name)
                case s.Knowledge(relation=name):
                    worlds = self.config["relations"][name]["worlds"]
                    columns = columns.union(*map(self._columns_in_steps, worlds))
        return columns

    def _columns_in_steps(self, name):
        return _words(str(self.config.get("transforms", {}).get(name)))


def _words(text):
    return set(re.findall(r"\w+", text))
