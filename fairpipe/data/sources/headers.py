"""Finding the header among the first rows of a text file or a sheet."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import zip_longest

from fairpipe.base.errors import InputError
from fairpipe.base.notices import Notice, notice
from fairpipe.base.wording import counted
from fairpipe.data.keys import PADDING
from fairpipe.data.sources.readings import MARKERS
from fairpipe.data.sources.spec import SourceSpec, Wanted, fold

Row = tuple[int, list[str]]

_DEEPEST_HEADER = 50
_FIGURE = re.compile(r"[+-]?[.,]?\d[\d.,]*(e[+-]?\d+)?%?|true|false", re.IGNORECASE)


@dataclass(frozen=True)
class Layout:
    headers: list[str]
    skip: int
    """The lines above the first row of data."""
    notices: tuple[Notice, ...] = ()
    header: Row | None = None
    """As the file has it."""

    def is_header(self, cells: list[str]) -> bool:
        """Files that were joined end to end repeat it."""
        return self.header is not None and all(
            cell.strip(PADDING + '"') == name.strip(PADDING + '"')
            for cell, name in zip_longest(cells, self.header[1], fillvalue="")
        )


def find_layout(
    name: str, rows: list[Row], spec: SourceSpec, wanted: Wanted, *, unit: str = "line"
) -> Layout:
    """`rows` are the first rows, each with the number of the line on which it starts."""
    filled = [(line, cells) for line, cells in rows if "".join(cells).strip(PADDING)]
    if not filled:
        raise InputError(f"{name} has no rows, or its first row has a quote that is not closed")
    if spec.header is not None:
        at = next((at for at, (line, _) in enumerate(filled) if line == spec.header), None)
        if at is None:
            raise InputError(f"{name}: `header` is {spec.header}, but that line is blank or absent")
    elif spec.names is not None:
        at = _most_named(filled, set(map(fold, spec.names)), at_least=len(set(spec.names)))
        if at is None:
            return _without_header(name, filled, list(spec.names))
    else:
        at = _most_named(filled, set(map(fold, wanted.named)), at_least=1)
        at = _likely_header(filled) if at is None else at

    line, cells = filled[at]
    headers = [cell.strip(PADDING) for cell in spec.names or cells]
    body = [row for _, row in filled[at + 1 :]]
    widths = set(map(len, body[: max(len(body) - (spec.footer or 0), 0)]))
    # Some programs end every row with a separator, or only the header.
    if widths == {len(headers) + 1} and not any(row[-1].strip() for row in body):
        headers.append("")
    elif len(widths) == 1 and not any(headers[min(widths) :]):
        headers = headers[: min(widths)]
    notices = _skipped(at, f"above the header in {unit} {line}") if spec.header is None else ()
    breaks = sum(len(re.findall("\r\n|\r|\n", cell)) for cell in cells)
    following = next((start for start, _ in rows if start > line), line + breaks + 1)
    return Layout(headers, following - 1, notices, (line, cells))


def _most_named(rows: list[Row], names: set[str], *, at_least: int) -> int | None:
    counts = []
    for _, cells in rows[:_DEEPEST_HEADER]:
        counts.append(len(names.intersection(map(fold, cells))))
        if counts[-1] == len(names) and len(cells) > 1:
            return len(counts) - 1 if names else None
    best = max(counts)
    return counts.index(best) if best >= at_least and _may_head(rows, counts.index(best)) else None


def _may_head(rows: list[Row], at: int) -> bool:
    """A row that has only some of the names may be data, or a remark that mentions one."""
    return (at == 0 and len(rows[0][1]) >= _usual_width(rows) - 1 and _fill(rows[0][1]) > 1) or (
        at >= _likely_header(rows) and _is_all_names(rows[at][1])
    )


def _likely_header(rows: list[Row]) -> int:
    """The first row that is as full as the data, or the one below it if that has better names."""
    typical = sorted(_fill(cells) for _, cells in rows)[len(rows) // 2]
    width = _usual_width(rows)
    at = next(
        (
            at
            for at, (_, cells) in enumerate(rows)
            if len(cells) >= width - 1 and _fill(cells) >= max(min(typical, 2), typical * 0.7)
        ),
        0,
    )
    below = rows[at + 1 : at + 3]
    if len(below) == 2 and _is_all_names(below[0][1]) and _figures(below[1][1]) * 2 > width:
        return at + 1
    return at


def _without_header(name: str, rows: list[Row], names: list[str]) -> Layout:
    at = next((at for at, (_, cells) in enumerate(rows) if _fill(cells) > 1), 0)
    at = at if len(names) > 1 else 0
    line, cells = rows[at]
    below = [row for _, row in rows[at + 1 :]]
    if below and _is_all_names(cells) and all(map(_figures, below)):
        raise InputError(
            f"{name}: line {line} looks like a header, but `names` is for files without one; "
            f"add `header: {line}` to replace its names"
        )
    return Layout(names, line - 1, _skipped(at, f"above the first row on line {line}"))


def _skipped(count: int, where: str) -> tuple[Notice, ...]:
    return (notice("skipped_rows", rows=counted(count, "row"), where=where),) if count else ()


def _usual_width(rows: list[Row]) -> int:
    counts = Counter(len(cells) for _, cells in rows)
    return max(counts, key=lambda width: (width > 1, counts[width], width))


def _fill(cells: list[str]) -> int:
    return sum(bool(cell.strip(PADDING)) for cell in cells)


def _figures(cells: list[str]) -> int:
    return sum(bool(_FIGURE.fullmatch(cell.strip(PADDING))) for cell in cells)


def _is_all_names(cells: list[str]) -> bool:
    names = [name for cell in cells if (name := cell.strip(PADDING))]
    is_full = len(names) * 2 > len(cells) and len(set(names)) == len(names)
    return is_full and not _figures(names) and not any(name in MARKERS for name in names)
