"""Walking through a CSV file: fast over regular blocks, row by row over the others."""

import csv
import io
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from fairpipe.base.errors import InputError
from fairpipe.base.wording import counted
from fairpipe.data.sources.headers import footer_rows
from fairpipe.data.sources.readings import PADDING
from fairpipe.data.sources.text.blocks import Peeking, is_utf8, whole_quotes
from fairpipe.data.sources.text.shapes import Shape, regular_shape
from fairpipe.data.sources.text.stream import UNDECODED, TextFile

Record = tuple[int, list[str]]
"""A row's cells, and the line on which it starts."""

_LONGEST_CELL = 1 << 24
_LONGEST_FOOTER = 1 << 16
_SPARE_BLANK_LINES = 2_000_000
"""A spreadsheet's export may end with a million."""
_BLANK_LINES_A_ROW = 10


class QuoteError(Exception):
    def __init__(self, line: int) -> None:
        self.line = line


class EncodingChangedError(Exception):
    """The file proved to have another encoding, so the walk must start again."""


@dataclass(frozen=True)
class Regular:
    data: bytes
    original: bytes
    """The block as the file has it, with any empty lines."""
    line: int
    shape: Shape


def parse(lines: Iterable[str], separator: str, line: int = 1) -> Iterator[Record]:
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    taken: list[str] = []

    def noting() -> Iterator[str]:
        for text in lines:
            taken.append(text)
            yield text

    reader = csv.reader(noting(), delimiter=separator, skipinitialspace=True, strict=True)
    while True:
        try:
            cells = next(reader, None)
        except csv.Error:
            # Padding after a quote is harmless; a quote that swallows other lines is not.
            if len(taken) > 1 or taken[0].count('"') % 2 or len(taken[0]) > _LONGEST_CELL:
                raise QuoteError(line) from None
            cells = next(csv.reader(taken, delimiter=separator, skipinitialspace=True))
        if cells is None:
            return
        yield line, cells
        line += len(taken)
        taken.clear()


def lines_of(text: str) -> io.StringIO:
    return io.StringIO(text, newline="")


def is_blank(cells: list[str]) -> bool:
    return not "".join(cells).strip(PADDING + "\x1a")


@dataclass
class Body:
    """The rows below the header."""

    text: TextFile
    separator: str
    skip: int
    """The lines above the first row."""
    width: int
    footer: int | None
    skips_totals: bool = False
    """Set by a walk that found a row of totals at the end."""

    def walk(self, used: Collection[int]) -> Iterator[Regular | list[Record]]:
        """All rows but the blank ones; raises at the first that has the wrong number of cells."""
        blocks, line = Peeking(whole_quotes(self._blocks())), self.skip + 1
        rows = blank = 0
        for block in blocks:
            if blank > _SPARE_BLANK_LINES + _BLANK_LINES_A_ROW * rows:
                raise InputError(
                    f"{self.text.file.name} has {blank:,} blank lines before line {line:,}, and "
                    f"the limit is {_SPARE_BLANK_LINES:,} and {_BLANK_LINES_A_ROW} more for each "
                    "row; remove them"
                )
            is_plain = self._is_utf8(block) and not (blocks.is_spent and self.has_footer(block))
            if is_plain and (found := self._regular(block, line)):
                piece, line = found
                rows += piece.shape.rows
                blank += line - piece.line - piece.shape.lines
                yield piece
                continue
            parsed, line = self._parse(block, blocks, line)
            records = [record for record in parsed if not is_blank(record[1])]
            rows += len(records)
            blank += len(parsed) - len(records)
            if blocks.is_spent and records:
                footer = footer_rows(self.footer, records[-1][1])
                self.skips_totals = footer > 0 and self.footer is None
                del records[max(len(records) - footer, 0) :]
            yield [self._checked(*record, used) for record in records]

    def _regular(self, block: bytes, line: int) -> tuple[Regular, int] | None:
        """The block and the next line's number, if at most empty lines make it irregular."""
        if shape := regular_shape(block, self.separator, self.width):
            return Regular(block, block, line, shape), line + shape.lines
        lines = block.splitlines()
        tidy = b"\n".join(filter(None, lines)) + b"\n"
        shape = regular_shape(tidy, self.separator, self.width)
        if shape is None or shape.rows < shape.lines:
            return None
        return Regular(tidy, block, line, shape), line + len(lines)

    def has_footer(self, end: bytes) -> bool:
        """Whether the last of these lines is not data."""
        last = (
            (end[-_LONGEST_FOOTER:].rstrip().splitlines() or [b""])[-1]
            .decode(errors="replace")
            .replace('"', "")
        )
        return footer_rows(self.footer, last.split(self.separator)) > 0

    def line_of(self, row: int) -> int:
        for piece in self.walk(()):
            count = piece.shape.rows if isinstance(piece, Regular) else len(piece)
            if row < count:
                if isinstance(piece, Regular):
                    records = parse(lines_of(piece.original.decode()), self.separator, piece.line)
                    piece = [record for record in records if record[1]]
                return piece[row][0]
            row -= count
        raise InputError(f"{self.text.file.name} has fewer rows than when it was read")

    def _blocks(self) -> Iterator[bytes]:
        skip = self.skip
        for block in self.text.blocks():
            if skip:
                above = block.splitlines(keepends=True)[:skip]
                block, skip = block[sum(map(len, above)) :], skip - len(above)
            if block:
                yield block

    def _is_utf8(self, block: bytes) -> bool:
        if self.text.fall_back_if_legacy(block):
            raise EncodingChangedError
        return is_utf8(block)

    def _parse(self, block: bytes, more: Iterator[bytes], line: int) -> tuple[list[Record], int]:
        """The block's rows and the next line's number. A row may run on into further blocks."""
        waiting = deque(lines_of(block.decode(errors="surrogateescape")))
        records, count = [], 0

        def lines() -> Iterator[str]:
            nonlocal count
            while waiting or (following := next(more, None)):
                if not waiting:
                    waiting.extend(lines_of((following or b"").decode(errors="surrogateescape")))
                count += 1
                yield waiting.popleft()

        try:
            for record in parse(lines(), self.separator, line):
                records.append(record)
                if not waiting:
                    break
        except QuoteError as error:
            raise InputError(
                f"{self.text.file.name}, line {error.line:,}: a quote opens and is not closed "
                "properly; the file may be cut short"
            ) from None
        return records, line + count

    def _checked(self, line: int, cells: list[str], used: Collection[int]) -> Record:
        if len(cells) != self.width:
            cause = (
                "the row may be cut short (if it is a closing remark, set `footer: 1` in `source`)"
                if len(cells) < self.width
                else f"a cell that holds {self.separator!r} needs quotes"
            )
            raise InputError(
                f"{self.text.file.name}, line {line:,}: {counted(len(cells), 'cell')} "
                f"where there should be {self.width}; {cause}"
            )
        if any(not cells[index].isascii() and UNDECODED.search(cells[index]) for index in used):
            raise self.text.undecodable(line)
        return line, cells
