"""Walking through a CSV file: fast over regular blocks, row by row over the others."""

import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field

from fairpipe.base.errors import InputError
from fairpipe.base.wording import counted
from fairpipe.data.keys import PADDING
from fairpipe.data.sources.headers import Layout
from fairpipe.data.sources.text.blocks import Peeking, is_utf8, whole_quotes
from fairpipe.data.sources.text.dialect import Dialect, QuoteError, Record, lines_of
from fairpipe.data.sources.text.shapes import Shape, regular_shape
from fairpipe.data.sources.text.stream import TextFile
from fairpipe.data.sources.totals import starts_with_total

_UNDECODED = re.compile("[\udc80-\udcff]")
"""What the `surrogateescape` handler leaves for bytes that are not UTF-8."""
_LONGEST_FOOTER = 1 << 16
_SPARE_BLANK_LINES = 2_000_000
"""A spreadsheet's export may end with a million."""
_BLANK_LINES_A_ROW = 10


@dataclass(frozen=True)
class Regular:
    data: bytes
    original: bytes
    """The block as the file has it, with any empty lines."""
    line: int
    shape: Shape


def is_blank(cells: list[str]) -> bool:
    return not "".join(cells).strip(PADDING + "\x1a")


@dataclass
class Body:
    """The rows below the header."""

    text: TextFile
    dialect: Dialect
    layout: Layout
    footer: int | None
    header: bytes
    """The header's line, which `cat` repeats; empty if there is none."""
    telltale: int
    """A byte of that line which the first rows lack, and so is quick to look for."""
    # What a walk has found:
    total: Record | None = None
    """A last row that may hold totals. The walk holds it back."""
    repeats_header: bool = False
    undecodable: dict[int, int] = field(default_factory=dict)
    """For each column with bytes that are not UTF-8, the first such line."""

    @property
    def width(self) -> int:
        return len(self.layout.headers)

    def shape_of(self, block: bytes) -> Shape | None:
        """None unless Polars can read the block as it is."""
        if not (self.dialect.is_standard and is_utf8(block)):
            return None
        if self.header and self.telltale in block and self.header in block:
            return None
        return regular_shape(block, self.dialect.separator, self.width)

    def walk(self) -> Iterator[Regular | list[Record]]:
        """All rows but the blank ones; raises at the first that has the wrong number of cells."""
        blocks, line = Peeking(whole_quotes(self._blocks())), self.layout.skip + 1
        rows = blank = 0
        for block in blocks:
            if blank > _SPARE_BLANK_LINES + _BLANK_LINES_A_ROW * rows:
                raise InputError(
                    f"{self.text.file.name} has {blank:,} blank lines before line {line:,}, and "
                    f"the limit is {_SPARE_BLANK_LINES:,} and {_BLANK_LINES_A_ROW} more for each "
                    "row; remove them"
                )
            is_plain = not (blocks.is_spent and self.has_footer(block))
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
            if blocks.is_spent and self.footer:
                del records[-self.footer :]
            elif blocks.is_spent and records and self._may_be_total(records[-1][1]):
                self.total = records.pop()
            kept = [record for record in records if not self.layout.is_header(record[1])]
            self.repeats_header |= len(kept) < len(records)
            yield [self.checked(*record) for record in kept]

    def _may_be_total(self, cells: list[str]) -> bool:
        return self.footer is None and starts_with_total(cells)

    def _regular(self, block: bytes, line: int) -> tuple[Regular, int] | None:
        """The block and the next line's number, if at most empty lines make it irregular."""
        if shape := self.shape_of(block):
            return Regular(block, block, line, shape), line + shape.lines
        lines = block.splitlines()
        tidy = b"\n".join(filter(None, lines)) + b"\n"
        shape = self.shape_of(tidy)
        if shape is None or shape.rows < shape.lines:
            return None
        return Regular(tidy, block, line, shape), line + len(lines)

    def has_footer(self, end: bytes) -> bool:
        """Whether the last of these lines may not be data."""
        last = (
            (end[-_LONGEST_FOOTER:].rstrip().splitlines() or [b""])[-1]
            .decode(errors="replace")
            .replace(self.dialect.quote or '"', "")
        )
        return bool(self.footer) or self._may_be_total(last.split(self.dialect.separator))

    def line_of(self, row: int) -> int:
        for piece in self.walk():
            count = piece.shape.rows if isinstance(piece, Regular) else len(piece)
            if row < count:
                if isinstance(piece, Regular):
                    records = self.dialect.parse(lines_of(piece.original.decode()), piece.line)
                    piece = [record for record in records if record[1]]
                return piece[row][0]
            row -= count
        if self.total is not None:
            return self.total[0]
        raise InputError(f"{self.text.file.name} has fewer rows than when it was read")

    def _blocks(self) -> Iterator[bytes]:
        skip = self.layout.skip
        for block in self.text.blocks():
            if skip:
                above = block.splitlines(keepends=True)[:skip]
                block, skip = block[sum(map(len, above)) :], skip - len(above)
            if block:
                yield block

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
            for record in self.dialect.parse(lines(), line):
                records.append(record)
                if not waiting:
                    break
        except QuoteError as error:
            raise InputError(
                f"{self.text.file.name}, line {error.line:,}: a quote opens and is not closed "
                "properly; the file may be cut short, or need `quote` or `escape` in `source`"
            ) from None
        return records, line + count

    def checked(self, line: int, cells: list[str]) -> Record:
        if len(cells) != self.width:
            cause = (
                "the row may be cut short (if it is a closing remark, set `footer: 1` in `source`)"
                if len(cells) < self.width
                else f"a cell that holds {self.dialect.separator!r} needs quotes (for other marks "
                'than ", set `quote` or `escape` in `source`)'
            )
            raise InputError(
                f"{self.text.file.name}, line {line:,}: {counted(len(cells), 'cell')} "
                f"where there should be {self.width}; {cause}"
            )
        if not "".join(cells).isascii():
            for index in (at for at, cell in enumerate(cells) if _UNDECODED.search(cell)):
                self.undecodable.setdefault(index, line)
        return line, cells
