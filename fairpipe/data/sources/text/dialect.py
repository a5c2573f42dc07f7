"""How a CSV file sets its cells apart."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

Record = tuple[int, list[str]]
"""The line on which a row starts, and its cells."""

_LONGEST_CELL = 1 << 24


class QuoteError(Exception):
    def __init__(self, line: int) -> None:
        self.line = line


@dataclass(frozen=True)
class Dialect:
    separator: str
    quote: str | None = '"'
    escape: str | None = None

    @property
    def is_standard(self) -> bool:
        """Polars reads it."""
        return self.quote == '"' and self.escape is None

    def parse(self, lines: Iterable[str], line: int = 1) -> Iterator[Record]:
        csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
        taken: list[str] = []
        # Unescaped, a database's \N would be the name N.
        null = re.compile(rf"(^|{(gap := re.escape(self.separator))})\\N(?={gap}|\r?$)")

        def noting() -> Iterator[str]:
            for text in lines:
                taken.append(null.sub(r"\1", text) if self.escape else text)
                yield taken[-1]

        reader = self._reader(noting(), strict=True)
        while True:
            try:
                cells = next(reader, None)
            except csv.Error:
                # Padding after a quote is harmless; a quote that swallows other lines is not.
                is_open = self.quote is None or taken[0].count(self.quote) % 2
                if len(taken) > 1 or is_open or len(taken[0]) > _LONGEST_CELL:
                    raise QuoteError(line) from None
                cells = next(self._reader(taken, strict=False))
            if cells is None:
                return
            yield line, cells
            line += len(taken)
            taken.clear()

    def _reader(self, lines: Iterable[str], *, strict: bool) -> Iterator[list[str]]:
        return csv.reader(
            lines,
            delimiter=self.separator,
            quotechar=self.quote,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
            escapechar=self.escape,
            skipinitialspace=True,
            strict=strict,
        )


def lines_of(text: str) -> io.StringIO:
    return io.StringIO(text, newline="")
