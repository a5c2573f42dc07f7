"""Files, and the folders and globs that list them."""

import glob
import hashlib
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path, PurePath
from stat import S_ISREG
from typing import IO

from fairpipe.base.errors import InputError, TransientError, shareable_error
from fairpipe.base.wording import did_you_mean
from fairpipe.data.sources.lakes import DELTA_LOG, refuse_tables

_CLUTTER = re.compile(
    r"\..*|~\$.*|.*\.crc|.*_\$folder\$|thumbs\.db|desktop\.ini|__macosx|(readme|license)(\.(md|txt))?"
    r"|lost\+found|_(success|temporary|(common_|spark_)?metadata|(started|committed)_.*)",
    re.IGNORECASE,
)
_ESCAPED_BYTE = re.compile(r"\\x([89a-f][0-9a-f])")
"""As `legible` writes it."""
_END_BYTES = 1 << 14


@dataclass
class Origin:
    """What is known of stored rows without reading them."""

    stamp: str
    """Changes whenever the content may have."""
    modified: datetime | None

    def sha256(self) -> str | None:
        return None

    def confirm_unchanged(self) -> None:
        """A version of a table cannot change, though a file can."""


class File(Origin, ABC):
    name: str
    path: Path | None = None
    """Where Polars can read it, if anywhere."""

    @abstractmethod
    def open(self) -> IO[bytes]: ...

    @abstractmethod
    def current_stamp(self) -> str | None:
        """None where the file has gone."""

    def sha256(self) -> str:
        digest = hashlib.sha256()
        with self.open() as stream:
            while block := stream.read(1 << 20):
                digest.update(block)
        return digest.hexdigest()

    def confirm_unchanged(self) -> None:
        if self.current_stamp() != self.stamp:
            raise changed(self.name)


class LocalFile(File):
    def __init__(self, path: Path) -> None:
        self.name, self._location = legible(path), path.absolute()
        # Polars takes only names in UTF-8, so any other file is read as a stream.
        self.path = self._location if legible(self._location) == str(self._location) else None
        try:
            status = path.stat()
            if not S_ISREG(status.st_mode):
                raise InputError(
                    f"{self.name} is not a regular file; save the data to a file first"
                )
            self.stamp = _stamp(path)
        except OSError as error:
            raise shareable_error(f"{self.name} cannot be read: {error.strerror}") from None
        self.modified = datetime.fromtimestamp(status.st_mtime, UTC)

    def open(self) -> IO[bytes]:
        try:
            return self._location.open("rb")
        except OSError as error:
            self.confirm_unchanged()
            raise shareable_error(f"{self.name} cannot be read: {error.strerror}") from None

    def current_stamp(self) -> str | None:
        try:
            return _stamp(self._location)
        except OSError:
            return None


@dataclass(frozen=True)
class Listing:
    """The files of a source, each with its path below the folder that was named."""

    description: str
    files: list[tuple[File, PurePath]]
    is_delta: bool = False


def list_local(given: str, folder: Path) -> Listing:
    if not os.path.lexists(folder / given):
        given = _ESCAPED_BYTE.sub(lambda byte: os.fsdecode(bytes.fromhex(byte[1])), given)
    path = folder / os.path.expanduser(given)  # noqa: PTH111 (pathlib raises on a name like ~$a)
    if os.path.isdir(path):  # noqa: PTH112 (pathlib raises on a name that is too long)
        if (path / DELTA_LOG).is_dir():
            return Listing(str(path), [], is_delta=True)
        return _listing(path, path, _walk(path))
    if os.path.lexists(path):
        return Listing(legible(path), [(LocalFile(path), PurePath(legible(path.name)))])
    if not is_pattern(given):
        raise shareable_error(f"{path} does not exist{_similar_name(path)}")
    pattern = PurePath(os.path.expanduser(given))  # noqa: PTH111
    root = folder / fixed_start(pattern)
    return _listing(path, root, _glob(root, pattern.relative_to(fixed_start(pattern))))


def legible(path: str | PurePath) -> str:
    """The path as text that can be printed and stored: bytes that are not UTF-8 are escaped."""
    return os.fsencode(path).decode(errors="backslashreplace")


def scheme_in(path: PurePath) -> str | None:
    """The scheme of an address that was taken for a path, and would make a folder such as `s3:`."""
    return next((part[:-1] for part in path.parts if re.fullmatch(r"[A-Za-z][\w+]+:", part)), None)


def changed(name: str) -> TransientError:
    return TransientError(f"{name} changed while it was read; run the audit again")


def is_pattern(text: str) -> bool:
    return re.search(r"[*?\[]", text) is not None


def fixed_start(pattern: PurePath) -> PurePath:
    """The folders of a glob that come before its first wildcard."""
    return next(parent for parent in pattern.parents if not is_pattern(str(parent)))


def is_data(below: PurePath) -> bool:
    return not any(_CLUTTER.fullmatch(name) for name in below.parts)


def _listing(given: Path, root: Path, found: Iterable[Path]) -> Listing:
    real = root.resolve()
    below = {path: path.relative_to(root) for path in sorted(set(found))}
    targets = {path: os.path.realpath(path) for path in below if is_data(below[path])}
    paths = [*targets]
    # A link, or the working directory, may lie inside a table.
    parents = {each.parent for path in paths for each in (path, Path(targets[path]))}
    folders = {above for parent in parents for above in (parent / "_").parents}
    refuse_tables(given, folders, os.path.isdir, _names_in)
    # A link such as `latest` would count its target's rows twice.
    links = [path for path in paths if targets[path] != str(real / below[path])]
    seen = {targets[path] for path in set(paths).difference(links)}
    for link in links:
        if targets[link] in seen:
            paths.remove(link)
        seen.add(targets[link])
    if not paths:
        raise shareable_error(f"there are no data files at {given}")
    files = [(_listed(path), PurePath(legible(below[path]))) for path in paths]
    return Listing(legible(given), files)


def _names_in(folder: Path) -> list[str]:
    return glob.glob("*", root_dir=folder)  # noqa: PTH207 (gives none where it may not enter)


def _listed(path: Path) -> File:
    try:
        return LocalFile(path)
    except InputError:
        if os.path.lexists(path):
            raise
        raise changed(legible(path)) from None


def _glob(root: Path, pattern: PurePath) -> Iterator[Path]:
    def matches(text: str) -> list[str]:
        return glob.glob(text, root_dir=root, recursive=True)  # noqa: PTH207 (follows links)

    # glob passes over a folder that it may not enter, and the audit would lack those rows.
    for folder in (match for above in pattern.parents for match in matches(f"{above}/")):
        if is_data(PurePath(folder)) and not os.access(root / folder, os.R_OK | os.X_OK):
            raise InputError(f"{root / folder} cannot be read: Permission denied")
    for path in map(root.joinpath, matches(str(pattern))):
        yield from _walk(path) if path.is_dir() else [path]


def _walk(folder: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename} cannot be read: {error.strerror}")

    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        if Path(parent).is_symlink() and Path(parent).parent.resolve().is_relative_to(
            Path(parent).resolve()
        ):
            # A link to a folder above would never end.
            folders.clear()
            continue
        folders[:] = sorted(name for name in folders if not _CLUTTER.fullmatch(name))
        yield from (Path(parent, name) for name in names)


def _similar_name(path: Path) -> str:
    try:
        return did_you_mean(path.name, [other.name for other in path.parent.iterdir()])
    except OSError:
        return ""


def _stamp(path: Path) -> str:
    """The same on every mount of the file, which its inode is not."""
    # No program can restore ctime, so it shows a rewrite that keeps the size and mtime. The ends
    # tell apart files of one tick of the clock, and hold any format's footer or checksum.
    with path.open("rb") as stream:
        status = os.fstat(stream.fileno())
        ends = hashlib.sha256(stream.read(_END_BYTES))
        stream.seek(max(status.st_size - _END_BYTES, stream.tell()))
        ends.update(stream.read(_END_BYTES))
    return f"{status.st_size}-{status.st_mtime_ns}-{status.st_ctime_ns}-{ends.hexdigest()[:16]}"
