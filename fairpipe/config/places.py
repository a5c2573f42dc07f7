"""The values of a config that name a place: a path, or an address."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from fairpipe.base.environment import expanded
from fairpipe.base.errors import ConfigError, list_problems

_SOURCES = ("source", "join.source", "baseline.source")
_PATHS = (
    *(source + key for source in _SOURCES for key in ("", ".path", ".database")),
    *("relations.*.sources", "models.*.path", "output", "great_expectations", "trigger.root"),
)
PLACES = (*_PATHS, *(f"{source}.endpoint" for source in _SOURCES), "dask.address", "report_url")


def with_environment(document: Any, origin: str) -> tuple[Any, dict[str, str]]:
    """With each `${NAME}` filled in, and the values that were taken."""
    taken: dict[str, str] = {}
    problems = []

    def filled(text: str, key: str) -> str:
        try:
            return expanded(text, taken)
        except ValueError as error:
            problems.append(f"{key}: {error}")
            return text

    document = changed(document, PLACES, filled)
    if problems:
        raise ConfigError(list_problems(origin, problems))
    return document, taken


def seen_from_elsewhere(document: Any, folder: str) -> Any:
    """With `folder`, which leads to the document's own, before each relative path."""

    def moved(text: str, _: str) -> str:
        try:
            path = expanded(text, {})
        except ValueError:
            # It is refused later, unless another file replaces it.
            return text
        is_address = "://" in path or path.startswith("models:/")
        is_fixed = is_address or Path(path).expanduser().is_absolute() or not path.strip()
        return text if is_fixed else os.path.join(folder, text)  # noqa: PTH118 (Path drops a //)

    return changed(document, _PATHS, moved)


def changed(document: Any, keys: Sequence[str], change: Callable[[str, str], str]) -> Any:
    """A copy in which each text under these keys has been changed."""

    def under(part: Any, steps: Sequence[str], key: str) -> Any:
        if isinstance(part, list):
            return [under(each, steps, key) for each in part]
        if not steps:
            is_text = isinstance(part, str | os.PathLike)
            return change(os.fspath(part), key) if is_text else part
        if not isinstance(part, Mapping):
            return part
        return {
            name: under(each, steps[1:], key) if steps[0] in (name, "*") else each
            for name, each in part.items()
        }

    for key in keys:
        document = under(document, key.split("."), key)
    return document
