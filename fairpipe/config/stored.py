"""A config as a run stores it: without who is notified, or any value that may be a secret."""

import hashlib
import json
import re
from collections.abc import Mapping
from functools import cache
from typing import Any

from fairpipe.base.environment import hidden
from fairpipe.config.model import Config
from fairpipe.config.operations import OperationSettings
from fairpipe.config.places import PLACES, changed

_DIGEST = re.compile(r"digest:[0-9a-f]{16}")


def stored_config(config: Config, environment: Mapping[str, str]) -> dict[str, Any]:
    private = set(OperationSettings.model_fields) - {"schedule"}
    whole = config.model_dump(mode="json", by_alias=True, exclude_defaults=True, exclude=private)
    stored: dict[str, Any] = concealed(
        changed(whole, PLACES, lambda text, _: hidden(text, environment))
    )
    return stored


def concealed(part: Any) -> Any:
    """No name tells a secret from a setting, so each option's value becomes a digest."""
    if isinstance(part, list):
        return [*map(concealed, part)]
    if not isinstance(part, dict):
        return part
    part = {key: concealed(value) for key, value in part.items()}
    if "function" in part and isinstance(options := part.get("options"), dict):
        part["options"] = {name: slow_digest(name, value) for name, value in options.items()}
    if "database" in part and isinstance(part.get("query"), str):
        part["query"] = slow_digest("query", part["query"])
    return part


def slow_digest(name: str, value: Any) -> str:
    if isinstance(value, str) and _DIGEST.fullmatch(value):
        return value
    return f"digest:{_slow_hash(name, json.dumps(value, sort_keys=True))}"


@cache
def _slow_hash(name: str, text: str) -> str:
    """Slow, so that trying all likely passwords or numbers is costly."""
    salt = f"fairpipe {name!a}".encode()
    return hashlib.scrypt(text.encode(), salt=salt, n=2**14, r=8, p=1, dklen=8).hex()
