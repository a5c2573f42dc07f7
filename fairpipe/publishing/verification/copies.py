"""What a run says twice must agree: the summary, the CSV files and the validation results."""

import json
from collections.abc import Iterator
from typing import Any

import polars as pl

from fairpipe.publishing.gx.suite import TABLE
from fairpipe.publishing.tables import about_run, csv_bytes
from fairpipe.publishing.verification.findings import Verification, difference
from fairpipe.statel.status import conjunction
from fairpipe.store import Run, RunSummary
from fairpipe.store.manifest import SUMMARY


def compare(run: Run, found: Verification) -> None:
    with found.about("the manifest, the summary and the verdicts") as problems:
        problems += _summaries(run)
    with found.about("the CSV files and their Arrow tables") as problems:
        further = (table.file.removesuffix(".arrow") for table in run.manifest.tables)
        for stem in ("statistics", "verdicts", "evidence", *further):
            stored, expected = run.read(f"csv/{stem}.csv"), csv_bytes(run.table(stem))
            if stored != expected and (problem := difference(_cells(stored), _cells(expected))):
                problems.append(f"in csv/{stem}.csv, {problem}")
    with found.about("the Great Expectations results and their values") as problems:
        problems += _validations(run)


def _cells(csv: bytes) -> pl.DataFrame:
    return pl.read_csv(csv, infer_schema_length=None)


def _summaries(run: Run) -> Iterator[str | None]:
    manifest, verdicts = run.manifest, run.table("verdicts")
    if RunSummary.parse(run.read(SUMMARY), SUMMARY) != manifest.summary:
        yield f"{SUMMARY} is not the head of the manifest"
    listed = pl.DataFrame(
        [each.model_dump() for each in manifest.verdicts], infer_schema_length=None
    )
    yield difference(listed, verdicts)
    about = about_run(manifest.name, manifest.run_id, manifest.as_of)
    for table in map(run.table, ("statistics", "verdicts", "evidence")):
        yield difference(table, table.with_columns(**about))
    status = conjunction(verdicts["status"].to_list())
    if manifest.status != status:
        yield f"the status is {manifest.status}, but the verdicts give {status}"
    fail_on = manifest.config.get("fail_on", ["fail", "no_data", "inconclusive"])
    gating = (each for each in manifest.verdicts if each.severity == "error" and not each.waived)
    passed = all(each.status not in fail_on for each in gating)
    if manifest.passed != passed:
        yield f"passed is {manifest.passed}, but the verdicts give {passed}"


def _validations(run: Run) -> Iterator[str]:
    table = run.table(TABLE)
    pools = table.partition_by("expectation", as_dict=True)
    seen = set()
    for prefix in ("", "advisory_"):
        name = f"{prefix}validation.json"
        if prefix and name not in run.manifest.files:
            continue
        outcome = json.loads(run.read(name))
        if not prefix and outcome["success"] != run.manifest.passed:
            yield f"in {name}, success is {outcome['success']}, unlike `passed`"
        suite = json.loads(run.read(f"{prefix}suite.json"))["expectations"]
        asked = {each["meta"].get("expectation"): each["kwargs"] for each in suite}
        for result in outcome["results"]:
            if (number := result["expectation_config"]["meta"].get("expectation")) is not None:
                seen.add((number,))
                if not _fits(result, asked[number], pools[(number,)]):
                    yield f"in {name}, expectation {number} does not fit {TABLE}"
    if seen != pools.keys():
        yield f"some values of {TABLE} have no result"


def _fits(result: dict[str, Any], asked: dict[str, Any], pool: pl.DataFrame) -> bool:
    sign, bound = pool.select("sign", "bound").row(0)
    side = "min" if sign.startswith(">") else "max"
    observed = getattr(pool["value"], side)()
    is_strict = "=" not in sign
    holds = observed is not None and (
        not is_strict if observed == bound else (observed > bound) == (side == "min")
    )
    return bool(
        result["result"].get("observed_value") == observed
        and result["success"] == holds
        and (asked[f"{side}_value"], asked.get(f"strict_{side}", False)) == (bound, is_strict)
    )
