"""What the text of a SQL expression names, and whether it is only an expression."""

import re
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from fairpipe.base.errors import without_query_plan

MOST_TERMS = 500
"""Polars takes time in the cube of an expression's depth, and at last overflows its stack."""


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_TOKEN = re.compile(
    r"""\s*(?:
        (?P<text>(?<![\w&])'(?:[^']|'')*')
      | (?P<quoted>(?<![\w&])(?:"(?:[^"]|"")+"|`(?:[^`]|``)+`))
      | (?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?(?!\w))
      | (?P<word>[^\W\d]\w*)
      | (?P<sign>::|//|\|\||->>?|!?~+\*?|[<>=!]+|(?!--|/\*)[-+*/%|&^(),\[\]])
    )""",
    re.VERBOSE,
)
_KEYWORDS = _words("""
    all and any asc between both by case desc distinct div else end escape false following for
    from ilike in is leading like not null nulls or order over partition preceding regexp rlike
    then trailing true unbounded when xor
""")
_DEEPENING = _words("""
    ( [ :: + - * / // % | || & ^ ~ !~ ~* !~* ~~ !~~ ~~* !~~* -> ->>
    and or xor not div when is like ilike in between
""")
_PHRASES = frozenset(
    [
        *("current row", "rows between", "range between", "rows unbounded", "similar to"),
        *("nulls first", "nulls last", "double precision", "at time", "time zone"),
    ]
)
_QUERY_WORDS = frozenset(["select", "table", "with", "values", "join", "lateral"])
_RESHAPING = frozenset(["unnest", "explode", "columns"])
_JOINING = _words("|| concat concat_ws")
_NAMING = _words("( ) , = != <> in is not null case when then else end coalesce ifnull nullif")
_UNREPEATABLE = re.compile(r"random|rand|now|uuid|current_(date|time|timestamp)|localtime(stamp)?")
_TAKES_FROM = frozenset(["extract", "substring", "substr", "trim", "overlay"])
_CAN_FAIL = frozenset(["cast", "date", "datetime", "time", "timestamp", "strptime", "regexp_like"])
# A function that is not listed counts as needing all rows, which costs time but is never wrong.
_ROW_WISE = _words("""
    abs cbrt ceil ceiling char_length coalesce concat concat_ws cos date_part ends_with exp
    extract floor greatest if ifnull initcap least left length ln log log10 log1p log2 lower
    ltrim mod nullif pi pow power replace right round rtrim sign sin split_part sqrt starts_with
    strftime strpos substr substring tan trim trunc try_cast upper cast date datetime timestamp
    strptime
""")


class Token(NamedTuple):
    kind: str
    text: str
    parts: tuple["Token", ...] = ()
    """The values of a list."""

    @property
    def word(self) -> str:
        return self.text.lower() if self.kind in ("word", "function", "sign") else ""


@dataclass(frozen=True)
class Survey:
    tokens: tuple[Token, ...]
    columns: frozenset[str]
    is_row_wise: bool
    can_fail: bool
    """Some value may make it fail, as text can in a cast."""

    @property
    def codes(self) -> frozenset[str]:
        """The columns that it takes as names: in text, and to partition by."""
        words = {token.word for token in self.tokens if token.kind not in ("column", "text")}
        is_of_text = any(token.kind == "text" or token.word in _JOINING for token in self.tokens)
        if is_of_text and words <= _NAMING | _JOINING:
            return self.columns
        keys, is_key = set(), False
        for token in self.tokens:
            is_key = token.word == "partition" or (is_key and token.word in ("by", ",", ""))
            if is_key and token.kind == "column":
                keys.add(token.text.strip('"`'))
        return self.columns & keys


def survey(sql: str) -> Survey:
    """Raises ValueError for anything but a repeatable expression over the table's own columns.

    Polars offers no parse without the columns' types, and its queries can open files.
    """
    tokens = _tokens(sql)
    words = ["", *(token.word for token in tokens), ""]
    _refuse_long(tokens, words)
    columns, functions = set(), set()
    enclosing: list[str] = []
    for index, (kind, text, _) in enumerate(tokens):
        before, word, after = words[index : index + 3]
        if word == "(":
            enclosing.append(before)
        elif word == ")" and not enclosing:
            raise ValueError("a ')' closes nothing")
        elif word == ")":
            enclosing.pop()
        elif kind == "quoted":
            if after == "(":
                raise ValueError(f"write the function {text} without quotes")
            columns.add(text[1:-1].replace(text[0] * 2, text[0]))
            tokens[index] = Token("column", text)
        elif kind == "word":
            _refuse_forbidden(before, word, after, enclosing)
            names_type = before in ("as", "::")
            names_literal = index + 1 < len(tokens) and tokens[index + 1][0] == "text"
            names_part = (before, enclosing[-1:]) == ("(", ["extract"])
            if word in ("null", "true", "false"):
                kind = "value"
            elif (
                word in _KEYWORDS
                or word == "as"
                or names_part
                or (before, word) == ("time", "zone")
            ):
                continue
            elif names_type or names_literal:
                kind = "type"
            elif after == "(":
                functions.add(word)
                kind = "function"
            elif _PHRASES.isdisjoint([f"{before} {word}", f"{word} {after}"]):
                columns.add(text)
                kind = "column"
            tokens[index] = Token(kind, text)
    _refuse_bad_syntax(sql)
    is_row_wise = "over" not in words and functions <= _ROW_WISE
    can_fail = "::" in words or bool(functions & _CAN_FAIL)
    return Survey(tuple(tokens), frozenset(columns), is_row_wise, can_fail)


def _tokens(sql: str) -> list[Token]:
    tokens, position, sql = [], 0, sql.rstrip()
    while position < len(sql):
        if (match := _TOKEN.match(sql, position)) is None:
            raise ValueError(f"cannot read the expression from {sql[position:].strip()[:20]!r} on")
        assert match.lastgroup is not None
        tokens.append(Token(match.lastgroup, match[match.lastgroup]))
        position = match.end()
    return tokens


def _refuse_long(tokens: list[Token], words: list[str]) -> None:
    """Values in a list lie side by side, and each other term makes the tree deeper."""
    count = 0
    for (kind, *_), before, word in zip(tokens, words, words[1:], strict=False):
        count += kind in ("word", "quoted") if before == "," else word in _DEEPENING
    # A term seldom has more than two comparisons.
    comparisons = sum(word.startswith(("<", ">", "=", "!=")) for word in words)
    if (count := max(count, comparisons // 2)) > MOST_TERMS:
        raise ValueError(
            f"it has {count:,} terms, and the limit is {MOST_TERMS}; split it over several "
            "columns, or use IN, `recode` or a join"
        )


def _refuse_forbidden(before: str, word: str, after: str, enclosing: list[str]) -> None:
    follows_operand = before != "(" and not _TAKES_FROM.isdisjoint(enclosing[-1:])
    starts_query = word == "from" and before != "distinct" and not follows_operand
    if starts_query or word in _QUERY_WORDS or (after == "(" and word.startswith("read_")):
        raise ValueError(
            f"{word.upper()} belongs to a query, and only an expression over the columns is "
            "allowed; put a column of that name in double quotes"
        )
    if word == "as" and not enclosing:
        raise ValueError("leave out AS; the new column's name goes before the expression")
    if after == "(" and word in _RESHAPING:
        raise ValueError(f"{word.upper()} does not give one value for each row")
    if _UNREPEATABLE.fullmatch(word) and (after == "(" or word.startswith(("current", "local"))):
        raise ValueError(f"{word.upper()} differs each time, so the audit could not be repeated")


def _refuse_bad_syntax(sql: str) -> None:
    try:
        pl.sql_expr(sql)
    except (pl.exceptions.SQLInterfaceError, pl.exceptions.SQLSyntaxError) as error:
        raise ValueError(without_query_plan(error)) from None
    except pl.exceptions.PolarsError:
        pass  # it parsed, and wants to know the columns
