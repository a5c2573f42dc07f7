"""Fitted models, as objects and as files, against a plain loop over their own `predict`."""

import hashlib
import itertools
import json

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, MinMaxScaler, OneHotEncoder, StandardScaler

import fairpipe
from fairpipe import ConfigError, InputError
from tests.support.commands import command, command_on
from tests.support.models import INPUTS, LABELS, NUMBERS, PEOPLE, gate, pipeline, values

SWAP = {"t": [{"swap": "sex"}, "predict"]}
SWAPPED = INPUTS.assign(sex=INPUTS["sex"].map({"F": "M", "M": "F"}))
RADII = {"income": 4, "debt": 0.05}
ATTACK = {"t": [{"attack": {"columns": NUMBERS, "radius": 1, "scale": RADII}}]}
TORCH = {"new": {"inputs": [*NUMBERS, "is_man"], "output": "logits"}}
IS_MAN = [{"derive": {"is_man": "CAST(sex = 'M' AS INT)"}}, {"predict": "new"}]


def check(model, *formulas, rows=PEOPLE, **keys):
    return fairpipe.check(gate(*formulas, **keys), rows, models={"new": model})


def assert_flips_agree(model, predict, **keys):
    result = check(model, "accuracy > 0", "flip_rate(t) <= 0", transforms=SWAP, **keys)
    flips = np.mean(predict(INPUTS) != predict(SWAPPED))
    assert flips > 0
    assert values(result) == pytest.approx([np.mean(predict(INPUTS) == LABELS), flips])


def at_corners(predict):
    for signs in itertools.product((-1, 1), repeat=2):
        moves = zip(RADII.items(), signs, strict=True)
        yield predict(INPUTS.assign(**{c: INPUTS[c] + sign * r for (c, r), sign in moves}))


def network():
    """It rises with income and falls with debt, so its worst points are corners."""
    module = torch.nn.Sequential(torch.nn.Linear(3, 1), torch.nn.Tanh(), torch.nn.Dropout())
    module[0].weight.data = torch.tensor([[0.02, -0.6, 0.2]])
    module[0].bias.data = torch.tensor([-0.8])

    def predict(rows):
        matrix = rows[NUMBERS].assign(is_man=rows["sex"] == "M").to_numpy(np.float32)
        return (module[0](torch.tensor(matrix))[:, 0] >= 0).numpy()

    return module, predict


@pytest.mark.parametrize(
    "last",
    [None, pytest.param(HistGradientBoostingClassifier(max_iter=20), marks=pytest.mark.slow)],
)
def test_the_flips_of_a_pipeline_are_those_of_its_own_predict(last):
    model = pipeline(last)
    assert_flips_agree(model, model.predict)


@pytest.mark.slow
@pytest.mark.parametrize("is_bare", [False, True])
@pytest.mark.parametrize("library", ["xgboost", "lightgbm"])
def test_boosting_libraries_get_their_categories(library, is_bare):
    import lightgbm
    import xgboost

    if library == "xgboost":
        model = xgboost.XGBClassifier(n_estimators=20, n_jobs=1, enable_categorical=True)
    else:
        model = lightgbm.LGBMClassifier(n_estimators=30, n_jobs=1, verbose=-1, min_data_per_group=5)
    model.fit(INPUTS.astype({"sex": "category"}), LABELS)
    bare = model.get_booster() if library == "xgboost" else model.booster_

    def predict(rows):
        return model.predict(rows.astype({"sex": "category"}))

    assert_flips_agree(bare if is_bare else model, predict)
    # Alone, the men's category would get the women's code.
    is_man = (INPUTS["sex"] == "M").to_numpy()
    result = check(bare if is_bare else model, "positive_rate > 0", rows=PEOPLE.filter(is_man))
    assert values(result) == [pytest.approx(predict(INPUTS)[is_man].mean())]


def test_a_torch_module_agrees_with_a_loop_and_is_left_training():
    module, predict = network()
    assert_flips_agree(module, predict, models=TORCH, prepare=IS_MAN)
    result = check(module, "after t: accuracy > 0", transforms=ATTACK, models=TORCH, prepare=IS_MAN)
    worst = np.all([each == LABELS for each in at_corners(predict)], axis=0).mean()
    assert (values(result), module.training) == ([pytest.approx(worst)], True)


@pytest.mark.parametrize(
    "fit",
    [
        pipeline,
        lambda: pipeline(RidgeClassifier(), numbers="passthrough"),
        lambda: pipeline(numbers=make_pipeline(SimpleImputer(), MinMaxScaler(), PCA())),
        lambda: make_pipeline(StandardScaler(), LogisticRegression()).fit(INPUTS[NUMBERS], LABELS),
        lambda: make_pipeline(
            make_column_transformer((OneHotEncoder(), [0]), remainder=StandardScaler()),
            LogisticRegression(),
        ).fit(INPUTS, LABELS),
    ],
)
def test_a_linear_pipeline_gets_the_exact_worst_world_and_a_certificate(fit):
    model = fit()
    (verdict,) = check(model, "after t: accuracy > 0.3", transforms=ATTACK).verdicts
    corners = at_corners(lambda rows: model.predict(rows[model.feature_names_in_]))
    assert verdict.value == pytest.approx(np.all([c == LABELS for c in corners], axis=0).mean())
    assert "Certificate" in verdict.message


def test_a_linear_pipeline_is_attacked_exactly_in_regression_and_with_three_classes():
    luck, thirds = PEOPLE["luck"] + PEOPLE["income"], np.digitize(PEOPLE["income"], [42, 58])
    keys = {"transforms": ATTACK, "columns": {"label": "y", "prediction": "p"}, "threshold": None}
    model, rows = pipeline(Ridge(), luck), PEOPLE.with_columns(y=luck)
    result = check(model, "after t: mean_absolute_error > 0", rows=rows, task="regression", **keys)
    errors = [abs(each - luck.to_numpy()) for each in at_corners(model.predict)]
    assert values(result) == [pytest.approx(np.max(errors, axis=0).mean())]
    model, rows = pipeline(labels=thirds), PEOPLE.with_columns(y=thirds)
    result = check(model, "after t: accuracy > 0", rows=rows, task="multiclass", **keys)
    right = [each == thirds for each in at_corners(model.predict)]
    assert values(result) == [pytest.approx(np.all(right, axis=0).mean())]


@pytest.mark.parametrize("numbers", [MinMaxScaler(clip=True), KBinsDiscretizer(strategy="uniform")])
def test_a_pipeline_that_is_not_linear_is_not_attacked_as_one(numbers):
    with pytest.raises(ConfigError, match=f"{type(numbers).__name__} has no gradient"):
        check(pipeline(numbers=numbers), "after t: accuracy > 0", transforms=ATTACK)


def test_a_model_that_imputes_scores_rows_with_missing_inputs_and_those_get_no_certificate():
    model = pipeline(numbers=SimpleImputer())
    rows = PEOPLE.with_columns(debt=pl.when(pl.col("luck") > -5).then("debt"))
    result = check(model, "accuracy > 0", "after t: accuracy > 0.3", rows=rows, transforms=ATTACK)
    assert values(result)[0] == pytest.approx(model.score(rows[list(INPUTS)].to_pandas(), LABELS))
    assert "No certificate" in result.verdicts[1].message


@pytest.mark.slow
def test_a_skops_file_loads_only_types_that_are_trusted(tmp_path):
    import skops.io
    from sklearn.preprocessing import FunctionTransformer

    skops.io.dump(model := pipeline(), tmp_path / "plain.skops")
    assert_flips_agree(tmp_path / "plain.skops", model.predict)
    skops.io.dump(model := pipeline(numbers=FunctionTransformer(abs)), tmp_path / "own.skops")
    with pytest.raises(InputError, match=r"builtins\.abs.*`trusted`"):
        check(tmp_path / "own.skops", "accuracy > 0")
    entry = {"new": {"trusted": ["builtins.abs"]}}
    assert_flips_agree(tmp_path / "own.skops", model.predict, models=entry)


@pytest.mark.slow
def test_an_exported_torch_program_is_scored_and_attacked(tmp_path):
    (module, predict), file = network(), tmp_path / "model.pt2"
    shapes = [{0: torch.export.Dim("rows")}]
    torch.export.save(
        torch.export.export(module.eval(), (torch.zeros(4, 3),), dynamic_shapes=shapes), file
    )
    assert_flips_agree(file, predict, models=TORCH, prepare=IS_MAN)
    keys = {"transforms": ATTACK, "models": TORCH, "prepare": IS_MAN}
    worst = [values(check(each, "after t: accuracy > 0", **keys)) for each in (file, module)]
    assert worst[0] == worst[1]


def save_graph(file, labels):
    """A classifier as converters write it, with the weights of `network`."""
    from onnx import TensorProto, helper, save

    weights = {"coefficients": [-0.02, 0.6, -0.2, 0.02, -0.6, 0.2], "intercepts": [0.8, -0.8]}
    options = {"domain": "ai.onnx.ml", "classlabels_ints": labels, "post_transform": "SOFTMAX"}
    node = helper.make_node("LinearClassifier", ["x"], ["label", "p"], **weights, **options)
    x, label, p = (
        helper.make_tensor_value_info("x", TensorProto.FLOAT, [None, 3]),
        helper.make_tensor_value_info("label", TensorProto.INT64, [None]),
        helper.make_tensor_value_info("p", TensorProto.FLOAT, [None, 2]),
    )
    sets = [helper.make_opsetid("", 20), helper.make_opsetid("ai.onnx.ml", 1)]
    graph = helper.make_graph([node], "model", [x], [label, p])
    save(helper.make_model(graph, opset_imports=sets, ir_version=10), file)


@pytest.mark.slow
def test_an_onnx_classifier_is_scored_if_its_classes_are_known(tmp_path):
    keys = {"models": {"new": {"inputs": [*NUMBERS, "is_man"]}}, "prepare": IS_MAN}
    save_graph(file := tmp_path / "model.onnx", [0, 1])
    assert_flips_agree(file, network()[1], **keys)
    save_graph(file, [1, 2])
    with pytest.raises(InputError, match="name them in `classes`"):
        check(file, "accuracy > 0", **keys)


def test_a_file_on_the_command_line_stands_in_for_the_configs(tmp_path):
    joblib.dump(pipeline(), tmp_path / "good.joblib")
    joblib.dump(pipeline(labels=1 - LABELS), tmp_path / "bad.joblib")
    config = gate("accuracy > 0.8", models={"new": {"path": "good.joblib"}})

    def run(*options):
        return command_on(tmp_path, "check", config, PEOPLE, *options)

    assert [run().status, run("--model", f"new={tmp_path}/bad.joblib").status] == [0, 1]
    misspelt = run("--model", f"neww={tmp_path}/bad.joblib")
    assert (misspelt.status, "did you mean 'new'" in misspelt.err) == (2, True)


@pytest.mark.parametrize(
    ("model", "mention"),
    [
        ("absent.joblib", "cannot read .*absent.joblib"),
        ("damaged.joblib", "loading .*damaged.joblib raised"),
        ("model.pt", r"save the model as one of .*\.pt2"),
        ([1, 2], "a list is no model"),
        (torch.nn.Linear(2, 1), "list them under `inputs`"),
    ],
)
def test_what_is_no_usable_model_is_refused(model, mention, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "damaged.joblib").write_bytes(b"half")
    with pytest.raises(InputError, match=f"models.new: .*{mention}"):
        check(model, "accuracy > 0")


def test_weights_windows_joins_and_late_labels_judge_a_live_model_as_they_do_its_scores(tmp_path):
    new, old = pipeline(), pipeline(numbers=MinMaxScaler())
    scores = {"s": new.predict_proba(INPUTS)[:, 1], "o": old.predict_proba(INPUTS)[:, 1]}
    day = pl.date(2026, 1, 1) + pl.duration(days=pl.col("id") % 20)
    rows = PEOPLE.with_row_index("id").with_columns(at=day, w=pl.col("id") % 3 + 1, **scores)
    rows.select("id", "y").write_parquet(tmp_path / "later.parquet")
    rows.drop("y", "debt").write_parquet(tmp_path / "rows.parquet")
    keys = {"time": "at", "window": "12d", "confidence": 0.9, "groups": ["sex"]}
    keys |= {"source": str(tmp_path / "rows.parquet"), "output": str(tmp_path / "out")}
    rows.select("id", "debt").write_parquet(tmp_path / "debts.parquet")
    labels = {"source": str(tmp_path / "later.parquet"), "key": "id", "maturity": "4d"}
    keys |= {"join": [labels, {"source": str(tmp_path / "debts.parquet"), "key": "id"}]}
    formulas = "change(gap(recall by sex) from old) < 0.1", "flip_rate(old) < 0.3"
    live = gate(*formulas, columns={"label": "y", "weight": "w"}, **keys)
    stored = live | {"prepare": [], "columns": {"label": "y", "weight": "w", "score": "s"}}
    live["transforms"] = {"old": [{"predict": "old"}]}
    stored["transforms"] = {"old": [{"use": {"score": "o"}}]}
    one = fairpipe.check(live, as_of="2026-01-21", models={"new": new, "old": old})
    other = fairpipe.check(stored, as_of="2026-01-21")
    assert [v.message for v in one.verdicts] == [v.message for v in other.verdicts]
    assert values(one)[1] > 0


def manifest_of(result):
    return json.loads((fairpipe.publish(result) / "manifest.json").read_text())


@pytest.mark.slow
def test_a_model_that_is_handed_over_never_becomes_the_latest(tmp_path):
    result = check(pipeline(), "accuracy > 0.8", output=str(tmp_path))
    assert (result.passed, manifest_of(result)["is_candidate"]) == (True, True)
    assert not (tmp_path / "test/latest.json").exists()
    assert command("verify", result.run_dir).status == 0


@pytest.mark.slow
def test_a_rejected_model_does_not_become_the_one_to_beat(tmp_path):
    config = gate(prepare=[], columns={"label": "y", "score": "s"}, output=str(tmp_path))
    config["checks"] = [{"name": "c", "no_worse": "accuracy", "than": "previous"}]

    def passes(day, scores, **keys):
        result = fairpipe.check(
            config | keys, PEOPLE.with_columns(s=scores), as_of=f"2026-01-0{day}"
        )
        fairpipe.publish(result)
        return result.passed

    assert passes(1, LABELS, fail_on=["fail"])
    assert [passes(2, 1 - LABELS), passes(3, 1 - LABELS), passes(4, LABELS)] == [False, False, True]


@pytest.mark.slow
def test_a_run_says_which_file_it_was_of(tmp_path):
    file = tmp_path / "model.joblib"
    joblib.dump(pipeline(), file)
    sha256 = hashlib.sha256(file.read_bytes()).hexdigest()
    config = gate("accuracy > 0.8", models={"new": {"path": str(file)}}, output=str(tmp_path))
    result = fairpipe.check(config, PEOPLE, tags={"version": 7})
    manifest = manifest_of(result)
    assert (manifest["models"], manifest["tags"]) == ({"new": sha256}, {"version": "7"})
    file.unlink()
    assert command("verify", result.run_dir).status == 0
    (tmp_path / "gate.json").write_text(json.dumps(config))
    pages = [result.run_dir / "report.html", tmp_path / "test/index.html"]
    for text in [command("history", tmp_path / "gate.json").out, *(p.read_text() for p in pages)]:
        assert f"new {sha256[:12]}, version=7" in text


@pytest.mark.parametrize("tags", [["a"], {"a b": "c"}, {"a": "two\nlines"}, {"a": {}}, {"a": ""}])
def test_a_tag_is_a_word_and_a_line(tags):
    with pytest.raises(ConfigError, match="tag"):
        fairpipe.check(gate("accuracy > 0"), PEOPLE, tags=tags)


def test_a_pipeline_that_was_fitted_on_padded_names_gets_them():
    rows = pl.DataFrame({"sex": [" F", " M"] * 20, "y": [0, 1] * 20})
    encoder = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["sex"]))
    model = make_pipeline(encoder, LogisticRegression()).fit(rows.to_pandas()[["sex"]], rows["y"])
    assert accuracy_of(model, rows, threshold=0.5) == 1


def accuracy_of(model, rows, **keys):
    config = {
        "name": "one",
        "columns": {"label": "y"},
        "prepare": [{"predict": "m"}],
        "checks": [{"name": "c", "formula": "accuracy >= 0"}],
    }
    return fairpipe.check(config | keys, rows, models={"m": model}).verdicts[0].value


def test_a_model_with_a_threshold_of_its_own_decides_by_it():
    rows = pl.DataFrame({"x": np.linspace(-1, 1, 40), "y": [0] * 20 + [1] * 20})
    inputs = rows.to_pandas()[["x"]]
    model = FixedThresholdClassifier(LogisticRegression(), threshold=0.8).fit(inputs, rows["y"])
    assert accuracy_of(model, rows) == model.score(inputs, rows["y"]) < 0.9


@pytest.mark.parametrize("blank", [None, ""])
def test_a_pipeline_that_was_fitted_on_blanks_gets_them(blank):
    table = pd.DataFrame({"job": pd.Series(["a", blank, blank, blank] * 10, dtype=object)})
    labels = [1, 0, 0, 0] * 9 + [1, 0, 0, 1]
    encoder = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["job"]))
    model = make_pipeline(encoder, LogisticRegression(C=100, fit_intercept=False)).fit(
        table, labels
    )
    rows = pl.DataFrame({"job": [*table["job"]], "y": labels})
    found = accuracy_of(model, rows, threshold=0.5, models={"m": {"accepts_missing": True}})
    assert found == model.score(table, labels)


def test_a_model_of_0_and_1_is_not_matched_by_name_with_labels_of_1_and_2():
    rows = pl.DataFrame({"x": np.linspace(-1, 1, 40), "y": [1] * 20 + [2] * 20})
    model = LogisticRegression().fit(rows.to_pandas()[["x"]], rows["y"] - 1)
    with pytest.raises(InputError, match="'classes'"):
        accuracy_of(model, rows, threshold=0.5, positive=1)
