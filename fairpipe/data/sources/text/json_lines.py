"""JSON Lines, and JSON files that hold one list of objects."""

import glob
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from copy import copy
from itertools import islice
from typing import Any

import polars as pl

from fairpipe.base.errors import InputError
from fairpipe.data.sources.readings import Reading, clean
from fairpipe.data.sources.spool import Spool
from fairpipe.data.sources.table import SAMPLE_ROWS, Table
from fairpipe.data.sources.text.stream import TextFile

_SPACE = re.compile(r"[\s,\ufeff\x1a]*")
_LONGEST_OBJECT = 1 << 24


class JsonTable(Table):
    """Values are read as text and typed like a CSV file's, as JSON's own types may vary by row."""

    format = "jsonl"
    stores_numbers = True

    def __init__(self, text: TextFile) -> None:
        self.name, self.origin, self._text = text.file.name, text.file, text
        self._copy: Spool | None = None
        self._sample = [row for _, row in islice(self._objects(1 << 16), SAMPLE_ROWS)]
        self._name_columns(dict.fromkeys(key for row in self._sample for key in row))
        if len(self._sample) == 1 and self.headers and _is_all_nested(self._sample[0]):
            raise InputError(
                f"{self.name} is one JSON object of lists or objects; save an object for each "
                'row, as pandas does with to_json(orient="records")'
            )
        # Polars would write a huge float as a whole number, and hide that it was rounded.
        is_rounded = re.search(r'":\s*-?(\d{16,}\.|[\d.]+[eE]\+?1[5-9])', text.start)
        self._is_strict = text.start.lstrip().startswith("{") and not is_rounded
        """Until a scan shows otherwise, Polars can parse the lines as they are."""

    @staticmethod
    def recognises(start: str) -> bool:
        return re.match(r'\s*(\[\s*)?\{\s*["}]', start) is not None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_copy": None}

    def is_untyped(self, index: int) -> bool:
        return True

    def sample(self, index: int) -> pl.Series:
        values = (row.get(self.headers[index]) for row in self._sample)
        return pl.Series(list(map(_as_text, values)), dtype=pl.String)

    def place(self, row: int) -> str:
        return f"line {next(islice(self._objects(), row, None))[0]:,}"

    def read(self, columns: Mapping[int, Reading | None]) -> pl.LazyFrame:
        schema = {self.headers[index]: pl.String for index in columns}
        rows = self._scan(schema=schema)
        return rows.select(clean(pl.nth(at)).alias(str(index)) for at, index in enumerate(columns))

    def examined(self) -> Table:
        if self._is_strict:
            with suppress(pl.exceptions.PolarsError):
                keys = self._scan(infer_schema_length=None).collect_schema()
                if keys and set(keys) <= set(self.headers):
                    self.read({0: None}).null_count().collect()
                    return self
        table = copy(self)
        table._is_strict = False
        table._copy = table._tidy()
        return table

    def _scan(self, **options: Any) -> pl.LazyFrame:
        if self._is_strict and self._text.is_plain and not self._text.has_mark:
            return pl.scan_ndjson(glob.escape(str(self._text.file.path)), **options)
        self._copy = self._copy or (self._decompressed() if self._is_strict else self._tidy())
        return self._copy.scan(pl.scan_ndjson, **options)

    def _decompressed(self) -> Spool:
        spool = Spool(self.name)
        for block in self._text.blocks():
            spool.write(block)
        return spool

    def _name_columns(self, keys: Mapping[str, object]) -> None:
        self.headers, self.dtypes = list(keys), [pl.String()] * len(keys)

    def _tidy(self) -> Spool:
        """Copy the rows as strict JSON Lines, and learn the keys that only later rows have."""
        keys: dict[str, object] = dict.fromkeys(self.headers)
        spool, rows = Spool(self.name), (row for _, row in self._objects())
        while batch := list(islice(rows, 10_000)):
            lines = []
            for row in batch:
                keys |= row
                lines.append(
                    json.dumps({k: _as_text(v) for k, v in row.items()}, ensure_ascii=False)
                )
            spool.write(("\n".join(lines) + "\n").encode(errors="replace"))
        self._name_columns(keys)
        return spool

    def _objects(self, size: int | None = None) -> Iterator[tuple[int, dict[str, Any]]]:
        """Each object with its line, however the objects are spread over lines."""
        decoder = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str, strict=False)
        blocks, text, at, line = self._decoded(size), "", 0, 1
        is_list = self._text.start.lstrip().startswith("[")
        brackets = ["]", "["] if is_list else []
        while True:
            end = _SPACE.match(text, at).end()  # type: ignore[union-attr]
            line, at = line + text.count("\n", at, end), end
            if brackets and text.startswith(brackets[-1], at):
                at += len(brackets.pop())
                continue
            try:
                row, end = decoder.raw_decode(text, at)
            except (ValueError, RecursionError):
                if len(text) - at < _LONGEST_OBJECT and (more := next(blocks, None)) is not None:
                    text, at = text[at:] + more, 0
                    continue
                if at == len(text) and not brackets:
                    return
                row = None
            if not isinstance(row, dict):
                raise InputError(
                    f"{self.name}, line {line:,}: this is not a whole JSON object; "
                    "correct or delete it, or if the file is cut short, write it again"
                )
            yield line, row
            line, at = line + text.count("\n", at, end), end

    def _decoded(self, size: int | None) -> Iterator[str]:
        line = 1
        for block in self._text.blocks(size):
            try:
                yield block.decode()
            except UnicodeDecodeError as error:
                raise self._text.undecodable(line + block.count(b"\n", 0, error.start)) from None
            line += block.count(b"\n")


def _is_all_nested(row: dict[str, Any]) -> bool:
    return all(isinstance(value, list | dict) for value in row.values())


def _as_text(value: object) -> str | None:
    return value if value is None or isinstance(value, str) else json.dumps(value)
