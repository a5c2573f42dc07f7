from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
import torch
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from fairpipe.base.errors import ConfigError, InputError
from fairpipe.statistics.device import choose_device
from tests.support.audits import settings, validate
from tests.support.steps import decisions, rows, run, scores

X = np.random.default_rng(0).normal(size=(60, 2))
TABLE = pl.DataFrame({"a": X[:, 0], "b": X[:, 1], "g": ["f", "m"] * 30, "s": 0.0})
ROLES = {"score": "s", "threshold": 0.5}
PREDICT = "[predict: m]"


def test_a_linear_model_scores_numbers_and_categories():
    model = {"coefficients": {"a": 2, "g": {"f": -1, "m": 0}}, "intercept": 0.5}
    expected = 2 * X[:, 0] + np.tile([-1, 0], 30) + 0.5
    assert rows(run(TABLE, PREDICT, model=model, **ROLES))["s"] == pytest.approx(expit(expected))
    assert scores(run(TABLE, PREDICT, model=model, task="regression")) == pytest.approx(expected)


def test_a_value_without_a_coefficient_is_refused():
    with pytest.raises(InputError, match=r"no coefficient for 'f'.*did you mean 'F'"):
        run(TABLE, PREDICT, model={"coefficients": {"g": {"F": 1, "m": 0}}}, **ROLES)


def test_the_highest_linear_score_names_the_class():
    forms = {"up": {"coefficients": {"a": 1}}, 7: {"coefficients": {"a": -1}, "intercept": 1}}
    world = run({"a": [2, 0, None]}, PREDICT, model={"per_class": forms}, task="multiclass")
    assert scores(world) == ["up", "7", None]


@pytest.mark.parametrize("kind", ["linear", "torch", "estimator"])
@pytest.mark.parametrize("column", [[1.0, None, np.nan], [None, None, None]])
def test_a_missing_input_gives_a_missing_score(kind, column, importable):
    loaded = torch.nn.Linear(2, 1) if kind == "torch" else LogisticRegression().fit(X, X[:, 0] > 0)
    model = {"load": importable(loaded), "inputs": ["a", "b"], "output": "logits"}
    if kind == "linear":
        model = {"coefficients": {"a": 0, "b": 1}}
    found = scores(run({"a": column, "b": [1, 1, 1]}, PREDICT, model=model, **ROLES))
    assert [score is None for score in found] == [column[0] is None, True, True]


def test_a_threshold_for_other_scores_is_not_applied_to_probabilities():
    model = {"coefficients": {"a": 1}}
    with pytest.raises(ConfigError, match="no threshold"):
        run(TABLE, PREDICT, model=model, score="s", threshold=5)
    world = run(TABLE, "[predict: m, threshold: 0.5]", model=model, score="s", threshold=5)
    assert decisions(world) == list(X[:, 0] >= 0)


def test_a_score_that_is_also_an_input_is_not_overwritten():
    world = run(TABLE, "[predict: m, predict: m]", model={"coefficients": {"s": 1}}, **ROLES)
    assert set(scores(world)) == {0.5}


@pytest.mark.parametrize("outputs", [1, 2])
def test_a_torch_module_runs_once_and_in_eval_mode(outputs, importable):
    torch.manual_seed(0)
    module = torch.nn.Sequential(torch.nn.Linear(2, outputs), torch.nn.Dropout())
    calls = []
    module.register_forward_hook(lambda *_: calls.append(1))
    model = {"load": importable(module), "inputs": ["b", "a"], "output": "logits"}
    world = run(TABLE, PREDICT, model=model, **ROLES)
    logits = module[0](torch.tensor(X[:, [1, 0]]).float()).detach()
    expected = logits.sigmoid()[:, 0] if outputs == 1 else logits.softmax(1)[:, 1]
    assert scores(world) == scores(world) == pytest.approx(expected.tolist(), abs=1e-6)
    assert len(calls) == 1


@pytest.mark.parametrize(
    ("module", "options", "mention"),
    [
        (torch.nn.Linear(2, 1), {}, "set the torch model's output"),
        (torch.nn.Identity(), {"output": "probabilities"}, "said to be probabilities"),
        (torch.nn.Linear(3, 1), {"output": "logits"}, "the model raised RuntimeError"),
        (torch.nn.Linear(2, 3), {"output": "logits"}, "does not suit a binary audit"),
        (torch.nn.Flatten(0), {"output": "logits"}, r"shape \(120,\) for 60 rows"),
        (LogisticRegression(), {}, "raised NotFittedError"),
        (LinearRegression().fit(X, X[:, 0]), {}, "not one of its classes"),
        ("text", {}, "but returned a str"),
    ],
)
def test_a_model_that_does_not_fit_is_refused(module, options, mention, importable):
    model = {"load": importable(module), "inputs": ["a", "b"], **options}
    with pytest.raises(InputError, match=r"step 1 \(predict\): .*" + mention):
        run(TABLE, PREDICT, model=model, **ROLES)


@pytest.mark.parametrize("positive", ["bad", "good"])
def test_an_estimator_scores_the_positive_class(positive, importable):
    labels = np.where(X[:, 0] > 0, "good", "bad")
    encoder = make_column_transformer((OneHotEncoder(), ["g"]), remainder="passthrough")
    inputs = TABLE.select("g", "a").to_pandas()
    fitted = make_pipeline(encoder, LogisticRegression()).fit(inputs, labels)
    expected = fitted.predict_proba(inputs)[:, ["bad", "good"].index(positive)]
    for output in (None, "logits"):
        model = {"load": importable(fitted), "inputs": ["a", "g"], "output": output}
        world = run(TABLE, PREDICT, model=model, positive_label=positive, **ROLES)
        assert scores(world) == pytest.approx(expected)
    with pytest.raises(ConfigError, match="none of the model's classes"):
        run(TABLE, PREDICT, model=model, **ROLES)


def test_an_estimator_without_probabilities_gives_decisions(importable):
    fitted = RidgeClassifier().fit(X, (X[:, 0] > 0).astype(int))
    model = {"load": importable(fitted), "inputs": ["a", "b"]}
    world = run(TABLE, PREDICT, model=model, **ROLES)
    assert (decisions(world), world.has_scores) == (list(fitted.predict(X) == 1), False)
    renamed = model | {"classes": ["hire", "pass"]}
    world = run(TABLE, PREDICT, model=renamed, positive_label="hire", **ROLES)
    assert decisions(world) == list(fitted.predict(X) == 0)


@pytest.mark.parametrize(("positive", "wanted"), [(None, 1), ("hire", 1), ("0", 0), ("false", 0)])
def test_a_rule_without_classes_decides_in_the_datas_own_terms(positive, wanted, importable):
    rule = SimpleNamespace(predict=lambda inputs: (inputs[:, 0] > 0).astype(int))
    model = {"load": importable(rule), "inputs": ["a"]}
    world = run(TABLE, PREDICT, model=model, positive_label=positive, **ROLES)
    assert decisions(world) == list((X[:, 0] > 0) == wanted)


def test_estimators_serve_multiclass_and_regression(importable):
    def predicted(fitted, task):
        model = {"load": importable(fitted), "inputs": ["a", "b"]}
        return scores(run(TABLE, PREDICT, model=model, task=task))

    classifier = LogisticRegression().fit(
        X, np.array(["x", "y", "z"])[np.digitize(X[:, 0], [0, 1])]
    )
    assert predicted(classifier, "multiclass") == list(classifier.predict(X))
    regressor = LinearRegression().fit(X, X[:, 0] ** 2)
    assert predicted(regressor, "regression") == pytest.approx(regressor.predict(X))
    as_scores = {"load": importable(regressor), "inputs": ["a", "b"], "output": "scores"}
    assert scores(run(TABLE, PREDICT, model=as_scores, **ROLES)) == pytest.approx(
        regressor.predict(X)
    )


@pytest.mark.parametrize(
    ("entry", "mention"),
    [
        ({}, "exactly one"),
        ({"load": "a:b"}, "needs inputs"),
        ({"coefficients": {"a": 1}, "output": "logits"}, "goes only with load"),
    ],
)
def test_an_incoherent_model_entry_is_refused(entry, mention):
    with pytest.raises(ConfigError, match=mention):
        validate(settings("true", models={"m": entry}))


def test_cuda_is_chosen_only_when_present_and_worth_it(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert choose_device("auto", 10**15).type == "cpu"
    with pytest.raises(ConfigError, match="no CUDA device"):
        choose_device("cuda", 1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert [choose_device("auto", work).type for work in (10**6, 10**15)] == ["cpu", "cuda"]
