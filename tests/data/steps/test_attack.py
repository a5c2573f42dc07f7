import numpy as np
import polars as pl
import pytest
import torch
from scipy.optimize import linprog, minimize
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

from fairpipe.base.errors import ConfigError
from fairpipe.statistics.attack import Affine, Attacker
from fairpipe.statistics.ball import Ball
from tests.support.steps import decisions, rows, run, scores

NAMES = list("abcde")
RANDOM = np.random.default_rng(1)
X = RANDOM.uniform(-1.1, 1.1, size=(3000, 5))
WEIGHT, BIAS = RANDOM.normal(size=(4, 5)), RANDOM.normal(size=4) / 4
NOISY = X @ WEIGHT.T + BIAS + RANDOM.normal(size=(3000, 4)) / 4
LABELS = {"binary": NOISY[:, 0] > 0, "regression": NOISY[:, 0], "multiclass": NOISY.argmax(1)}
SCALE = np.array([1, 2, 0, 0.5, 1])
REGION = {"radius": 0.3, "immutable": ["c"], "scale": {"b": 2, "d": 0.5}, "bounds": [-1, 1]}
NORMS = {"linf": np.inf, "l2": 2}


def linear_entry(task):
    forms = [
        {"coefficients": dict(zip(NAMES, row.tolist(), strict=True)), "intercept": float(bias)}
        for row, bias in zip(WEIGHT, BIAS, strict=True)
    ]
    return {"per_class": dict(enumerate(forms))} if task == "multiclass" else forms[0]


def linear_module(outputs):
    layer = torch.nn.Linear(5, outputs)
    state = {"weight": torch.tensor(WEIGHT[:outputs]), "bias": torch.tensor(BIAS[:outputs])}
    layer.load_state_dict(state)
    return layer


def attacked(task, model, *, then=(), device="cpu", labelled=True, **options):
    table = pl.DataFrame(X, NAMES).with_columns(y=LABELS[task])
    steps = [{"attack": {"model": "m", **REGION, **options}}, *then]
    roles = {"task": task, "label": "y" if labelled else None, "threshold": 0.5}
    return run(table, steps, model=model, device=device, **roles)


def points(world):
    return world.frame.select(NAMES).collect().to_numpy()


def harm(world, task, target):
    """For each row, how far the attack met its aim."""
    found = np.array(decisions(world) if task == "binary" else scores(world))
    if task == "regression":
        return found if target else abs(found - LABELS[task])
    return found.astype(int) == target if target is not None else found.astype(int) != LABELS[task]


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize(
    ("task", "target"),
    [(task, None) for task in LABELS]
    + [("binary", 0), ("multiclass", 2), ("regression", "higher")],
)
@pytest.mark.slow
def test_the_search_never_beats_the_certificate_and_comes_close(task, target, norm, importable):
    # Inside a Sequential the layer is not known to be linear, so it is searched.
    hidden = torch.nn.Sequential(linear_module(4 if task == "multiclass" else 1))
    output = "logits" if task == "binary" else "scores"
    entry = {"load": importable(hidden), "inputs": NAMES, "output": output}
    exact = attacked(task, linear_entry(task), norm=norm, target=target)
    searched = attacked(task, entry, norm=norm, target=target)
    assert (exact.is_certified, searched.is_certified) == (True, False)
    shortfall = harm(exact, task, target) * 1.0 - harm(searched, task, target)
    assert shortfall.min() >= -1e-6
    assert shortfall.mean() <= 0.001
    for moved in (points(exact), points(searched)):
        assert (moved[:, 2] == X[:, 2]).all()
        assert (abs(moved) <= np.maximum(1, abs(X))).all()
        lengths = np.linalg.norm(np.delete(moved - X, 2, 1) / np.delete(SCALE, 2), NORMS[norm], 1)
        assert lengths.max() == pytest.approx(0.3, abs=1e-12)


def room(centre):
    unit = np.where(SCALE > 0, SCALE, np.inf)
    low, high = np.minimum(-1 - centre, 0) / unit, np.maximum(1 - centre, 0) / unit
    return list(zip(low.clip(-0.3), high.clip(max=0.3), strict=True))


def best_least(slopes, offsets, centre, norm):
    """SciPy's answer to: the greatest, over the ball, of the least of some linear functions."""
    inequalities = np.c_[-slopes * SCALE, np.ones(len(slopes))]
    levels, cost = slopes @ centre + offsets, np.r_[np.zeros(5), -1]
    bounds = [*room(centre), (None, None)]
    if norm == "linf":
        return -linprog(cost, inequalities, levels, bounds=bounds).fun
    constraints = [
        {
            "type": "ineq",
            "fun": lambda z: levels - inequalities @ z,
            "jac": lambda z: -inequalities,
        },
        {"type": "ineq", "fun": lambda z: 0.09 - z[:5] @ z[:5]},
    ]
    start = np.r_[np.zeros(5), levels.min()]
    return -minimize(
        lambda z: cost @ z, start, bounds=bounds, constraints=constraints, tol=1e-10
    ).fun


@pytest.mark.parametrize("norm", NORMS)
def test_the_certificate_is_the_optimum_that_scipy_finds(norm):
    highest = scores(attacked("regression", linear_entry("regression"), norm=norm, target="higher"))
    expected = [best_least(WEIGHT[:1], BIAS[:1], centre, norm) for centre in X[:40]]
    assert highest[:40] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("norm", NORMS)
def test_a_class_is_reached_exactly_where_scipy_can_reach_it(norm):
    reached = scores(attacked("multiclass", linear_entry("multiclass"), norm=norm, target=0))
    slopes, offsets = WEIGHT[0] - WEIGHT[1:], BIAS[0] - BIAS[1:]
    # Rows that lose to two classes are the ones that no single direction serves.
    hard = np.flatnonzero((X @ slopes.T + offsets < 0.1).sum(1) > 1)
    hard = hard[np.argsort(-(X[hard] @ slopes.T + offsets).min(1))][:600:10]
    expected = [best_least(slopes, offsets, X[row], norm) > 0 for row in hard]
    assert [reached[row] == "0" for row in hard] == expected
    assert 0 < sum(expected) < len(expected)


def test_a_projection_is_no_further_than_any_other_allowed_move():
    centre = torch.tensor(X[:500])
    one = torch.ones(5, dtype=torch.float64)
    allowed = Ball(centre, 0.3, "l2", torch.tensor(SCALE), -one, one).moves(torch.float64)
    wanted, other = torch.tensor(X[500:1500]).mul(0.4).split(500)
    nearest = allowed.nearest(wanted)
    assert ((wanted - nearest) * (allowed.furthest(other) - nearest)).sum(1).max() < 1e-12


def test_restarts_get_past_a_flat_gradient(importable):
    class Dead(torch.nn.Module):
        def forward(self, x):
            return 100 * (x[:, 0] - 0.05).relu() - 1

    model = {"load": importable(Dead()), "inputs": ["a"], "output": "logits"}

    def attack(restarts):
        step = {"attack": {"model": "m", "radius": 1, "target": 1, "restarts": restarts}}
        return run({"a": [0.0] * 9}, [step], model=model, threshold=0.5)

    assert not any(decisions(attack(0)))
    assert "no way to move 9 rows" in attack(0).notes[0]
    assert all(decisions(attack(12)))


def test_a_search_finds_a_peak_inside_the_ball():
    centre = torch.tensor(X[:100, :2])
    attacker = Attacker(lambda x: -x.square().sum(1, keepdim=True), Ball(centre, 2.0), steps=60)
    assert attacker.push(torch.ones(100, 1)).points.abs().max() < 2.0 / 100


def test_a_tie_that_cannot_be_settled_is_not_called_exact():
    model = Affine(torch.tensor([[0.0], [1.0]]), torch.zeros(2))
    assert not Attacker(model, Ball(torch.ones(1, 1).double(), 1.0)).impersonate(0).exact


def test_without_labels_the_attack_flips_decisions():
    world = attacked("binary", linear_entry("binary"), labelled=False, bounds={})
    margin = X @ WEIGHT[0] + BIAS[0]
    is_near = abs(margin) < 0.3 * abs(WEIGHT[0]) @ SCALE
    assert decisions(world) == list((margin >= 0) ^ is_near)


def test_categories_booleans_and_incomplete_rows_stay():
    table = {"x": [1, 1, None], "g": list("aba"), "f": [True] * 3, "z": [1, None, 1], "y": [1] * 3}
    model = {"coefficients": {"x": 1, "g": {"a": 1, "b": 0}, "f": 1, "z": 1}, "link": "identity"}
    world = run(table, "[attack: {model: m, radius: 2}]", model=model, label="y", threshold=0)
    assert rows(world) == table | {"x": [-1, 1, None], "z": [-1, None, 1]}
    assert scores(world) == [0, None, None]


@pytest.mark.parametrize("positive", ["bad", "good"])
def test_a_linear_estimator_is_certified_whichever_class_is_positive(positive, importable):
    labels = np.where(LABELS["binary"], "good", "bad")
    fitted = LogisticRegression().fit(X, labels)
    model = {"load": importable(fitted), "inputs": NAMES}
    table, roles = pl.DataFrame(X, NAMES).with_columns(y=labels), {"positive_label": positive}
    world = run(
        table, "[attack: {model: m, radius: 0.1}]", model=model, label="y", threshold=0.5, **roles
    )
    margin = fitted.decision_function(X) * np.where(labels == "good", 1, -1)
    assert world.is_certified
    is_right = np.array(decisions(world)) == (labels == positive)
    assert (is_right == (margin > 0.1 * abs(fitted.coef_).sum())).all()


@pytest.mark.parametrize(
    ("step", "holds"),
    [({"threshold": 0.7}, True), ({"threshold": {"top": 9}}, False), ({"filter": "a > 0"}, False)],
)
def test_the_certificate_outlives_only_steps_that_keep_it_true(step, holds):
    assert (
        attacked("binary", linear_entry("binary"), then=[step]).is_certified is not None
    ) == holds


@pytest.mark.parametrize(
    ("task", "options", "mention"),
    [
        ("binary", {"immutable": ["aa"]}, "'aa' is not an input of the model; did you mean 'a'"),
        ("binary", {"immutable": NAMES}, "no input is left"),
        ("binary", {"columns": ["c"]}, "both in columns and immutable"),
        ("binary", {"target": "aproved"}, "unknown target"),
        ("multiclass", {"target": 9}, "choose from: 0, 1, 2, 3"),
        ("regression", {"labelled": False}, "give a target"),
    ],
)
def test_an_attack_that_makes_no_sense_is_refused(task, options, mention):
    with pytest.raises(ConfigError, match=mention):
        attacked(task, linear_entry(task), **options)


def test_a_model_without_gradients_is_refused(importable):
    class Detached(torch.nn.Module):
        def forward(self, x):
            return x[:, 0].detach()

    for loaded in (DecisionTreeClassifier().fit(X, LABELS["binary"]), Detached()):
        model = {"load": importable(loaded), "inputs": NAMES, "output": "probabilities"}
        with pytest.raises(ConfigError, match="no gradient"):
            attacked("binary", model)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("norm", NORMS)
def test_cuda_gives_the_verdict_of_the_cpu(norm, importable):
    network = torch.nn.Sequential(linear_module(4), torch.nn.Tanh(), torch.nn.Linear(4, 1))
    model = {"load": importable(network), "inputs": NAMES, "output": "logits"}
    on_cpu, on_cuda = (attacked("binary", model, norm=norm, device=d) for d in ("cpu", "cuda"))
    assert np.mean(np.array(decisions(on_cpu)) != decisions(on_cuda)) < 0.001


def test_the_worst_error_is_judged_after_the_link():
    model = {"coefficients": {"a": 1}, "link": "logistic"}
    steps = "[attack: {model: m, radius: 1}]"
    world = run({"a": [2.0], "y": [0.9]}, steps, model=model, task="regression", label="y")
    assert rows(world)["a"] == [1]


def test_a_tie_that_loses_the_decision_is_preferred_to_one_that_keeps_it():
    model = Affine(torch.tensor([[-2.0], [0.0], [1.0]]), torch.tensor([-2.0, 0.0, -1.0]))
    found = Attacker(model, Ball(torch.zeros(1, 1).double(), 1.0)).misclassify(torch.tensor([1]))
    assert model(found.points).argmax() == 0
