"""Folders that hold a table, whose files are not its rows: some are replaced or uncommitted."""

import re
from collections.abc import Callable, Iterable
from pathlib import PurePath
from typing import NamedTuple, TypeVar

from fairpipe.base.errors import InputError

DELTA_LOG = "_delta_log"
ICEBERG_METADATA = re.compile(r".*\.metadata\.json(\.gz)?")
_EXPORT = "export its current rows to Parquet files in another folder"

Folder = TypeVar("Folder", bound=PurePath)


class _Kind(NamedTuple):
    name: str
    log: str
    """The folder, directly under the table's, that says which files count."""
    remedy: str
    entry: str | None = None
    """What some file in it is called, where the folder's own name is an everyday word."""


_KINDS = (
    _Kind("a Delta table", DELTA_LOG, "give that table's own folder"),
    _Kind(
        "an Iceberg table",
        "metadata",
        "give `catalog` and `table`, or as `path` the current metadata/*.metadata.json file",
        r"(v\d+|\d+-[\w-]+)(\.gz)?\.metadata\.json(\.gz)?",
    ),
    _Kind("a Hudi table", ".hoodie", _EXPORT),
    _Kind("a Paimon table", "snapshot", _EXPORT, r"snapshot-\d+"),
    _Kind("a Spark stream's output", "_spark_metadata", _EXPORT),
)


def refuse_tables(
    given: object,
    folders: Iterable[Folder],
    is_folder: Callable[[Folder], bool],
    names_in: Callable[[Folder], Iterable[str]],
) -> None:
    """`folders` are all those above the files that `given` lists."""
    for folder in sorted(folders):
        for kind in _KINDS:
            if is_folder(log := folder / kind.log) and (
                kind.entry is None or any(re.fullmatch(kind.entry, name) for name in names_in(log))
            ):
                raise InputError(
                    f"{given} takes in part of {kind.name}, whose files may hold deleted or "
                    f"uncommitted rows (see {log}); {kind.remedy}"
                )
