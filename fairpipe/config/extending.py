"""A config that `extends` others, as one document."""

import os
from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from itertools import count
from pathlib import Path
from typing import Any

from fairpipe.base.environment import expanded
from fairpipe.base.errors import ConfigError, naming
from fairpipe.config.document import read_document
from fairpipe.config.places import seen_from_elsewhere

MOST_FILES = 50


def extended(document: Any, path: Path | None) -> Any:
    """`path` is the document's file. Without one, paths start from the working directory."""
    if not isinstance(document, Mapping) or document.get("extends") is None:
        return document
    with naming(str(path or "the config")):
        return reduce(_over, _layers(document, [path] if path else [], count(1), set()))


def _layers(
    document: Mapping[str, Any], chain: Sequence[Path], files: Iterator[int], seen: set[str]
) -> Iterator[dict[str, Any]]:
    """Each file once, before all that extend it. A second time it would undo their changes."""
    named = document.get("extends")
    for entry in named if isinstance(named, list) else [] if named is None else [named]:
        written, path = _located(entry, chain)
        if next(files) > MOST_FILES:
            raise ConfigError(f"`extends` leads to more than {MOST_FILES} files; merge some")
        if (real := os.path.realpath(path)) in seen:
            continue
        seen.add(real)
        if not isinstance(base := read_document(path), Mapping):
            raise ConfigError(f"{path}, which it extends, must be a mapping of keys to values")
        for layer in _layers(base, [*chain, path], files, seen):
            yield seen_from_elsewhere(layer, os.path.dirname(written))  # noqa: PTH120
    yield {key: value for key, value in document.items() if key != "extends"}


def _located(entry: object, chain: Sequence[Path]) -> tuple[str, Path]:
    """As it leads there from the file that names it, and from anywhere."""
    if not isinstance(entry, str | os.PathLike) or not str(entry).strip():
        raise ConfigError("`extends` must be the path of a config, or a list of them")
    try:
        written = expanded(os.fspath(entry), {})
    except ValueError as error:
        raise ConfigError(f"extends: {error}") from None
    if "://" in written:
        raise ConfigError("`extends` must name a local file, not an address")
    path = (chain[-1].parent if chain else Path()) / Path(written).expanduser()
    if os.path.realpath(path) in map(os.path.realpath, chain):
        cycle = " extends ".join(each.name for each in (*chain, path))
        raise ConfigError(f"`extends` makes a cycle: {cycle}; remove one of them")
    # A folder from the environment stays a reference, which the manifest may hold.
    is_whole = Path(os.fspath(entry)).name == path.name
    return os.fspath(entry) if is_whole else written.replace("${", "$${"), path


def _over(base: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    whole: dict[str, Any] = _merged(base, own)
    theirs, ours = base.get("checks"), own.get("checks") or []
    if isinstance(theirs, list) and isinstance(ours, list):
        whole["checks"] = [*theirs]
        places = {name: place for place, each in enumerate(theirs) if (name := _name(each))}
        for check in ours:
            # A name that a file gives twice is left for validation to refuse.
            if (place := places.pop(_name(check), None)) is None:
                whole["checks"].append(check)
            else:
                whole["checks"][place] = _merged(theirs[place], check)
    return whole


def _name(check: object) -> str:
    return str(check.get("name", "")) if isinstance(check, Mapping) else ""


def _merged(base: Any, own: Any) -> Any:
    """Mappings merge, anything else is replaced, and null takes an inherited key away."""
    if not (isinstance(base, Mapping) and isinstance(own, Mapping)):
        return own
    whole = {**base, **{key: _merged(base.get(key), value) for key, value in own.items()}}
    return {k: v for k, v in whole.items() if not (v is None and k in base and k in own)}
