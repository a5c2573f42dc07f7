"""`${NAME}` in a config's paths, and keeping the values out of all that is published or sent."""

import logging
import os
import re
from collections.abc import Mapping

_REFERENCE = re.compile(r"\$\$\{|\$\{([^}]*)\}?")
_NAME = re.compile(r"\$\{[A-Za-z_][A-Za-z0-9_]*\}")
_WILDCARD = re.compile(r"(\*\*/?|[*?]|\[[^/]+?\])")
SHORTEST_SECRET = 6
"""A shorter value, such as `eu` or `prod`, would be found in any word."""

_taken: dict[str, str] = {}
"""All that this process has expanded, for errors and logs, which belong to no one config."""


def expanded(text: str, taken: dict[str, str]) -> str:
    """`taken` gets each spelling of the values, with the reference that stands for it."""

    def value_of(found: re.Match[str]) -> str:
        if found[1] is None:
            return "${"
        if not _NAME.fullmatch(found[0]):
            raise ValueError("write a variable as ${NAME}, without a default, or $${ for the text")
        if not (value := os.environ.get(found[1], "")).strip():
            raise ValueError(f"the environment variable {found[1]} is not set, or is empty")
        # Libraries drop an address's scheme, and tidy a path.
        bare = value.partition("://")[2] or os.path.normpath(value)
        for each in (value, value.rstrip("/"), bare.rstrip("/"), bare.lstrip("~")):
            if len(each) >= SHORTEST_SECRET:
                taken[each] = _taken[each] = found[0]
        folder = _WILDCARD.split(bare.lstrip("~"))[0].rpartition("/")[0]
        if _WILDCARD.search(bare) and len(folder) >= SHORTEST_SECRET:
            for each_taken in (taken, _taken):
                each_taken.setdefault(folder, f"{found[0]}/..")
        return value

    return _REFERENCE.sub(value_of, text)


def hidden(text: str, taken: Mapping[str, str] = _taken) -> str:
    """With `${NAME}` in the place of each value.

    A file that a glob matches is `${NAME}[…]`, told from the others by what the wildcards matched.
    """
    ways = [(way, taken[v]) for v in sorted(taken, key=len, reverse=True) for way in _patterns(v)]

    def reference(found: re.Match[str]) -> str:
        name = next(name for way, name in ways if re.fullmatch(way, found[0]))
        matched = ", ".join(filter(None, found.groups()))
        return f"{name}[{matched}]" if matched else name

    return re.sub("|".join(way for way, _ in ways), reference, text) if ways else text


def _patterns(value: str) -> list[str]:
    """For the value, and for the paths that it matches as a glob."""
    # Starting at a wildcard would take in the text before the path.
    pieces = _WILDCARD.split(re.sub(rf"^{_WILDCARD.pattern}+", "", value))
    # Every file of a format shares its ending.
    fixed = re.sub(r"(\.\w+)+$", "", "".join(pieces[::2]))
    if len(fixed) < SHORTEST_SECRET or not _WILDCARD.search(value):
        return [re.escape(value)]
    stands_for = {"**/": "((?:[^/]+/)*?)", "**": "(.*?)", "*": "([^/]*?)"}
    parts = (
        stands_for.get(piece, "([^/])") if place % 2 else re.escape(piece)
        for place, piece in enumerate(pieces)
    )
    return [re.escape(value), "".join(parts)]


def _hide_in(record: logging.LogRecord) -> bool:
    if _taken:
        record.msg, record.args = hidden(record.getMessage()), ()
    return True


for _logger in ("fairpipe", "fairpipe.progress"):
    logging.getLogger(_logger).addFilter(_hide_in)
