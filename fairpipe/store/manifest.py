"""What a run says about itself."""

import json
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, ValidationError

from fairpipe.base.errors import InputError
from fairpipe.base.wording import identity
from fairpipe.statel.status import Status

FORMAT_VERSION = 1
METHODS_VERSION = 2
"""Raise it when the same counts come to give other intervals or p-values."""
MANIFEST = "manifest.json"
SUMMARY = "summary.json"
LATEST = "latest.json"
REPORT = "report.html"
CLOCK_SKEW = timedelta(minutes=5)
HIRING_CHECK = "impact ratios exist"
"""It stands in where a config has `hiring` and no check."""

# No part starts with a dot, so a stored name cannot lead out of its run.
FileName = Annotated[str, Field(pattern=r"^[\w-][\w.-]*(/[\w-][\w.-]*)*$")]


def run_stamp(as_of: datetime) -> str:
    """How the id of a run starts."""
    moment = as_of.astimezone(UTC)
    return f"{moment.year:04}{moment:%m%dT%H%M%S}Z"


def is_future(as_of: datetime, now: datetime) -> bool:
    return as_of > now + CLOCK_SKEW


class NewerFormatError(InputError):
    """A later fairpipe wrote the run."""


class Entry(BaseModel):
    """Unknown keys are ignored: adding one is no change of format."""

    model_config = ConfigDict(frozen=True, defer_build=True)


class Document(Entry):
    format_version: int = FORMAT_VERSION

    @classmethod
    def parse(cls, content: bytes, address: object) -> Self:
        try:
            found = json.loads(content)
            version = found.get("format_version") if isinstance(found, dict) else None
            if isinstance(version, int) and version > FORMAT_VERSION:
                raise NewerFormatError(
                    f"{address} has format version {version}, and this fairpipe reads up to "
                    f"version {FORMAT_VERSION}; upgrade fairpipe"
                )
            return cls.model_validate(found)
        except ValidationError as error:
            first = error.errors()[0]
            reason = f"{'.'.join(map(str, first['loc'])) or 'its content'}: {first['msg']}"
        except (ValueError, RecursionError):
            reason = "it is not JSON"
        raise InputError(f"{address} is damaged ({reason}); restore it from a copy")

    def to_bytes(self) -> bytes:
        return f"{self.model_dump_json(indent=1)}\n".encode()


class VerdictSummary(Entry):
    check: str
    status: Status
    value: float | None
    severity: Literal["error", "warn"]
    waived: bool = False


class RunSummary(Document):
    name: str
    run_id: str
    as_of: AwareDatetime
    published_at: AwareDatetime
    status: Status
    passed: bool
    is_candidate: bool
    rows: int
    verdicts: tuple[VerdictSummary, ...]
    models: dict[str, str] = {}
    """The SHA-256 of each model that was loaded or handed over, the audited one's first."""
    tags: dict[str, str] = {}

    @property
    def label(self) -> str:
        return identity(self.models, self.tags)

    @property
    def has_no_pass_mark(self) -> bool:
        """It has hiring tables and judged nothing, so “passed” would be taken for a finding."""
        return [(each.check, each.status) for each in self.verdicts] == [(HIRING_CHECK, "pass")]

    @property
    def is_history(self) -> bool:
        """It can be the latest run: it is no candidate, and was not made as of the future."""
        return not (self.is_candidate or is_future(self.as_of, self.published_at))

    @property
    def order(self) -> tuple[datetime, datetime, str]:
        return self.as_of, self.published_at, self.run_id


class Input(Entry):
    name: str
    format: str
    fingerprint: str | None
    """Of the file's size, times and ends, and of how it was read."""
    modified: AwareDatetime | None
    sha256: str | None
    """Of the bytes that were read. None for what is no file, or has changed since."""
    snapshot: str | None = None
    """The state of a database that all queries saw."""
    sql: str | None = None
    """A digest of those queries."""


class TableEntry(Entry):
    check: str | None
    """None for a table about the whole audit."""
    name: str
    file: FileName


class Hashes(Document):
    """All that reading one file needs of a manifest, whose inputs may be thousands."""

    files: dict[FileName, str] = {}


class Manifest(RunSummary):
    config: dict[str, Any]
    inputs: tuple[Input, ...]
    versions: dict[str, str]
    methods_version: int = METHODS_VERSION
    withheld_under: int = 0
    """The run says nothing of fewer people. Older runs have this only in their config."""
    seed: int
    device: str
    seconds: dict[str, float]
    warnings: tuple[str, ...]
    tables: tuple[TableEntry, ...] = ()
    files: dict[FileName, str] = {}
    """The SHA-256 of every other file of the run."""

    @classmethod
    def parse(cls, content: bytes, address: object) -> Self:
        found = super().parse(content, address)
        is_stated = "methods_version" in found.model_fields_set
        return found if is_stated else found.model_copy(update={"methods_version": 1})

    @property
    def summary(self) -> RunSummary:
        return RunSummary(**{name: getattr(self, name) for name in RunSummary.model_fields})
