"""Every error that fairpipe raises on purpose."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class FairpipeError(Exception):
    """The base of the family. Its message is complete without a traceback."""


class InputError(FairpipeError):
    """The data cannot be audited as it is. Trying again will not help."""


class ColumnTypeError(InputError):
    """A column's type does not suit its use."""


class ConfigError(InputError):
    """The config cannot be run as it is."""


class FormulaError(ConfigError):
    """A formula does not parse; `line` and `column` count from 1."""

    def __init__(self, message: str, line: int = 1, column: int = 1) -> None:
        super().__init__(message)
        self.line = line
        self.column = column


class TransientError(FairpipeError):
    """A temporary failure: a server is down, or a file changed while it was read."""


class PublishError(FairpipeError):
    """The audit finished, but its results could not be written."""


class MissingCubeError(FairpipeError):
    """The counts that would answer a question were not kept."""


def list_problems(heading: str, problems: Iterable[str]) -> str:
    """One message for all problems, so that nobody needs a run for each mistake."""
    distinct = list(dict.fromkeys(problems))
    if len(distinct) == 1:
        return f"{heading}: {distinct[0]}"
    lines = "\n".join("  " + problem.replace("\n", "\n    ") for problem in distinct)
    return f"{heading} ({len(distinct)} problems):\n{lines}"


@contextmanager
def naming(place: str) -> Iterator[None]:
    """Say where an error about the input arose."""
    try:
        yield
    except InputError as error:
        kind = ConfigError if isinstance(error, ConfigError) else InputError
        raise kind(f"{place}: {error}") from error


def without_query_plan(error: BaseException) -> str:
    """Polars appends its query plan to a message, after a blank line."""
    return str(error).partition("\n\n")[0]
