"""Data as people keep it, read as typed lazy frames."""

from fairpipe.data.sources.databases.opening import Databases
from fairpipe.data.sources.opening import open_source, source_from_table
from fairpipe.data.sources.part import Part
from fairpipe.data.sources.source import Source
from fairpipe.data.sources.spec import SourceSpec, Wanted

__all__ = [
    "Databases",
    "Part",
    "Source",
    "SourceSpec",
    "Wanted",
    "open_source",
    "source_from_table",
]
