"""A join in SQL, where that matches the very rows that a lookup would."""

from collections.abc import Mapping

from sqlglot import exp

from fairpipe.data.joins import Joined
from fairpipe.data.lookup import LONG_FLOAT
from fairpipe.data.sources.databases.sql import Sql, form, literal
from fairpipe.data.sources.databases.table import DatabaseTable
from fairpipe.engines.sql.columns import StoredColumn, table_of
from fairpipe.engines.sql.terms import WHOLE, UncountableError

# A lookup trims and normalises text, takes some words for missing, and refuses rounded ids.
_UNTIDY = rf"[^ -~]|^ | $|^(NULL|#N/A|\\N|)$|{LONG_FLOAT}"
# Beside numbers, it also takes 007 and 7.0 for 7.
_UNTIDY_NUMBER = f"{_UNTIDY}|^[+]|^-0|^0[0-9]|[.]0+$"
_ALIKE = {"text"}, {"decimal", WHOLE}, {"date"}, {"clock"}, {"instant"}


class SqlJoin:
    def __init__(
        self,
        joined: Joined,
        source: DatabaseTable,
        columns: Mapping[str, StoredColumn],
        is_mature: Sql | None,
    ) -> None:
        self.joined, self.table = joined, table_of(joined.lookup.table)
        if self.table.database is not source.database:
            raise UncountableError(f"{self.table.name} is in another database")
        self._keys, self._untidy = list[Sql](), list[Sql]()
        equal, asked, untidy = list[Sql](), [*filter(None, [is_mature])], list[Sql]()
        for name, other in joined.lookup.keys.items():
            pair = columns.get(name), StoredColumn.of(joined.lookup.table, other)
            if pair[0] is None:
                raise UncountableError(f"the key {name!r} is not stored")
            own, theirs = self._comparable(pair[0], pair[1])
            equal.append(form("a = b", a=own, b=theirs))
            asked.append(form("a <> ''" if pair[0].is_text else "a IS NOT NULL", a=own))
            self._keys.append(theirs)
            untidy += _untidy(pair[0], pair[1])
            self._untidy += _untidy(pair[1], pair[0])
        self.on = exp.and_(*equal, is_mature)
        is_absent = form("k IS NULL", k=self._keys[0])
        self.matched = form("CASE WHEN a THEN NOT b END", a=exp.and_(*asked), b=is_absent)
        self.may_match = exp.and_(is_absent, *asked, exp.or_(*untidy)) if untidy else None
        """A row has no match here, yet might have one once its key is tidied."""

    @property
    def doubt(self) -> UncountableError:
        return UncountableError(
            f"some keys of the join with {self.table.name} are padded, are not plain ASCII, or "
            "are numbers written in several ways"
        )

    @property
    def faults_query(self) -> Sql:
        """Some of the table's keys that are untidy or repeated."""
        is_untidy = exp.or_(exp.false(), *self._untidy)
        columns = [
            is_untidy,
            form("COUNT(*) OVER ()"),
            *(form("CAST(k AS TEXT)", k=k) for k in self._keys),
        ]
        known = exp.and_(*(form("k IS NOT NULL", k=key) for key in self._keys))
        return (
            self.table.select(exp.alias_(each, f"c{n}") for n, each in enumerate(columns))
            .where(known)
            .group_by(*(key.copy() for key in self._keys))
            .having(form("COUNT(*) > 1 OR x", x=is_untidy))
            .order_by("c0 DESC", "c2")
            .limit(5)
        )

    def refuse_faults(self) -> None:
        if rows := self.table.ask(self.faults_query).rows():
            if rows[0][0]:
                raise self.doubt
            raise self.joined.lookup.repeating(rows[0][1], [row[2:] for row in rows])

    def _comparable(self, *pair: StoredColumn) -> list[Sql]:
        kinds, sides = {*map(_kind, pair)}, [each.term.sql or each.stored.sql for each in pair]
        if kinds == {"text", WHOLE}:
            text = self.table.database.text
            return [s if c.is_text else form(text, x=s) for c, s in zip(pair, sides, strict=True)]
        if not any(kinds <= each for each in _ALIKE):
            raise UncountableError(f"the key {pair[0].name!r} is a float, or of two unlike types")
        return sides


def _kind(column: StoredColumn) -> str | None:
    if column.stored.is_decimal and not column.part.spec.markers(column.name):
        return column.term.kind or "decimal"
    return "text" if column.is_text else column.term.kind


def _untidy(key: StoredColumn, other: StoredColumn) -> list[Sql]:
    if not key.is_text:
        return []
    pattern, text = _UNTIDY if other.is_text else _UNTIDY_NUMBER, key.stored.sql
    markers = (form("a = b", a=text, b=literal(m)) for m in key.part.spec.markers(key.name))
    return [form("REGEXP_LIKE(a, b)", a=text, b=literal(pattern)), *markers]
