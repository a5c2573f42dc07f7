"""What a config says of a source, and what an audit needs from it."""

import codecs
import os
import re
import unicodedata
from dataclasses import dataclass
from typing import Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, field_validator, model_validator

from fairpipe.base.addresses import holds_password
from fairpipe.base.schema import Section
from fairpipe.data.sources.files import legible
from fairpipe.data.spelling import listed

Format = Literal["csv", "jsonl", "parquet", "arrow", "excel", "delta"]

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "space": " "}
_PLACE_KEYS = ("database", "query", "password_env", "timeout", "catalog", "table")


@dataclass(frozen=True)
class Wanted:
    """The columns that an audit may use, spelt as in its config."""

    names: frozenset[str] = frozenset()
    numbers: frozenset[str] = frozenset()
    times: frozenset[str] = frozenset()
    everything: bool = False
    codes: frozenset[str] = frozenset()
    """Those that name groups, classes or cases, where 1.1 is not 1.10."""
    classes: frozenset[str] = frozenset()
    """Those whose names must match each other's."""
    dates: frozenset[str] = frozenset()
    """Those that are compared or ordered: as times, if they look like times."""
    others_are_codes: bool = False
    """The columns that are not named serve only to tell rows apart."""

    def is_code(self, name: str) -> bool:
        return name in self.codes or (self.others_are_codes and name not in self.named)

    @property
    def named(self) -> frozenset[str]:
        return self.names | self.numbers | self.times

    def takes(self, header: str) -> bool:
        """Whether the column may be needed, whole or for a value inside it."""
        starts = tuple(fold(header) + mark for mark in ".[")
        return self.everything or any(f"{fold(name)}.".startswith(starts) for name in self.named)


class SourceSpec(Section):
    """A path, or a mapping with options. What is left out is worked out from the data."""

    # A mistyped value may be a URL with a password in it.
    model_config = Section.model_config | {"hide_input_in_errors": True}

    path: str | None = Field(None, min_length=1)
    """A file, a folder, a glob, or an s3://, gs:// or az:// address."""
    format: Format | None = None
    """The format, where the file's first bytes do not tell it."""
    separator: str | None = None
    """The character between cells, or `tab`."""
    quote: str = Field('"', pattern=r"^(none|[\"'`^~$%*#@!])$")
    """The character around a cell that holds the separator, or `none`."""
    escape: str | None = Field(None, pattern=r"^[\\\"'`^~/?]$")
    """The character that makes the next one literal, such as a backslash."""
    encoding: str | None = None
    """The text encoding, such as cp1250 or shift_jis."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, which settles what 1,234 means."""
    header: int | None = Field(None, ge=1, strict=True)
    """The line or sheet row that holds the column names, counting from 1."""
    names: tuple[str, ...] | None = Field(None, min_length=1)
    """Column names, for a file without a header. With `header` they replace the file's."""
    footer: int | None = Field(None, ge=0, le=100)
    """How many last rows hold totals or remarks; by default, a Total that is a sum."""
    sheet: str | None = None
    """The name of the workbook's sheet."""
    missing: tuple[str, ...] | dict[str, tuple[str, ...]] = ()
    """Values that mean missing: a list for all columns, or a list for each column."""
    text: tuple[str, ...] = ()
    """Columns to keep as text though they look like numbers."""
    date_format: str | None = None
    """How times are written, such as %d/%m/%Y."""
    fill_absent: bool = False
    """Read a column as missing in the files that lack it."""
    version: int | None = Field(None, ge=0)
    """The version of a Delta table, or an Iceberg snapshot's id; the default is the latest."""
    catalog: str | None = Field(None, pattern=r"^[\w-]+$")
    """The name of an Iceberg catalog, as PyIceberg's own configuration has it."""
    table: str | None = Field(None, min_length=1)
    """A table of the database, as name or schema.name; or of the catalog, as namespace.name."""
    endpoint: str | None = None
    """The address of a server that stands in for the cloud's own."""
    region: str | None = None
    """The region of an S3 bucket."""
    database: str | None = None
    """A DuckDB or SQLite file, postgresql://user@host:port/name, or sc://host:port for Spark."""
    query: str | None = None
    """The SQL query that gives the rows."""
    password_env: str | None = Field(None, pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")
    """The environment variable that holds the database's password."""
    timeout: float | None = Field(None, gt=0, le=1_000_000)
    """The seconds that one query may take in DuckDB, PostgreSQL or Spark."""

    @model_validator(mode="before")
    @classmethod
    def _from_a_plain_path(cls, given: Any) -> Any:
        return {"path": given} if isinstance(given, str | os.PathLike) else given

    @field_validator("path", "database", "endpoint", mode="before")
    @classmethod
    def _as_text_without_secrets(cls, given: Any) -> Any:
        given = os.fspath(given) if isinstance(given, os.PathLike) else given
        if isinstance(given, str) and "\0" in given:
            raise ValueError("must not hold a NUL character")
        if isinstance(given, str) and holds_password(given):
            raise ValueError(
                "must not hold a password; put it in an environment variable "
                "(for a database, name that in `password_env`)"
            )
        return legible(given) if isinstance(given, str) else given

    @field_validator("endpoint")
    @classmethod
    def _is_a_web_address(cls, given: str | None) -> str | None:
        # A stored run has the variable's name in place of its value.
        is_written = given is not None and not given.startswith("${")
        if is_written and urlsplit(given).scheme not in ("http", "https"):
            raise ValueError("must start with https:// or http://")
        return given

    @field_validator("separator")
    @classmethod
    def _is_one_character(cls, given: str | None) -> str | None:
        if given is None:
            return None
        separator = _SEPARATOR_NAMES.get(given.lower(), given)
        if not re.fullmatch(r'[^"\r\n\0.0-9A-Za-z]', separator) or not separator.isascii():
            raise ValueError("must be one punctuation mark, or `tab` or `space`")
        return separator

    @field_validator("encoding")
    @classmethod
    def _is_a_text_encoding(cls, given: str | None) -> str | None:
        if given is None:
            return None
        try:
            "a".encode(given)
        except (LookupError, UnicodeError):
            raise ValueError("is not a known encoding; try utf-8, utf-16 or cp1252") from None
        return codecs.lookup(given).name

    @field_validator("date_format")
    @classmethod
    def _ends_with_any_zone(cls, given: str | None) -> str | None:
        if given is not None and "%Z" in given.removesuffix(" %Z"):
            raise ValueError("%Z must come last, after a space; or write the zone's name itself")
        return given

    @field_validator("missing", "text", mode="before")
    @classmethod
    def _one_value_is_a_list(cls, given: Any) -> Any:
        if isinstance(given, dict):
            return {name: listed(values) for name, values in given.items()}
        return listed(given)

    @model_validator(mode="after")
    def _names_one_place(self) -> Self:
        if self.database is None and (self.catalog is None) != (self.table is None):
            raise ValueError("`catalog` and `table` go together")
        if [self.path, self.database, self.catalog].count(None) != 2:
            raise ValueError("give either `path`, or `database`, or `catalog`")
        if self.database is None and (self.query or self.timeout):
            raise ValueError("`query` and `timeout` go with `database`")
        if self.database is not None and (self.query is None) == (self.table is None):
            raise ValueError("with `database`, give either `table` or `query`")
        return self

    def at(self, path: str | os.PathLike[str]) -> "SourceSpec":
        """The same options for another path."""
        if self.database and os.fspath(path).endswith((".db", ".duckdb", ".sqlite", ".sqlite3")):
            options = self.model_dump(exclude={"password_env"}, exclude_defaults=True)
            return SourceSpec.model_validate(options | {"database": path})
        options = self.model_dump(exclude={*_PLACE_KEYS}, exclude_defaults=True)
        return SourceSpec.model_validate(options | {"path": path})

    def markers(self, column: str) -> tuple[str, ...]:
        """The values declared to mean missing in this column."""
        if not isinstance(self.missing, dict):
            return self.missing
        return next((v for name, v in self.missing.items() if fold(name) == fold(column)), ())


def fold(header: str) -> str:
    """What two spellings of a header have in common."""
    return unicodedata.normalize("NFC", " ".join(header.replace("\ufeff", "").split())).casefold()
