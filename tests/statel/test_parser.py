import random
from fractions import Fraction

import pytest

from fairpipe.base.errors import FormulaError
from fairpipe.statel import syntax as s
from fairpipe.statel.notation import to_notation
from fairpipe.statel.parser import parse, parse_row
from fairpipe.statel.printer import to_text
from tests.support.trees import Trees

A, B, C = map(s.Reference, "abc")
X = s.Column("x")


@pytest.mark.parametrize(
    ("text", "tree"),
    [
        ("a or b and not c", s.Or((A, s.And((B, s.Not(C)))))),
        ("a and b and c", s.And((A, B, C))),
        ("(a and b) and c", s.And((s.And((A, B)), C))),
        ("a implies b implies c", s.Implies(A, s.Implies(B, C))),
        ("a or b implies c", s.Implies(s.Or((A, B)), C)),
        ("given x: a and b", s.Given(X, s.And((A, B)))),
        ("a and not after t: b implies c", s.And((A, s.Not(s.After("t", s.Implies(B, C)))))),
        ("(known r: a) or b", s.Or((s.Knowledge("known", "r", A), B))),
        ("for each (x, `y z`): a # why\r\n and b", s.ForEach(("x", "y z"), s.And((A, B)))),
        (
            "recall(1) > 4/5",
            s.Test(s.Statistic("recall", s.Literal(Fraction(1))), s.Bound(">", Fraction(4, 5))),
        ),
        (
            "mean(x) in (-1, 1e-3]",
            s.Test(s.Mean("x"), (s.Interval(Fraction(-1), Fraction(1, 1000), True),)),
        ),
        ("flip_rate(t) == 0", s.Test(s.FlipRate("t"), s.Bound("==", Fraction(0)))),
    ],
)
def test_formulas_group_as_the_grammar_says(text, tree):
    assert parse(text) == tree


@pytest.mark.parametrize(
    ("text", "tree"),
    [
        ("x == 'it''s # \"so\"'", s.Compare(X, "==", s.Literal('it\'s # "so"'))),
        ("x<-.5", s.Compare(X, "<", s.Literal(Fraction(-1, 2)))),
        ("true != x", s.Compare(s.Literal(True), "!=", X)),
        ("not x is not missing", s.Not(s.IsMissing(X, negated=True))),
        ("x not in ('a')", s.OneOf(X, (s.Literal("a"),), negated=True)),
        ("`a``b` and fp(false)", s.And((s.Column("a`b"), s.Outcome("fp", s.Literal(False))))),
    ],
)
def test_row_formulas_group_as_the_grammar_says(text, tree):
    assert parse_row(text) == tree


def test_control_is_an_ordinary_name_outside_its_place():
    term = parse("gap(control by control against 1 control flip_rate) < 1").term
    key = (s.Literal(Fraction(1)),)
    assert term == s.Disparity("gap", s.Statistic("control"), ("control",), key, ("flip_rate",))


@pytest.mark.parametrize(
    ("text", "marked", "complaint"),
    [
        ("recall >= 1/0", "1/0", "division by zero"),
        ("recall >= 1e999999999", "1e999999999", "300 digits"),
        ("recall >= 1e200/1e-200", "1e200/1e-200", "300 digits"),
        ("recall >= 80%", "%", "0.8 for 80%"),
        ("recall >= 1_000", "1_000", "not a number"),
        ("recall <= and b", "and", "expected a number after '<=', found 'and'"),
        ("recall in [1, 0]", "[1, 0]", "reversed"),
        ("recall in (1, 1]", "(1, 1]", "empty"),
        ("recall > 0 < 1", "<", "chained"),
        ("0.8 <= recall", "0.8", "the term comes first"),
        ("recall = 1", "=", "write =="),
        ("recall ≥ 1", "≥", "write >="),
        ("a && b", "&&", "write and"),
        ("a AND b", "AND", "lower case"),
        ("a b", "b", "the end"),
        ("race == 'a'", "'a'", "inside P(...)"),
        ("p(actual) > 0", "p", "capital"),
        ("P(x || y) > 0", "||", "write or"),
        ("P(1 < x < 2) > 0", "<", "chained"),
        ("P('age' < 25) > 0", "'age' < 25", "text cannot be compared with a number"),
        ("P(x in (1, 'a')) > 0", "(1, 'a')", "both text and numbers"),
        ("P(x == “a”) > 0", "“", "typographic"),
        ("P(x == 'a) > 0", "'", "never closed"),
        ("P(x == missing) > 0", "missing", "is missing"),
        ("P(count > 1) > 0", "count", "`count`"),
        ("P(actual == 1) > 0", "actual", "`actual`"),
        ("P(first name == 'a') > 0", "name", "back quotes"),
        ("P(correct(1)) > 0", "(", "no class"),
        ("gap(recall by 'g') < 1", "'g'", "back quotes"),
        ("gap(recall by g, h) < 1", ",", "brackets"),
        ("gap(recall by (g, g)) < 1", "(g, g)", "twice"),
        ("gap(recall by g against b) < 1", "b", "text takes quotes"),
        ("gap(recall by (g, h) against 'a') < 1", "'a'", "2, not 1"),
        ("gap(recall by g control g) < 1", "g", "both compared and controlled"),
    ],
)
def test_a_mistake_is_named_and_underlined(text, marked, complaint):
    with pytest.raises(FormulaError) as caught:
        parse(text)
    problem, line, carets = str(caught.value).split("\n")
    assert complaint in problem
    assert line[carets.index("^") : len(carets)] == marked
    assert caught.value.column == carets.index("^") + 1


def test_an_error_on_a_later_line_shows_that_line():
    with pytest.raises(FormulaError) as caught:
        parse("a and  # first\r\n\t性别 or or\r\nb")
    assert (caught.value.line, caught.value.column) == (2, 8)
    assert str(caught.value).split("\n")[1:] == [" 性别 or or", "         ^^"]


@pytest.mark.parametrize(
    "nested",
    [
        lambda n: "(" * n + "a" + ")" * n,
        lambda n: "not " * n + "a",
        lambda n: "a implies " * n + "a",
        lambda n: "a and given x: " * n + "a",
        lambda n: "a or a and not (" * (n // 2) + "not " * (n % 2) + "a" + ")" * (n // 2),
        lambda n: "gap(" * n + "recall" + " by g)" * n + " < 1",
        lambda n: "count(" + "not " * (n - 1) + "x) < 1",
    ],
)
def test_fifty_levels_parse_and_print_but_more_are_refused(nested):
    deepest = parse(nested(50))
    assert parse(to_text(deepest)) == deepest
    assert to_notation(deepest)
    for depth in (51, 2_000):
        with pytest.raises(FormulaError, match="50 levels") as caught:
            parse(nested(depth))
        assert len(str(caught.value)) < 400


def test_a_long_flat_formula_is_not_deep():
    assert len(parse(" and ".join(["a"] * 2_000)).parts) == 2_000


def test_mangled_formulas_parse_faithfully_or_raise_formula_error():
    rng = random.Random(0)
    pieces = [*"()[],:|/`'\"#-.e\n\0\ud800²٣", "1e", "9" * 5_000, " not ", " in ", " by ", ""]
    parsed = 0
    for _ in range(1_500):
        text = to_text(Trees(rng).formula(1))
        start = rng.randrange(len(text))
        text = text[:start] + rng.choice(pieces) + text[start + rng.choice([0, 1, 3, 999]) :]
        try:
            tree = parse(text)
        except FormulaError:
            continue
        assert parse(to_text(tree)) == tree, text
        parsed += 1
    assert 50 < parsed < 1_000
