"""A text file as blocks of UTF-8, whatever its encoding and compression."""

import bz2
import codecs
import gzip
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import PurePath
from typing import IO, Any

from fairpipe.base.errors import InputError
from fairpipe.base.notices import Notice, notice
from fairpipe.data.sources.files import File, is_data

BLOCK_BYTES = 1 << 20
_START_BYTES = 1 << 15
_LONGEST_LINE = 1 << 26
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
_DAMAGE = (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, gzip.BadGzipFile)
UNDECODED = re.compile("[\udc80-\udcff]")
"""What the `surrogateescape` handler leaves for bytes that are not UTF-8."""


class TextFile:
    def __init__(self, file: File, encoding: str | None) -> None:
        self.file = file
        self.is_compressed = False
        with self._bytes() as stream:
            start = stream.read(_START_BYTES)
        marked = next((name for mark, name in _MARKS.items() if start.startswith(mark)), None)
        self.has_mark = marked is not None
        self._is_certain = bool(marked or encoding)
        self.encoding = marked or encoding or _wide_encoding(start) or "utf-8"
        if self.encoding == "utf-8-sig":
            self.encoding = "utf-8"
        self.fall_back_if_legacy(start[: start.rfind(b"\n") + 1] or start)
        self.start = self.first(_START_BYTES)
        if len(re.findall("[\0-\x08\x0e-\x19]", self.start[:1000].rstrip("\0"))) > 10:
            raise InputError(
                f"{file.name} is not a table that fairpipe reads "
                "(CSV, JSON Lines, Parquet, Arrow or Excel)"
            )

    @property
    def is_empty(self) -> bool:
        return not self.start.strip() and not any(block.strip() for block in self.blocks())

    @property
    def is_plain(self) -> bool:
        """Polars can read the file where it lies."""
        return self.encoding == "utf-8" and not self.is_compressed and self.file.path is not None

    @property
    def notices(self) -> tuple[Notice, ...]:
        if self.encoding == "cp1252" and not self._is_certain:
            return (notice("windows_encoding"),)
        return ()

    def fall_back_if_legacy(self, data: bytes) -> bool:
        """Switch to Windows-1252 if these bytes are not UTF-8, not even in part."""
        if self._is_certain or self.encoding != "utf-8" or data.isascii():
            return False
        self._is_certain = not data.decode(errors="ignore").isascii()
        if not self._is_certain:
            self.encoding = "cp1252"
        return not self._is_certain

    def first(self, size: int) -> str:
        """Whole lines from the start, about this many bytes of them."""
        blocks = self.blocks(size)
        return next(blocks, b"").decode(errors="replace")

    def blocks(self, size: int | None = None) -> Iterator[bytes]:
        """Blocks that end with a line break, without the byte order mark."""
        rest, is_first = b"", True
        for chunk in self._utf8(size or BLOCK_BYTES):
            data = rest + chunk
            if is_first and len(data) >= len(codecs.BOM_UTF8):
                data, is_first = data.removeprefix(codecs.BOM_UTF8), False
            end = data.rfind(b"\n") + 1 or data.rfind(b"\r", 0, -1) + 1
            rest = data[end:]
            if end:
                yield data[:end]
            elif len(rest) > _LONGEST_LINE:
                raise InputError(f"{self.file.name} has a line of over {_LONGEST_LINE >> 20} MB")
        if rest:
            yield rest + b"\n"

    def _utf8(self, size: int) -> Iterator[bytes]:
        decoder = codecs.getincrementaldecoder(self.encoding)()
        line = 1
        with self._bytes() as stream:
            if self.encoding == "utf-8":
                yield from iter(lambda: stream.read(size), b"")
                return
            try:
                while chunk := stream.read(size):
                    data = decoder.decode(chunk).encode()
                    line += data.count(b"\n")
                    yield data
                yield decoder.decode(b"", final=True).encode()
            except UnicodeError as error:
                if isinstance(error, UnicodeDecodeError):
                    line += error.object[: error.start].count(b"\n")
                raise self.undecodable(line) from None

    def undecodable(self, line: int) -> InputError:
        return InputError(
            f"{self.file.name}, line {line:,}: the text is not valid {self.encoding}; "
            "save the file as UTF-8, or set `encoding` in `source`"
        )

    @contextmanager
    def _bytes(self) -> Iterator[IO[bytes]]:
        try:
            with ExitStack() as stack:
                stream = stack.enter_context(self.file.open())
                if (inner := self._unpack(stream)) is not None:
                    self.is_compressed = True
                    stream = stack.enter_context(inner)
                yield stream
        except _DAMAGE as error:
            raise InputError(f"{self.file.name} is damaged or cut short: {error}") from None

    def _unpack(self, stream: IO[bytes]) -> Any:
        start = stream.read(10)
        stream.seek(0)
        if start.startswith(b"\x1f\x8b"):
            return gzip.open(stream)
        if re.match(rb"BZh\d1AY&SY", start):
            return bz2.open(stream)
        if start.startswith(b"\xfd7zXZ"):
            return lzma.open(stream)
        if start.startswith(b"\x28\xb5\x2f\xfd"):
            import pyarrow as pa

            return pa.CompressedInputStream(stream, "zstd")
        if start.startswith(b"PK\x03\x04"):
            archive = zipfile.ZipFile(stream)
            inside = [
                m for m in archive.infolist() if not m.is_dir() and is_data(PurePath(m.filename))
            ]
            try:
                (member,) = inside
                return archive.open(member)
            except (ValueError, RuntimeError):
                raise InputError(
                    f"{self.file.name} must hold one file, with no password; unzip it first"
                ) from None
        return None


def _wide_encoding(start: bytes) -> str | None:
    """UTF-16 without its mark: every other byte of Western text is zero."""
    even, odd = start[0:400:2], start[1:400:2]
    if odd.count(0) > len(odd) / 2 > even.count(0):
        return "utf-16-le"
    return "utf-16-be" if even.count(0) > len(even) / 2 > odd.count(0) else None
