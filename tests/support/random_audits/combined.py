"""A random audit with files, nights and checks, for the features to fill in."""

import io
from base64 import b64encode
from datetime import UTC, datetime

import polars as pl

from fairpipe.statel.printer import to_text
from tests.support.naive_nights import Night
from tests.support.random_audits.audit import TYPES, RandomAudit
from tests.support.random_audits.replay import IN_MEMORY


class CombinedAudit(RandomAudit):
    def __init__(self, seed):
        super().__init__(seed)
        self.seed, self.features = seed, []
        self.config |= {"checks": [], "output": "audits"}
        self.types = {name: self.rng.choice(choices) for name, choices in TYPES.items()}
        self.nights = [datetime(2025, 6, 1, tzinfo=UTC)]
        self.tables = {}
        """The rows of each joined file."""
        self.file_of = None
        """Gives a row's file. Without it the rows are a table in memory."""
        self.is_there = lambda row, as_of: True
        """Whether the source holds a row on that night."""
        self.spelt = {}
        """Expressions that write a column of the source in another way, with the same meaning."""
        self.copies = 1
        self.row_group_size = None

    def add_check(self, check):
        """A check's keys or a formula. It is named after the feature that adds it."""
        keys = check if isinstance(check, dict) else {"formula": to_text(check)}
        name = f"{self.features[-1]}-{len(self.config['checks'])}"
        self.config["checks"].append({"name": name, **keys})

    def rows_on(self, as_of):
        """In the order in which they are read."""
        rows = [row for row in self.rows if self.is_there(row, as_of)]
        return sorted(rows, key=self.file_of) if self.file_of else rows

    def night(self, as_of, previous=None):
        return Night(self.config, self.rows_on(as_of), self.tables, as_of, previous)

    def case(self):
        """JSON, from which `replay.py` runs the audit under any version."""
        nights = [
            {"as_of": as_of.isoformat(), "files": self._files(as_of)} for as_of in self.nights
        ]
        return {"config": self.config, "nights": nights}

    def _files(self, as_of):
        rows = self.rows_on(as_of)
        names = [self.file_of(row) if self.file_of else IN_MEMORY for row in rows]
        parts = self._typed(rows).with_columns(file=pl.Series(names), **self.spelt)
        parts = parts.partition_by("file", as_dict=True, include_key=False)
        frames = {name: pl.concat([part] * self.copies) for (name,), part in parts.items()}
        frames |= {name: self._typed(entries) for name, entries in self.tables.items()}
        return {name: self._encoded(name, frame) for name, frame in frames.items()}

    def _typed(self, rows):
        frame = pl.DataFrame(rows, infer_schema_length=None)
        return frame.cast({name: kind for name, kind in self.types.items() if name in frame})

    def _encoded(self, name, frame):
        # A Hive folder's column is in its name alone.
        frame = frame.drop([part.split("=")[0] for part in name.split("/")], strict=False)
        stream = io.BytesIO()
        if name.endswith(".csv"):
            frame.write_csv(stream)
        elif name.endswith(".parquet"):
            frame.write_parquet(stream, row_group_size=self.row_group_size)
        else:
            frame.write_ipc(stream)
        return b64encode(stream.getvalue()).decode()
