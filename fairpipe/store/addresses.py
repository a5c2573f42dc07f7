"""From an output's address to the place that it names."""

import os
from pathlib import Path
from urllib.parse import urlsplit

from fairpipe.base.errors import ConfigError
from fairpipe.data.sources.files import scheme_in
from fairpipe.store.bucket import Bucket
from fairpipe.store.folder import Folder
from fairpipe.store.place import Place


def place_at(address: str | os.PathLike[str]) -> Place:
    text = os.fspath(address)
    scheme, is_url, rest = text.partition("://")
    if not is_url:
        if meant := scheme_in(Path(text)):
            raise ConfigError(
                f"{text} looks like an address with one slash too few; "
                f"write {meant}://, as text and not as a pathlib.Path"
            )
        return Folder(Path(text).expanduser().absolute())
    if scheme == "file":
        from urllib.request import url2pathname

        return Folder(Path(url2pathname(urlsplit(text).path)))
    if scheme != "s3":
        raise ConfigError(f"runs are kept in a folder or at an s3:// address, not at {scheme}://")
    if not rest.strip("/") or "@" in rest.partition("/")[0]:
        raise ConfigError(
            "write the address as s3://bucket/folder; credentials go in AWS_ACCESS_KEY_ID "
            "and AWS_SECRET_ACCESS_KEY"
        )
    return Bucket(rest.strip("/"))
