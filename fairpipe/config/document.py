"""A config file as plain data: YAML, read so that text stays text."""

import codecs
import json
import re
from collections import Counter
from collections.abc import Hashable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import yaml

from fairpipe.base.errors import ConfigError

MAX_BYTES = 1 << 20
MAX_VALUES = 200_000
MAX_DEPTH = 40


class _Loader(yaml.SafeLoader):
    """YAML 1.1 reads `no` as false, `010` as 8 and `1:30` as 90. Here they are text."""

    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen: dict[Any, str] = {}
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                # To Python, 1, 1.0 and true are one key.
                value = self.construct_object(key)
                if (first := seen.get(key.value, seen.get(value))) is not None:
                    problem = (
                        f"the key {first!r} occurs twice; keep one"
                        if first == key.value
                        else f"the key {key.value} would replace {first}; put both in quotes"
                    )
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen[key.value] = seen[value] = key.value
        return super().construct_mapping(node, deep)


for _tag, _pattern in {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9][0-9]{0,30})",
    "float": r"[-+]?(\.[0-9]+|(0|[1-9][0-9]*)(\.[0-9]*)?)([eE][-+]?[0-9]+)?",
    "merge": r"<<",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"(?:{_pattern})$"), None)


def read_document(path: Path) -> Any:
    text = _read_text(path)
    # JSON may hold tabs and surrogate pairs, which YAML does not read.
    if text.lstrip().startswith("{"):
        with suppress(ValueError, RecursionError):
            return json.loads(text, object_pairs_hook=partial(_without_repeats, path))
    try:
        loader = _Loader(text)
        node = loader.get_single_node()
        if node is None:
            return None
        _limit_expansion(node, path)
        return loader.construct_document(node)
    except yaml.MarkedYAMLError as error:
        raise ConfigError(_explain(error, path, text)) from None
    except (yaml.YAMLError, ValueError, KeyError, AttributeError) as error:
        raise ConfigError(f"{path} is not YAML: {error}") from None
    except RecursionError:
        raise ConfigError(f"{path} nests more than {MAX_DEPTH} levels deep") from None


def _without_repeats(path: Path, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise ConfigError(f"{path}: the key {key!r} occurs twice; keep one")
    return dict(pairs)


def _read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_BYTES + 1)
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise ConfigError(f"the config {path} cannot be read: {reason}") from None
    if len(raw) > MAX_BYTES:
        raise ConfigError(f"{path} is over 1 MiB, the limit for a config; is it a data file?")
    is_wide = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return raw.decode("utf-16" if is_wide else "utf-8-sig")
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not text in UTF-8; save it as UTF-8") from None


def _limit_expansion(root: yaml.Node, path: Path) -> None:
    """Aliases can make a few lines stand for billions of values, or for themselves."""
    pending, count = [(root, 0)], 0
    while pending:
        node, depth = pending.pop()
        count += 1
        if count > MAX_VALUES or depth > MAX_DEPTH:
            raise ConfigError(
                f"with its aliases written out, {path} holds more than {MAX_VALUES:,} values or "
                f"{MAX_DEPTH} levels; use fewer aliases"
            )
        if isinstance(node, yaml.MappingNode):
            pending.extend((part, depth + 1) for pair in node.value for part in pair)
        elif isinstance(node, yaml.SequenceNode):
            pending.extend((part, depth + 1) for part in node.value)


def _explain(error: yaml.MarkedYAMLError, path: Path, text: str) -> str:
    mark, problem = error.problem_mark, error.problem or "this is not YAML"
    if mark is None:
        return f"{path}: {problem}"
    nearby = text.splitlines()[max(mark.line - 1, 0) : mark.line + 1]
    if any("\u00a0" in line for line in nearby):
        problem = "a no-break space stands here or in the line above; type a plain space"
    elif any(line.lstrip().startswith(("//", "```")) for line in nearby):
        problem = "a line starts with // or ```; remove it, or start it with # for a comment"
    elif "mapping values are not allowed" in problem:
        problem = "a value that holds ': ' needs quotes around it, or this line is indented wrongly"
    elif "'\\t'" in problem:
        problem = "YAML does not allow a tab here; use spaces"
    elif "'`'" in problem:
        problem = "a value that starts with a back quote needs quotes around it"
    elif "escape" in problem:
        problem = "a backslash in double quotes starts an escape; use single quotes or /"
    return f"{path}, line {mark.line + 1}, column {mark.column + 1}: {problem}"
