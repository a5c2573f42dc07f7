"""The merged cells of an OpenDocument workbook, which calamine does not give."""

import io
import zipfile
from xml.etree.ElementTree import Element, iterparse

Cell = tuple[int, int]
Merged = list[tuple[Cell, Cell]]
"""The first and last cell of each, by row and column from 0."""

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"


def merged_cells(content: bytes) -> dict[str, Merged]:
    """By sheet, those that are merged downwards."""
    sheets, merged, top = dict[str, Merged](), Merged(), 0
    with zipfile.ZipFile(io.BytesIO(content)) as archive, archive.open("content.xml") as stream:
        for _, element in iterparse(stream):
            if element.tag == f"{_TABLE}table-row":
                left = 0
                for cell in element:
                    if (rows := _number(cell, "rows-spanned")) > 1:
                        merged.append(((top, left), (top + rows - 1, left)))
                    left += _number(cell, "columns-repeated")
                top += _number(element, "rows-repeated")
                element.clear()
            elif element.tag == f"{_TABLE}table":
                sheets[element.get(f"{_TABLE}name", "")], merged, top = merged, [], 0
    return sheets


def _number(element: Element, of: str) -> int:
    return int(element.get(f"{_TABLE}number-{of}", 1))
