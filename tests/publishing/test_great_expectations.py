import html
import json
import random
import re
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote

import great_expectations as gx
import polars as pl
import pytest
from great_expectations.core.expectation_validation_result import (
    ExpectationSuiteValidationResultSchema,
)

import fairpipe
from fairpipe.expectations import ExpectFormulaToHold
from tests.support.commands import command
from tests.support.publishing import HOSTILE, PARITY, ROWS, audit, people, settings, table_of

# The rates are 4/10 and 5/10, and nobody in b has a positive label.
EXACT = pl.DataFrame(
    {
        "g": ["a"] * 10 + ["b"] * 10,
        "s": [1.0] * 4 + [0.0] * 6 + [1.0] * 5 + [0.0] * 5,
        "y": [1] * 10 + [0] * 10,
    }
)
STATUSES = {
    "ratio(positive_rate by g) >= 4/5": "pass",
    "ratio(positive_rate by g) > 4/5": "fail",
    "gap(positive_rate by g) <= 0.1": "pass",
    "gap(positive_rate by g) < 0.1": "fail",
    "gap(recall by g) <= 0.1": "no_data",
    "for each g: recall >= 0": "no_data",
    'given g == "z": accuracy >= 0': "no_data",
    "not positive_rate in [0, 0.1] union (0.45, 1]": "pass",
    "accuracy > 0.9 or positive_rate != 0.5": "pass",
}


@pytest.fixture(autouse=True)
def no_analytics(monkeypatch):
    monkeypatch.setenv("GX_ANALYTICS_ENABLED", "false")


def in_plain_gx(run, name="suite.json", table=None):
    asset = gx.get_context(mode="ephemeral").data_sources.add_pandas("files")
    asset = asset.add_feather_asset("values", path=table or run / "expectations.arrow")
    batch = asset.add_batch_definition_whole_dataframe("all").get_batch()
    return batch.validate(gx.ExpectationSuite(**json.loads((run / name).read_bytes())))


def files_of(result, output):
    return {file.name: file.read_bytes() for file in fairpipe.publish(result, output).glob("*.*")}


def is_current(context):
    """A suite that belongs to no context is saved in the current one."""
    suite = context.suites.add(gx.ExpectationSuite(name="probe"))
    gx.ExpectationSuite(name="probe", id=suite.id, notes="saved").save()
    notes = context.suites.get("probe").notes
    context.suites.delete("probe")
    return notes == "saved"


def successes(outcome, *, of_verdicts):
    found = {}
    for each in outcome.results:
        meta = each.expectation_config.meta
        if meta and (meta["measured"] == "verdict") == of_verdicts:
            found[meta["check"]] = found.get(meta["check"], True) and each.success
    return found


def test_plain_gx_agrees_with_every_verdict_from_the_values_alone(tmp_path):
    unsure = {"name": "unsure", "formula": "positive_rate >= 0.4", "confidence": 0.95}
    result = audit(*STATUSES, unsure, rows=EXACT)
    assert [each.status for each in result.verdicts] == [*STATUSES.values(), "inconclusive"]
    run = fairpipe.publish(result, tmp_path)
    stored = ExpectationSuiteValidationResultSchema().loads((run / "validation.json").read_text())
    expected = {each.check: each.status == "pass" for each in result.verdicts}
    for outcome in (stored, in_plain_gx(run)):
        assert successes(outcome, of_verdicts=True) == expected
        assert successes(outcome, of_verdicts=False) == expected
        assert outcome.success is False
    kinds = {each["type"] for each in json.loads((run / "suite.json").read_text())["expectations"]}
    between = {f"expect_column_{end}_to_be_between" for end in ("min", "max")}
    assert kinds == between | {"expect_table_row_count_to_equal"}


def test_the_suite_tests_the_real_values_and_fails_on_a_table_without_them(tmp_path):
    run = fairpipe.publish(audit(PARITY, rows=EXACT), tmp_path)
    table = pl.read_ipc(run / "expectations.arrow")
    assert table.select("group", "value", "sign", "bound").row(1) == ("a against b", 0.8, ">=", 0.8)
    assert in_plain_gx(run).success
    lower = table.with_columns(pl.col("value").replace(0.8, 0.799))
    for place, altered in enumerate([lower, table.head(1), table.clear()]):
        altered.write_ipc(path := tmp_path / f"{place}.arrow", compat_level=pl.CompatLevel.oldest())
        assert not in_plain_gx(run, table=path).success


def test_checks_that_cannot_fail_the_audit_are_in_the_advisory_suite(tmp_path):
    warning = {"name": "warning", "formula": "accuracy > 0.99", "severity": "warn"}
    result = audit(warning, "gap(recall by g) <= 0.1", rows=EXACT, fail_on=["fail"])
    files = files_of(result, tmp_path)
    assert result.passed
    assert json.loads(files["validation.json"])["success"] is True
    advice = ExpectationSuiteValidationResultSchema().loads(files["advisory_validation.json"])
    assert successes(advice, of_verdicts=True) == {"warning": False, "check 1": False}


@pytest.mark.slow
def test_the_values_of_random_formulas_all_hold_exactly_on_a_pass(tmp_path):
    draw = random.Random(0)

    def formula(depth):
        if depth == 0:
            term = draw.choice(
                ["recall", "positive_rate", "gap(recall by g)", "ratio(recall by g)"]
            )
            low, high = sorted(draw.sample(["0", "0.4", "0.45", "0.5", "0.8", "1"], 2))
            sign = draw.choice(["<", "<=", "==", "!=", ">=", ">"])
            tests = [f"{sign} {low}", f"in ({low}, {high}]", f"in [-1, {low}) union [{high}, 2]"]
            return draw.choice(
                [*(f"{term} {test}" for test in tests * 3), "true", "given tp: false"]
            )
        a, b = formula(depth - 1), formula(draw.randrange(depth))
        joined = [f"({a}) {word} ({b})" for word in ("and", "or", "implies")]
        heads = ["not", "for each g:", "known r:", "possible r:", "given s > 0.5:", "given s > 9:"]
        return draw.choice([*joined, *(f"{head} ({a})" for head in heads)])

    checks = [
        {"name": str(n), "formula": formula(n % 4), **({"confidence": 0.8} if n % 5 == 0 else {})}
        for n in range(200)
    ]
    rows = pl.concat(
        [EXACT, EXACT.with_columns(g=pl.lit("c"), y=1).head(15)], how="vertical_relaxed"
    )
    worlds = {"transforms": {"t": [{"threshold": 0}]}, "relations": {"r": ["self", "t"]}}
    result = audit(*checks, rows=rows, **worlds)
    assert len({each.status for each in result.verdicts}) == 4
    run = fairpipe.publish(result, tmp_path)
    stored = ExpectationSuiteValidationResultSchema().loads((run / "validation.json").read_text())
    expected = {each.check: each.status == "pass" for each in result.verdicts}
    assert successes(stored, of_verdicts=False) == expected


def test_a_value_that_rounds_to_its_bound_still_fails(tmp_path):
    formula = "ratio(positive_rate by g) >= 0.800000000000000000000000000001"
    run = fairpipe.publish(audit(formula, rows=EXACT), tmp_path)
    assert table_of(run, "expectations.arrow").select("value", "bound").row(1) == (0.8, 0.8)
    assert successes(in_plain_gx(run), of_verdicts=False) == {"check 0": False}


def test_many_groups_share_expectations_and_the_worst_is_named(tmp_path):
    rows = people({f"g{n}": 4 for n in range(300)})
    rows = rows.with_columns(s=pl.when(pl.col("g") == "g250").then(0.0).otherwise(1.0))
    files = files_of(
        audit("for each g: positive_rate >= 0.5", rows=rows, withhold_under=0), tmp_path
    )
    results = json.loads(files["validation.json"])["results"]
    assert len(results) < 30
    assert pl.read_ipc(files["expectations.arrow"]).height == 301
    failed = [each["expectation_config"]["meta"] for each in results if not each["success"]]
    assert {meta.get("group") for meta in failed} == {None, "g250"}


def test_validating_is_silent_and_leaves_the_callers_context_alone(tmp_path, capfd):
    theirs, result = gx.get_context(mode="ephemeral"), audit()
    capfd.readouterr()
    fairpipe.publish(result, tmp_path)
    assert capfd.readouterr() == ("", "")
    assert is_current(theirs)
    assert not theirs.data_sources.all()


@pytest.mark.slow
def test_a_process_without_a_context_can_publish_to_a_project(tmp_path):
    ROWS.write_csv(tmp_path / "rows.csv")
    config = settings(source="rows.csv", great_expectations="quality")
    code = f"import fairpipe; fairpipe.publish(fairpipe.check({config!r}), 'out')"
    ran = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True)
    assert (ran.returncode, ran.stderr) == (0, b"")
    assert sum("/validations/" in name for name in docs_of(tmp_path / "quality")) == 1


def docs_of(project):
    pages = (project / "gx/uncommitted/data_docs/local_site").rglob("*.html")
    pages = {page.relative_to(project).as_posix(): page.read_text() for page in pages}
    for page in pages.values():
        assert "<script>alert" not in page
        assert "<img src=x" not in page
    return {name: html.unescape(re.sub(r"<[^>]*>", "", page)) for name, page in pages.items()}


@pytest.mark.slow
def test_a_teams_project_gets_a_checkpoint_and_readable_data_docs(tmp_path, capfd, monkeypatch):
    theirs = gx.get_context(mode="file", project_root_dir=tmp_path)
    theirs.suites.add(gx.ExpectationSuite(name="theirs"))
    rows = people(dict.fromkeys(HOSTILE, 20))
    capfd.readouterr()
    for bound in ("0", "0.99"):
        check = {"name": HOSTILE[0], "formula": f"for each g: accuracy >= {bound}"}
        result = audit(check, rows=rows, great_expectations=str(tmp_path))
        run = fairpipe.publish(result, tmp_path / "out")
    assert capfd.readouterr() == ("", "")
    assert is_current(theirs)
    assert "globally" not in (tmp_path / "gx/great_expectations.yml").read_text()

    docs = docs_of(tmp_path)
    assert sum("/validations/" in name for name in docs) == 2
    (page,) = (text for name, text in docs.items() if run.name in name)
    accuracy = {
        each.key[0]: each.value
        for each in result.statistics[1:]
        if each.key and each.statistic == "accuracy"
    }
    for name in HOSTILE[:-1]:
        assert re.search(
            rf"accuracy \[{re.escape(name)}\] must be >= 0.99\s+{accuracy[name]:g}", page
        )

    monkeypatch.chdir(tmp_path)
    reopened = gx.get_context(mode="file", project_root_dir=tmp_path)
    assert {suite.name for suite in reopened.suites.all()} == {"theirs", "fairpipe-loans"}
    (outcome,) = reopened.checkpoints.get("fairpipe-loans").run().run_results.values()
    assert successes(outcome, of_verdicts=True) == {HOSTILE[0]: False}


@pytest.mark.slow
def test_a_formula_is_judged_on_raw_rows_in_a_teams_checkpoint(tmp_path):
    context = gx.get_context(mode="file", project_root_dir=tmp_path)
    asset = context.data_sources.add_pandas("frames").add_dataframe_asset("decisions")
    hostile = f'given g == "{HOSTILE[0]}": accuracy >= 0'
    keys = {"columns": {"label": "y", "score": "s"}, "settings": {"threshold": 0.5}}
    formulas = {**dict(list(STATUSES.items())[:5]), hostile: "no_data"}
    absent = ExpectFormulaToHold(formula="gap(recall by absent) < 1", **keys)
    expectations = [*(ExpectFormulaToHold(formula=text, **keys) for text in formulas), absent]
    suite = context.suites.add(gx.ExpectationSuite(name="fair", expectations=expectations))
    batch = asset.add_batch_definition_whole_dataframe("all")
    definition = gx.ValidationDefinition(name="fair", data=batch, suite=suite)
    context.validation_definitions.add(definition)
    actions = [gx.checkpoint.UpdateDataDocsAction(name="docs")]
    context.checkpoints.add(
        gx.Checkpoint(name="fair", validation_definitions=[definition], actions=actions)
    )

    checkpoint = gx.get_context(mode="file", project_root_dir=tmp_path).checkpoints.get("fair")
    (outcome,) = checkpoint.run({"dataframe": EXACT.to_pandas()}).run_results.values()
    results = {each.expectation_config.kwargs["formula"]: each for each in outcome.results}
    refused = results.pop(absent.formula)
    assert not refused.success
    assert "column 'absent' is absent" in str(refused.exception_info)
    assert {text: each.result["details"]["status"] for text, each in results.items()} == formulas
    assert [results[text].success for text in formulas] == [s == "pass" for s in formulas.values()]
    page = next(text for name, text in docs_of(tmp_path).items() if "/validations/" in name)
    assert f"{hostile} must hold" in page
    assert "a has 0.4 (4 of 10)" in page


def test_the_expectation_reads_each_batch_anew_and_refuses_a_bad_formula():
    keys = {"columns": {"score": "s"}, "settings": {"threshold": 0.5}}
    asset = gx.get_context(mode="ephemeral").data_sources.add_pandas("p").add_dataframe_asset("a")
    batches = asset.add_batch_definition_whole_dataframe("all")
    expectation = ExpectFormulaToHold(formula="count(true) == 20", **keys)
    for rows, holds in ((EXACT, True), (ROWS, False), (EXACT.clear(), False)):
        batch = batches.get_batch({"dataframe": rows.to_pandas()})
        assert batch.validate(expectation).success is holds
    with pytest.raises(ValueError, match="line 1, column"):
        ExpectFormulaToHold(formula="accuracy >=", **keys)


def test_the_expectation_fails_on_stale_rows_though_its_formula_holds():
    settings = {"threshold": 0.5, "time": "day", "max_age": "2d"}
    expectation = ExpectFormulaToHold(formula="true", columns={"score": "s"}, settings=settings)
    asset = gx.get_context(mode="ephemeral").data_sources.add_pandas("p").add_dataframe_asset("a")
    rows = EXACT.with_columns(day=pl.date(2020, 1, 1)).to_pandas()
    batch = asset.add_batch_definition_whole_dataframe("all").get_batch({"dataframe": rows})
    outcome = batch.validate(expectation)
    assert (outcome.success, "max_age" in outcome.result["details"]["message"]) == (False, True)


@pytest.mark.slow
def test_a_project_is_made_if_absent_and_travels_with_its_link_to_the_report(tmp_path, monkeypatch):
    advice = {"name": "advice", "formula": "accuracy > 0.99", "severity": "warn"}
    old = tmp_path / "old"
    first = audit("accuracy > 0", advice, great_expectations=str(old / "quality"))
    run = fairpipe.publish(first, old / "audits (1)").relative_to(old)
    new = old.rename(tmp_path / "new")
    project = new / "quality"
    for file in filter(Path.is_file, project.rglob("*")):
        assert not re.search(rf"(?<!\.\.){re.escape(str(tmp_path))}".encode(), file.read_bytes()), (
            file
        )

    pages = project / "gx/uncommitted/data_docs/local_site/expectations"
    page = (pages / "fairpipe-loans.html").read_text()
    (link,) = re.findall(r'<a href="([^"]*report.html)"', page)
    assert (pages / unquote(link)).resolve() == new / run / "report.html"

    monkeypatch.chdir(project)
    checkpoints = gx.get_context(mode="file").checkpoints
    assert checkpoints.get("fairpipe-loans").run().success
    assert not checkpoints.get("fairpipe-loans-advisory").run().success

    monkeypatch.chdir(tmp_path)
    fairpipe.publish(audit("accuracy > 0", great_expectations=str(project / "gx")), new / "out")
    (checkpoint,) = gx.get_context(mode="file", project_root_dir=project).checkpoints.all()
    assert checkpoint.name == "fairpipe-loans"
    assert not old.exists()


@pytest.mark.slow
def test_an_absolute_path_in_a_project_stays_until_it_leads_astray(tmp_path):
    """The first release wrote such paths."""
    project, table = tmp_path / "quality", "gx/uncommitted/fairpipe/fairpipe-loans.arrow"
    source = gx.get_context(mode="file", project_root_dir=project).data_sources.add_pandas(
        "fairpipe"
    )
    asset = source.add_feather_asset("fairpipe-loans", path=project / table)
    asset.add_batch_definition_whole_dataframe("latest")
    fairpipe.publish(audit("accuracy > 0", great_expectations=str(project)), tmp_path / "out")
    (checkpoint,) = gx.get_context(mode="file", project_root_dir=project).checkpoints.all()
    assert checkpoint.run().success

    clone = shutil.copytree(project, tmp_path / "clone")
    fairpipe.publish(audit("accuracy > 0", great_expectations=str(clone)), tmp_path / "out")
    assert f"path: {table}" in (clone / "gx/great_expectations.yml").read_text()


def test_an_address_never_becomes_a_local_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(fairpipe.ConfigError, match="great_expectations: must be a local folder"):
        audit(great_expectations="s3://bucket/quality")
    for output in (Path("s3://bucket/audits"), "s3:/bucket/audits"):
        with pytest.raises(fairpipe.ConfigError, match="write s3://"):
            fairpipe.publish(audit(), output)
        with pytest.raises(fairpipe.ConfigError, match="write s3://"):
            fairpipe.publish(audit(output=output))
    ROWS.write_csv("rows.csv")
    ran = command("init", "rows.csv", "--output", "s3://bucket/audit.yaml")
    assert (ran.status, "local file" in ran.err) == (2, True)
    assert [path.name for path in tmp_path.iterdir()] == ["rows.csv"]
