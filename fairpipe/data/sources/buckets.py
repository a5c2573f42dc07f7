"""Files on S3 and on servers that speak its protocol."""

import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import PurePosixPath
from typing import IO, Any

from fairpipe.base.errors import InputError, TransientError
from fairpipe.data.sources.files import (
    File,
    Listing,
    fixed_start,
    inside_delta,
    is_data,
    is_pattern,
)
from fairpipe.data.sources.spec import SourceSpec

_KEYS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
_LASTING = re.compile(
    r"ACCESS_DENIED|SIGNATURE|ACCESS_KEY|NO_SUCH|NOT_FOUND|not exist"
    r"|(HTTP status|code) (301|40[0134])"
)


@dataclass(frozen=True)
class Server:
    """Credentials stay in the environment, so that a pickled part holds none."""

    endpoint: str | None
    region: str | None

    @classmethod
    def of(cls, spec: SourceSpec) -> "Server":
        endpoint = spec.endpoint or _first("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL")
        region = spec.region or _first("AWS_REGION", "AWS_DEFAULT_REGION")
        return cls(endpoint, region or ("us-east-1" if endpoint else None))

    @property
    def is_anonymous(self) -> bool:
        """Amazon's search for credentials would ask the instance's metadata service in vain."""
        return self.endpoint is not None and not _first(
            "AWS_ACCESS_KEY_ID", "AWS_PROFILE", "AWS_WEB_IDENTITY_TOKEN_FILE"
        )

    def client(self) -> Any:
        return _client(self, *map(_first, _KEYS))

    def storage_options(self) -> dict[str, str]:
        """For delta-rs and Polars, which read the keys from the environment themselves."""
        options = {
            "aws_endpoint_url": self.endpoint,
            "aws_region": self.region,
            "aws_allow_http": "true" if (self.endpoint or "").startswith("http:") else None,
            "aws_skip_signature": "true" if self.is_anonymous else None,
        }
        return {name: value for name, value in options.items() if value is not None}


class RemoteFile(File):
    def __init__(self, server: Server, info: Any) -> None:
        self._server, self._key = server, info.path
        self.name = f"s3://{info.path}"
        self.stamp = self._stamp()
        self.modified = info.mtime.astimezone(UTC)

    def open(self) -> IO[bytes]:
        with _reaching(self.name):
            return io.BufferedReader(
                _Download(self._server.client().open_input_file(self._key), self)
            )

    def current_stamp(self) -> str | None:
        try:
            return self._stamp()
        except InputError:
            return None

    def _stamp(self) -> str:
        # Times on S3 are in whole seconds, so only the ETag shows a quick rewrite.
        with _reaching(self.name), self._server.client().open_input_file(self._key) as stream:
            about = stream.metadata()
            return repr((stream.size(), about.get("ETag"), about.get("Last-Modified")))


class _Download(io.RawIOBase):
    """A stream whose network faults are transient errors, not signs of a damaged file."""

    def __init__(self, stream: Any, file: File) -> None:
        self._stream, self._name = stream, file.name

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        return int(self._stream.seek(offset, whence))

    def readinto(self, buffer: Any) -> int:
        with _reaching(self._name):
            return int(self._stream.readinto(buffer))

    def readall(self) -> bytes:
        with _reaching(self._name):
            return bytes(self._stream.read())


def list_bucket(address: str, server: Server) -> Listing:
    from pyarrow.fs import FileSelector, FileType

    key = PurePosixPath(address.partition("://")[2].lstrip("/"))
    root = PurePosixPath(fixed_start(key)) if is_pattern(str(key)) else key
    if not root.parts:
        raise InputError(f"{address} names no bucket")
    with _reaching(address):
        client = server.client()
        if (info := client.get_file_info(str(key))).type == FileType.File:
            return Listing(address, [(RemoteFile(server, info), PurePosixPath(key.name))])
        if _is_delta(client, key):
            return Listing(address, [], is_delta=True)
        infos = client.get_file_info(FileSelector(str(root), recursive=True, allow_not_found=True))
    found = {PurePosixPath(i.path).relative_to(root): i for i in infos if i.type == FileType.File}
    pattern = key.relative_to(root).parts
    kept = [below for below in sorted(found) if _matches(below.parts, pattern) and is_data(below)]
    if not kept:
        raise InputError(f"there are no data files at {address}")
    tables = {log.parent for below in found for log in below.parents if log.name == "_delta_log"}
    if any(not tables.isdisjoint(below.parents) for below in kept) or any(
        _is_delta(client, above) for above in root.parents[:-1]
    ):
        raise inside_delta(address)
    return Listing(address, [(RemoteFile(server, found[below]), below) for below in kept])


def _is_delta(client: Any, folder: PurePosixPath) -> bool:
    from pyarrow.fs import FileType

    # The keys may open one prefix only, and not the folders above it.
    with suppress(InputError), _reaching(f"s3://{folder}"):
        return bool(client.get_file_info(f"{folder}/_delta_log").type == FileType.Directory)
    return False


def _matches(names: tuple[str, ...], pattern: tuple[str, ...]) -> bool:
    """As a glob on disk: `**` is any depth, and a folder that matches brings all its files."""
    if not pattern or not names:
        return not pattern
    if pattern[0] == "**":
        return _matches(names, pattern[1:]) or _matches(names[1:], pattern)
    return fnmatchcase(names[0], pattern[0]) and _matches(names[1:], pattern[1:])


@contextmanager
def _reaching(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        cause = without_keys(str(error))
        if isinstance(error, ValueError | FileNotFoundError) or _LASTING.search(cause):
            raise InputError(
                f"{name} cannot be read: {cause}; check the address, the region, "
                "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
            ) from None
        raise TransientError(f"{name} cannot be reached: {cause}") from None


def without_keys(message: str) -> str:
    for key in filter(None, map(_first, _KEYS)):
        message = message.replace(key, "***")
    return message


@lru_cache(maxsize=8)
def _client(server: Server, key: str | None, secret: str | None, token: str | None) -> Any:
    from pyarrow.fs import S3FileSystem

    return S3FileSystem(
        endpoint_override=server.endpoint,
        region=server.region,
        access_key=key,
        secret_key=secret,
        session_token=token,
        anonymous=server.is_anonymous,
        connect_timeout=10,
        request_timeout=60,
    )


def _first(*variables: str) -> str | None:
    return next(filter(None, map(os.environ.get, variables)), None)
