"""Files in the buckets of a cloud."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from typing import IO, Any

from fairpipe.base.errors import InputError, TransientError
from fairpipe.data.sources.clouds import Cloud, without_keys
from fairpipe.data.sources.files import File, Listing, fixed_start, is_data, is_pattern
from fairpipe.data.sources.lakes import DELTA_LOG, refuse_tables

_LASTING = re.compile(
    r"ACCESS_DENIED|SIGNATURE|ACCESS_KEY|NO_SUCH|NOT_FOUND|not exist"
    r"|(HTTP status|code) (301|40[0134])"
    r"|PERMISSION_DENIED|UNAUTHENTICATED|Authentication|Authorization|\] 40[0134] "
)
_VERSION_FIELDS = ("etag", "generation", "last-modified")


class RemoteFile(File):
    def __init__(self, cloud: Cloud, info: Any) -> None:
        self._cloud, self._key = cloud, info.path
        self.name = f"{cloud.scheme}://{info.path}"
        self.stamp = self._stamp()
        self.modified = info.mtime.astimezone(UTC)

    def open(self) -> IO[bytes]:
        with _reaching(self.name, self._cloud):
            stream = self._cloud.client().open_input_file(self._key)
        return io.BufferedReader(_Download(stream, self.name, self._cloud))

    def current_stamp(self) -> str | None:
        try:
            return self._stamp()
        except InputError:
            return None

    def _stamp(self) -> str:
        # Times may be in whole seconds, so only the ETag or generation shows a quick rewrite.
        with (
            _reaching(self.name, self._cloud),
            self._cloud.client().open_input_file(self._key) as stream,
        ):
            about = {name.lower(): value for name, value in stream.metadata().items()}
            return repr((stream.size(), *(about[key] for key in _VERSION_FIELDS if key in about)))


class _Download(io.RawIOBase):
    """A stream whose network faults are transient errors, not signs of a damaged file."""

    def __init__(self, stream: Any, name: str, cloud: Cloud) -> None:
        self._stream, self._name, self._cloud = stream, name, cloud

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        return int(self._stream.seek(offset, whence))

    def readinto(self, buffer: Any) -> int:
        with _reaching(self._name, self._cloud):
            return int(self._stream.readinto(buffer))

    def readall(self) -> bytes:
        with _reaching(self._name, self._cloud):
            return bytes(self._stream.read())


def list_bucket(address: str, cloud: Cloud) -> Listing:
    from pyarrow.fs import FileSelector, FileType

    key = PurePosixPath(address.partition("://")[2].lstrip("/"))
    root = PurePosixPath(fixed_start(key)) if is_pattern(str(key)) else key
    if not root.parts:
        raise InputError(f"{address} names no bucket")
    with _reaching(address, cloud):
        client = cloud.client()
        if (info := client.get_file_info(str(key))).type == FileType.File:
            return Listing(address, [(RemoteFile(cloud, info), PurePosixPath(key.name))])
        if _is_folder(cloud, key / DELTA_LOG):
            return Listing(address, [], is_delta=True)
        infos = client.get_file_info(FileSelector(str(root), recursive=True, allow_not_found=True))
    found = {PurePosixPath(i.path).relative_to(root): i for i in infos if i.type == FileType.File}
    pattern = key.relative_to(root).parts
    kept = [below for below in sorted(found) if _matches(below.parts, pattern) and is_data(below)]
    if not kept:
        raise InputError(f"there are no data files at {address}")
    listed = {root / above for below in found for above in below.parents}

    def names_in(folder: PurePosixPath) -> list[str]:
        with _reaching(address, cloud):
            return [info.base_name for info in client.get_file_info(FileSelector(str(folder)))]

    refuse_tables(
        address,
        {above for below in kept for above in (root / below).parents[:-1]},
        lambda log: log in listed if root in log.parents else _is_folder(cloud, log),
        names_in,
    )
    return Listing(address, [(RemoteFile(cloud, found[below]), below) for below in kept])


def _is_folder(cloud: Cloud, key: PurePosixPath) -> bool:
    from pyarrow.fs import FileType

    # The keys may open one prefix only, and not the folders above it.
    with suppress(InputError), _reaching(str(key), cloud):
        return bool(cloud.client().get_file_info(str(key)).type == FileType.Directory)
    return False


def _matches(names: tuple[str, ...], pattern: tuple[str, ...]) -> bool:
    """As a glob on disk: `**` is any depth, and a folder that matches brings all its files."""
    if not pattern or not names:
        return not pattern
    if pattern[0] == "**":
        return _matches(names, pattern[1:]) or _matches(names[1:], pattern)
    return fnmatchcase(names[0], pattern[0]) and _matches(names[1:], pattern[1:])


@contextmanager
def _reaching(name: str, cloud: Cloud) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        cause = without_keys(str(error))
        if isinstance(error, ValueError | FileNotFoundError) or _LASTING.search(cause):
            raise InputError(
                f"{name} cannot be read: {cause}; check the address, and {cloud.to_check}"
            ) from None
        raise TransientError(f"{name} cannot be reached: {cause}") from None
