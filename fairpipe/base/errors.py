"""Every error that fairpipe raises on purpose."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from fairpipe.base.environment import hidden

_ON_THE_TERMINAL = "the details may quote the data, so only `fairpipe check` shows them"


class FairpipeError(Exception):
    """The base of the family. Its message is complete without a traceback."""

    whole: BaseException | None = None
    """Where this error stands in for one that may quote cells or secrets: that one."""

    def __init__(self, message: str, *, shared: str | None = None) -> None:
        super().__init__(message)
        self.shared = shared
        """Its gist without any value, for wherever the message may not go."""


class InputError(FairpipeError):
    """The data cannot be audited as it is. Trying again will not help.

    Its message may quote cells, so only its `shared` text goes further than the terminal.
    """


class RowError(InputError):
    """Raised within a query, whose plan Polars then adds to the message."""

    def __str__(self) -> str:
        return super().__str__().partition("\n\n")[0]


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


def shareable_error(message: str) -> InputError:
    """Its message is known to quote no cell, so it may go further than the terminal."""
    return InputError(message, shared=message)


def damaged_file(name: str, cause: object, how: str = "cannot be read") -> InputError:
    """The cause may quote the file's bytes, and its name does not."""
    gist = f"{name} is damaged or {how}"
    return InputError(f"{gist}: {cause}", shared=gist)


def shared_text(error: BaseException) -> str:
    """What a file, a message or Prefect may hold of an error: only what is known to be safe."""
    if not isinstance(error, FairpipeError):
        return f"{type(error).__name__}; {_ON_THE_TERMINAL}"
    gist = gist_of(error)
    return hidden(gist if gist == str(error) else f"{gist}; {_ON_THE_TERMINAL}")


def gist_of(error: FairpipeError) -> str:
    if error.shared is not None:
        return error.shared
    may_quote = isinstance(error, InputError) and not isinstance(error, ConfigError)
    return "the input cannot be audited" if may_quote else str(error)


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
        raise kind(f"{place}: {error}", shared=f"{place}: {gist_of(error)}") from error


def without_query_plan(error: BaseException) -> str:
    """Polars appends its query plan to a message, after a blank line."""
    return str(error).partition("\n\n")[0]
