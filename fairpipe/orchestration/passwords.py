"""The passwords of the servers that we start. A flow's parameters can name code to run."""

import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from prefect.settings import get_current_settings


def new_password() -> str:
    """As Prefect's `user:password`. One that the user has set for servers is kept."""
    chosen = get_current_settings().server.api.auth_string
    return (chosen and chosen.get_secret_value()) or f"fairpipe:{secrets.token_urlsafe(24)}"


@contextmanager
def on_file(password: str, address: str) -> Iterator[Path]:
    """Where its owner's other programs find the password, for as long as the server runs."""
    path = _file(address)
    # A new file, so that only its owner can ever have opened it.
    descriptor, draft = tempfile.mkstemp(dir=path.parent)
    with os.fdopen(descriptor, "w") as file:
        file.write(password)
    Path(draft).replace(path)
    try:
        yield path
    finally:
        path.unlink(missing_ok=True)


def filed_for(address: str) -> str | None:
    """The password of this user's `fairpipe serve`, if that is what the address names."""
    if urlsplit(address).hostname not in ("127.0.0.1", "localhost"):
        return None
    try:
        return _file(address).read_text()
    except FileNotFoundError:
        return None


def _file(address: str) -> Path:
    return get_current_settings().home / f"fairpipe-{urlsplit(address).port}.password"
