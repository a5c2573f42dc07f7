"""How far a sheet reaches. Calamine holds every cell up to the last one, empty or not."""

import io
import re
import zipfile
import zlib
from contextlib import suppress
from pathlib import PurePosixPath
from xml.etree.ElementTree import Element, ParseError, fromstring

from fairpipe.base.errors import InputError

_SPARE_CELLS = 5_000_000
_CELLS_A_BYTE = 10
"""A cell that holds something takes more of the file than this allows for."""
_BLOCK_BYTES = 1 << 22
_FILLED_CELL = re.compile(rb"""[<:]c\s[^<>]*?\br=["']([A-Z]{1,3})(\d{1,9})["'][^<>]*(?<!/)>""")


def refuse_far_cells(place: str, file_bytes: int, rows: int, columns: int) -> None:
    limit = _SPARE_CELLS + _CELLS_A_BYTE * file_bytes
    if rows * columns > limit:
        raise InputError(
            f"{place} reaches to row {rows:,} and column {columns:,}, nearly all empty, and the "
            f"limit for a file of its size is {limit:,} cells; delete the stray cells far from "
            "the table, or if the table is on another sheet, set `sheet` in `source`"
        )


def xlsx_extent(content: bytes, sheet: str) -> tuple[int, int]:
    """The last row and column that are filled, without loading the sheet; 0 in other formats.

    The extent that a sheet declares also takes in cells that have only a colour.
    """
    last_row, columns, rest = 0, set[bytes](), b""
    # Calamine reports any damage.
    with (
        suppress(KeyError, ParseError, EOFError, zlib.error, zipfile.BadZipFile),
        zipfile.ZipFile(io.BytesIO(content)) as archive,
        archive.open(_member(archive, sheet)) as stream,
    ):
        while block := stream.read(_BLOCK_BYTES):
            cells = _FILLED_CELL.findall(rest + block)
            last_row = max([last_row, *(int(row) for _, row in cells)])
            columns.update(column for column, _ in cells)
            rest = block[-1024:]
    return last_row, max(map(_column_number, columns), default=0)


def _member(archive: zipfile.ZipFile, sheet: str) -> str:
    def elements(name: str, tag: str) -> list[Element]:
        return fromstring(archive.read(name)).findall(f".//{{*}}{tag}")

    links = {
        each.get("name"): link
        for each in elements("xl/workbook.xml", "sheet")
        for key, link in each.items()
        if key.endswith("}id")
    }
    targets = {
        each.get("Id"): each.attrib["Target"]
        for each in elements("xl/_rels/workbook.xml.rels", "Relationship")
    }
    return str(PurePosixPath("/xl", targets[links[sheet]])).lstrip("/")


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(letters[::-1]))
