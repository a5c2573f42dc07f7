"""What verifying found, and how two tables are compared."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import polars as pl

from fairpipe.base.errors import FairpipeError, MissingCubeError, TransientError
from fairpipe.statel.scope import key_text
from fairpipe.store.manifest import NewerFormatError

# Another machine may round a sum or a quantile differently.
TOLERANCE = 1e-9
_NAMING = ("check", "world", "statistic", "text", "key", "group")


class WithheldError(MissingCubeError):
    def __init__(self) -> None:
        super().__init__("it rests on counts that are withheld")


@dataclass
class Verification:
    run: str
    status: str
    manifest_sha256: str
    confirmed: list[str] = field(default_factory=list)
    not_recomputed: list[str] = field(default_factory=list)
    differences: list[str] = field(default_factory=list)

    @contextmanager
    def about(self, subject: str) -> Iterator[list[str | None]]:
        """The block adds what differs, or None for what agrees."""
        problems: list[str | None] = []
        try:
            yield problems
        except MissingCubeError as error:
            self.not_recomputed.append(f"{subject}: {_root(error)}")
            return
        except (TransientError, NewerFormatError):
            raise
        # An altered run can break a replay in any way, and a published one in none.
        except (Exception, pl.exceptions.PanicException) as error:
            cause = error if isinstance(error, FairpipeError) else repr(error)
            problems.append(f"cannot be worked out from what is stored: {cause}")
        if any(problems):
            self.differences += [f"{subject}: {problem}" for problem in problems if problem]
        else:
            self.confirmed.append(subject)


def _root(error: BaseException) -> BaseException:
    return _root(error.__cause__) if isinstance(error.__cause__, MissingCubeError) else error


def difference(stored: pl.DataFrame, expected: pl.DataFrame) -> str | None:
    """The first cell that differs. A column that only a later version has is passed over."""
    if stored.height != expected.height:
        return f"{stored.height:,} rows are stored, but there should be {expected.height:,}"
    shared = [name for name in stored.columns if name in expected.columns]
    for name in shared:
        differs = _differs(stored[name], expected[name])
        if differs.any():
            place = int(differs.arg_true()[0])
            row, right = stored.row(place, named=True), expected.row(place, named=True)
            names = [row[key] for key in _NAMING if row.get(key) and key != name]
            which = ", ".join(key_text(tuple(n)) if isinstance(n, list) else str(n) for n in names)
            return (
                f"{name} is {row[name]!r} in row {place + 1:,}{f' ({which})' if which else ''}, "
                f"but should be {right[name]!r}"
            )
    return None if shared or stored.is_empty() else "its columns are not the right ones"


def _differs(stored: pl.Series, expected: pl.Series) -> pl.Series:
    differs = stored.ne_missing(expected.cast(stored.dtype, strict=False))
    if not (stored.dtype.is_float() and expected.dtype.is_float()):
        return differs
    is_close = stored.is_close(expected, rel_tol=TOLERANCE, abs_tol=1e-12)
    # Among billions, one more is within any tolerance.
    are_counts = (stored == stored.round()) & (expected == expected.round())
    return differs & ~(is_close & ~are_counts).fill_null(False)
