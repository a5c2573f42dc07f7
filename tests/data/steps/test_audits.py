"""Steps, models and certificates as a user meets them."""

from itertools import product
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import torch
import yaml

import fairpipe
from fairpipe.base.errors import ConfigError, InputError

CONFIGS = Path(__file__).parents[3] / "configs"
LOANS = pl.read_csv(CONFIGS / "data" / "loans.csv")

RANDOM = np.random.default_rng(3)
TABLE = pl.DataFrame({"x": RANDOM.normal(size=80), "g": ["a", "b"] * 40}).with_columns(
    y=(pl.col("x") + RANDOM.normal(size=80) > 0).cast(pl.Int64), s=0.5
)
LINEAR = {"coefficients": {"x": 1}}


def audit(formulas, transforms, *, table=TABLE, model=LINEAR, **config):
    config = {
        "name": "test",
        "columns": {"label": "y", "score": "s"},
        "threshold": 0.5,
        "models": {"m": model},
        "prepare": [{"predict": "m"}],
        "transforms": yaml.safe_load(transforms) if isinstance(transforms, str) else transforms,
        "checks": [{"name": f"c{at}", "formula": text} for at, text in enumerate(formulas)],
    } | config
    return fairpipe.check({key: item for key, item in config.items() if item}, table).verdicts


ATTACKS = """
worst: [attack: {model: m, radius: 0.2}]
up: [attack: {model: m, radius: 0.2, target: 1}]
cut: [attack: {model: m, radius: 0.2}, threshold: 0.6]
fewer: [attack: {model: m, radius: 0.2}, filter: x > 0]
strict: [threshold: 0.7]
"""
KINDS = {
    "after worst: accuracy >= 0.1": "Certificate",
    "after worst: P(correct) in (0.1, 1]": "Certificate",
    "after worst: for each g: recall > 0.1 and false_positive_rate < 0.9": "Certificate",
    "after worst: not precision < 0.1": "Certificate",
    "after worst: after strict: auc > 0.1": "Certificate",
    "given actual: after worst: positive_rate > 0.1": "Certificate",
    "change(accuracy from worst) < 0.5": "Certificate",
    "after cut: accuracy >= 0.1": "Certificate",
    "after up: P(predicted(1) | actual(0)) < 0.9": "Certificate",
    "after up: positive_rate < 0.9": "Certificate",
    "after worst: accuracy <= 0.9": "No certificate",
    "after worst: accuracy in [0.1, 0.9]": "No certificate",
    "after worst: positive_rate < 0.9": "No certificate",
    "after worst: gap(recall by g) < 0.9": "No certificate",
    "after worst: given x > 0: accuracy > 0.1": "No certificate",
    "after worst: given predicted: accuracy > 0.1": "No certificate",
    "after worst: accuracy > 0.1 and mean(x) < 9": "No certificate",
    "after worst: accuracy > 0.1 implies recall < 1": "No certificate",
    "after worst: after worst: accuracy > 0.1": "No certificate",
    "after up: recall > 0.1": "No certificate",
    "after up: accuracy > 0.1": "No certificate",
    "flip_rate(worst) < 0.9": "No certificate",
    "after fewer: accuracy > 0.1": "No certificate: other steps follow",
    "after worst: accuracy > 0.99": "The attacked world was computed exactly",
}


def test_a_verdict_says_whether_it_covers_the_whole_ball():
    *verdicts, plain = audit([*KINDS, "after strict: accuracy > 0.1"], ATTACKS)
    for (formula, kind), verdict in zip(KINDS.items(), verdicts, strict=True):
        assert f". {kind}" in verdict.message, formula
    assert "ertificate" not in plain.message


def test_a_search_is_never_called_a_certificate(importable):
    network = torch.nn.Sequential(torch.nn.Linear(1, 1))
    model = {"load": importable(network), "inputs": ["x"], "output": "logits"}
    formulas = ["after worst: accuracy >= 0", "after worst: accuracy > 0.99"]
    passed, failed = audit(formulas, ATTACKS, model=model)
    assert "No certificate: a search" in passed.message
    assert "found by search" in failed.message


@pytest.mark.parametrize("target", [None, "b"])
def test_no_world_of_the_ball_breaks_a_multiclass_certificate(target):
    slopes = {"a": (-1, 0), "b": (0, 0.3), "c": (1, 0)}
    forms = {key: {"coefficients": {"x": w}, "intercept": b} for key, (w, b) in slopes.items()}
    table = TABLE.with_columns(y=pl.Series([*"abcba", None] * 14)[:80], p=pl.lit("a"))
    terms = ["accuracy", 'recall("b")', 'false_positive_rate("b")', 'positive_rate("b")']
    terms += ['P(predicted("b") | actual("a"))', 'P(not predicted("a") | actual("a"))']
    terms += ['precision("b")', 'accuracy("a")']
    transforms = {"worst": [{"attack": {"model": "m", "radius": 0.5, "target": target}}]}
    moves = {
        "left": "-0.5",
        "right": "0.5",
        "in": "least(greatest(-x, -0.5), 0.5)",
        "out": "0.5 * sign(x)",
        "to_label": "CASE y WHEN 'a' THEN -0.5 WHEN 'c' THEN 0.5 ELSE 0 END",
    }
    for name, move in moves.items():
        transforms[name] = [{"derive": {"x": f"x + {move}"}}, {"predict": "m"}]
    cases = list(product(transforms, terms, ["> 0", "< 1"]))
    verdicts = audit(
        [f"after `{world}`: {term} {side}" for world, term, side in cases],
        transforms,
        table=table,
        model={"per_class": forms},
        task="multiclass",
        columns={"label": "y", "prediction": "p"},
        threshold=None,
        missing="skip",
    )
    found = dict(zip(cases, verdicts, strict=True))
    certified = [case[1:] for case in cases if "Certificate" in found[case].message]
    assert len(certified) >= 2
    for (term, side), world in product(certified, moves):
        excess = found[world, term, side].value - found["worst", term, side].value
        assert (excess if side == "> 0" else -excess) >= 0, (term, side, world)


def test_a_regression_certificate_bounds_the_error():
    [error, level] = audit(
        ["after worst: mean_squared_error < 9", "after worst: mean_prediction < 9"],
        "worst: [attack: {model: m, radius: 0.2}]",
        task="regression",
        columns={"label": "y", "prediction": "s"},
        threshold=None,
    )
    assert error.value == pytest.approx((((TABLE["x"] - TABLE["y"]).abs() + 0.2) ** 2).mean())
    assert ("Certificate" in error.message, "No certificate" in level.message) == (True, True)


def test_a_swap_flips_those_whom_the_attribute_decides():
    model = {"coefficients": {"x": 1, "g": {"a": 0, "b": -0.5}}}
    [flips] = audit(["flip_rate(other) <= 0"], "other: [swap: g, predict: m]", model=model)
    assert (flips.status, flips.value) == ("fail", TABLE["x"].is_between(0, 0.5).mean())


def test_a_perturbation_that_is_never_scored_is_refused():
    with pytest.raises(ConfigError, match="add 'predict: m'"):
        audit(["after noisy: accuracy > 0"], "noisy: [noise: {x: 1}]")


def test_a_step_that_sets_the_weight_is_not_paired_with_the_rows_before():
    heavier = "t: [derive: {w: 'CASE WHEN x > 0 THEN 99 ELSE 1 END'}, threshold: 0.5]"
    options = {"table": TABLE.with_columns(w=1.0), "columns": {"score": "s", "weight": "w"}}
    [change] = audit(["change(positive_rate from t) > -0.1"], heavier, confidence=0.9, **options)
    assert change.status == "fail"
    with pytest.raises(ConfigError, match="reweighs"):
        audit(["flip_rate(t) == 0"], heavier, **options)


def test_a_filter_does_not_take_a_misspelt_class_for_the_negative_one():
    table = TABLE.with_columns(y=pl.col("y").replace_strict({0: "deny", 1: "approve"}))
    options = {"table": table, "positive": "approve"}
    [denied] = audit(["after t: base_rate == 0"], """t: [filter: actual("deny")]""", **options)
    assert denied.status == "pass"
    with pytest.raises(InputError, match="'aprove'"):
        audit(["after t: base_rate == 0"], """t: [filter: actual("aprove")]""", **options)


def test_a_step_inside_a_restriction_sees_only_its_rows():
    formulas = ["after top: count(predicted) == 5", "for each g: after top: count(predicted) == 5"]
    assert [each.status for each in audit(formulas, "top: [threshold: {top: 5}]")] == ["pass"] * 2


@pytest.mark.parametrize(
    ("name", "statuses"),
    [
        ("robustness", ["pass", "pass", "fail", "pass"]),
        ("targeted_attack", ["pass", "fail"]),
        ("counterfactual", ["pass", "fail"]),
    ],
)
def test_the_example_tells_its_story_with_the_model_that_made_the_scores(name, statuses):
    path = CONFIGS / f"{name}.yaml"
    assert [verdict.status for verdict in fairpipe.check(path).verdicts] == statuses
    model = yaml.safe_load(path.read_text())["models"]["lender"]
    logit = sum(LOANS[column] * factor for column, factor in model["coefficients"].items())
    assert (1 / (1 + np.exp(-logit - model["intercept"])) - LOANS["score"]).abs().max() < 1e-4
