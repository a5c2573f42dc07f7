import random

import pytest

from fairpipe.statel.notation import to_notation
from fairpipe.statel.parser import parse, parse_row
from fairpipe.statel.printer import to_text
from tests.support.trees import Trees


def test_printed_trees_parse_back_to_themselves():
    trees = Trees(random.Random(0))
    for _ in range(400):
        formula, row = trees.formula(), trees.row(3)
        assert parse(to_text(formula)) == formula
        assert parse_row(to_text(row)) == row


def test_unlike_trees_have_unlike_notation():
    trees = Trees(random.Random(1))
    formulas = {trees.formula() for _ in range(200)}
    assert len({to_notation(formula) for formula in formulas}) == len(formulas)


@pytest.mark.parametrize(
    ("written", "printed"),
    [
        ("4/5", "0.8"),
        ("2/6", "1/3"),
        ("1e-3", "0.001"),
        ("1E+2", "100"),
        ("-0.0", "0"),
        ("-2.50", "-2.5"),
        ("15e-31", "1.5e-30"),
        ("1e30", "1e30"),
    ],
)
def test_numbers_print_short_and_exact(written, printed):
    assert to_text(parse(f"recall>{written}")) == f"recall > {printed}"


def test_needless_brackets_and_quotes_are_dropped():
    formula = parse("((given (`x`=='a'): (a and (not b)) or c))")
    assert to_text(formula) == 'given x == "a": a and not b or c'


@pytest.mark.parametrize(
    ("text", "notation"),
    [
        ("P(correct) in (0.95, 1]", "ℙ_(0.95, 1] correct(x)"),
        ("P(actual | predicted) >= 0.8", "ψ₊(x) ⊃ ℙ_[0.8, 1] h₊(x)"),
        ("P(a or b) < 0.1", "ℙ_[0, 0.1) (a ∨ b)"),
        ("P(a) != 0.5", "ℙ_{[0, 0.5) ∪ (0.5, 1]} a"),
        ("P(a) > 1", "ℙ_∅ a"),
        ("given age <= 25: false", "(age ≤ 25) ⊃ ⊥"),
        ("after t: known r: not possible r: a", "Δ_t K_r ¬(P_r a)"),
        ("tv(predicted, a, not a) <= 0.1", "a ∼_ŷ^{0.1, tv} ¬a"),
        ("winf(x, a, b) > 1", "W∞_x(a, b) > 1"),
        ("(a implies b) implies c", "(a → b) → c"),
        ("for each g: recall(1) in [0, 1]", "⋀_v ((g = v) ⊃ (recall(1) ∈ [0, 1]))"),
    ],
)
def test_notation_follows_the_paper(text, notation):
    assert to_notation(parse(text)) == notation
