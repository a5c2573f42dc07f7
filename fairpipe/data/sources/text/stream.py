"""A text file as blocks of UTF-8, whatever its encoding and compression."""

import bz2
import codecs
import gzip
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import PurePath
from typing import IO, Any

from fairpipe.base.errors import InputError, damaged_file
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
_ZEROED = re.compile(rb"\0{256}|\0{8}\Z")
"""More than pads a cell of fixed width."""
_ENCODINGS = (
    "save the file as UTF-8, or set `encoding` in `source`, such as cp1252 (Western Windows), "
    "cp1250 (Central European), cp1251 (Cyrillic), shift_jis or utf-16-le"
)


class TextFile:
    def __init__(self, file: File, encoding: str | None) -> None:
        self.file = file
        self.is_compressed = False
        with self._bytes() as stream:
            start = stream.read(_START_BYTES)
        marked = next((name for mark, name in _MARKS.items() if start.startswith(mark)), None)
        self.has_mark = marked is not None
        self.encoding = (marked or encoding or "utf-8").removesuffix("-sig")
        self.start = self.first(_START_BYTES)
        if len(re.findall("[\0-\x08\x0e-\x19]", self.start[:1000].rstrip("\0"))) > 10:
            raise InputError(
                f"{file.name} is not a table that fairpipe reads (CSV, JSON Lines, Parquet, "
                f"Arrow or Excel); if it is text, {_ENCODINGS}"
            )

    @property
    def is_empty(self) -> bool:
        return not self.start.strip() and not any(block.strip() for block in self.blocks())

    @property
    def is_plain(self) -> bool:
        """Polars can read the file where it lies."""
        return self.encoding == "utf-8" and not self.is_compressed and self.file.path is not None

    def first(self, size: int) -> str:
        """Whole lines from the start, about this many bytes of them."""
        blocks = self.blocks(size)
        return next(blocks, b"").decode(errors="replace")

    def blocks(self, size: int | None = None) -> Iterator[bytes]:
        """Blocks that end with a line break, without the byte order mark."""
        rest, is_first, size = b"", True, size or BLOCK_BYTES
        for chunk in self._utf8(size):
            data = rest + chunk
            if is_first and len(data) >= len(codecs.BOM_UTF8):
                data, is_first = data.removeprefix(codecs.BOM_UTF8), False
            if 0 in chunk and _ZEROED.search(data if len(chunk) < size else data + b"."):
                raise InputError(
                    f"{self.file.name} has a stretch of zero bytes, as a crash or a full disk "
                    "leaves in place of rows; write the file again"
                )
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
        line, is_confirmed = 1, self.encoding.startswith("utf")
        with self._bytes() as stream:
            if self.encoding == "utf-8":
                yield from iter(lambda: stream.read(size), b"")
                return
            try:
                while chunk := stream.read(size):
                    if not (is_confirmed or chunk.isascii()):
                        self._refuse_if_utf8(chunk)
                        is_confirmed = True
                    data = decoder.decode(chunk).encode()
                    line += data.count(b"\n")
                    yield data
                yield decoder.decode(b"", final=True).encode()
            except UnicodeError as error:
                if isinstance(error, UnicodeDecodeError):
                    line += error.object[: error.start].count(b"\n")
                raise self.undecodable(line) from None

    def _refuse_if_utf8(self, chunk: bytes) -> None:
        """Read in the encoding of the files beside it, each accented name would become another."""
        with suppress(UnicodeDecodeError):
            if not codecs.getincrementaldecoder("utf-8")().decode(chunk).isascii():
                raise InputError(
                    f"{self.file.name} is in UTF-8, but `encoding` says {self.encoding}; "
                    "save all files as UTF-8, and leave `encoding` out"
                )

    def undecodable(self, line: int) -> InputError:
        return InputError(
            f"{self.file.name}, line {line:,}: the text is not valid {self.encoding}; {_ENCODINGS}"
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
            raise damaged_file(self.file.name, error, "cut short") from None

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
