import csv
import gzip
import io
import random
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fairpipe.base.errors import InputError
from tests.support import inner
from tests.support.sources import CLEAN, FRAME, WANTED, Wanted, read

CELLS = st.text('ab0,;"\n\r \té', max_size=4)


def as_csv(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


@settings(max_examples=300)
@given(
    st.lists(st.lists(CELLS, min_size=2, max_size=4), min_size=1, max_size=3),
    st.integers(1, 30),
    st.sampled_from([1, 2, 150]),
)
def test_the_shape_check_agrees_with_the_csv_module(rows, repeats, length):
    rows = [["x" * length, "y", "z"]] * repeats + rows + [["x", "y", "z"]] * (repeats % 3)
    shape = inner.shape_of_csv(as_csv(rows).encode(), ",", 3)
    if any(len(row) != 3 or not "".join(row).strip() for row in rows):
        assert shape is None
    elif all(set("".join(row)) & set("ab0;é") for row in rows):
        cells = [cell for row in rows for cell in row]
        count, quirks = shape
        assert count == len(rows)
        assert "PADDING" in quirks or all(cell == cell.strip() for cell in cells)
        assert "LEADING_ZERO" in quirks or not any(cell.startswith("00") for cell in cells)


@pytest.mark.slow
@settings(max_examples=100)
@given(
    rows=st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=12),
    separator=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    encoding=st.sampled_from(["utf-8", "utf-16", "cp1252"]),
    block=st.sampled_from([5, 64, 1 << 20]),
)
def test_whatever_the_csv_module_writes_is_read_back(
    tmp_path_factory, rows, separator, quoting, encoding, block
):
    path = tmp_path_factory.getbasetemp() / "written.csv"
    path.write_bytes(
        as_csv([("x", "y"), *rows], delimiter=separator, quoting=quoting).encode(encoding)
    )
    stripped = [tuple(cell.strip() or None for cell in row) for row in rows]
    with pytest.MonkeyPatch.context() as patch:
        inner.set_size(patch, "text block", block)
        found = read(path, Wanted(names=frozenset("xy")), text=["x", "y"], encoding=encoding)
    assert found.rows() == [row for row in stripped if any(row)]


def parquet_bytes():
    buffer = io.BytesIO()
    FRAME.write_parquet(buffer)
    return buffer.getvalue()


SEEDS = {
    "csv": CLEAN.encode(),
    "semicolons": b'sep=;\r\nTitle\r\ny;s;g;t\r\n1;"0,5";a;24/03/2026\r\n0;1.000,5;b;1/2/2026\r\n',
    "utf-16": CLEAN.encode("utf-16"),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "json lines": FRAME.write_ndjson().encode(),
    "json": FRAME.write_json().encode(),
    "parquet": parquet_bytes(),
}
SCRAPS = [bytes([byte]) for byte in b'",;\t\r\n\0 %.-0{}[]:\\\xe9\xff'] + [
    b"\xef\xbb\xbf",
    b"NA",
    b"",
]
NEEDS = [WANTED, Wanted(everything=True), Wanted(times=frozenset("t"), everything=True)]


def mutations(seed, count):
    chance = random.Random(seed)
    for _ in range(count):
        data = bytearray(SEEDS[seed])
        for _ in range(chance.randint(1, 4)):
            at = chance.randrange(len(data) + 1)
            data[at : at + chance.choice([0, 0, 1, 1, 3, 999])] = chance.choice(SCRAPS)
        yield bytes(data), chance.choice(NEEDS)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.slow
def test_a_mangled_file_raises_only_our_own_errors(save, seed):
    for data, wanted in mutations(seed, 80):
        with suppress(InputError):
            read(save(data), wanted)
