"""Running a result's suites."""

import json
from dataclasses import dataclass, replace
from typing import Any

from fairpipe.audit.result import Result
from fairpipe.base.errors import PublishError
from fairpipe.publishing.gx.context import own_context
from fairpipe.publishing.gx.suite import TABLE, suites_of
from fairpipe.store.cubes import arrow_bytes


@dataclass(frozen=True, repr=False)
class Validation:
    success: bool
    """Whether the suite succeeded, which it does exactly when the audit passed."""
    files: dict[str, bytes]

    def __repr__(self) -> str:
        return f"Validation(success={self.success})"


def validate(result: Result) -> Validation:
    """The first half of `publish`: build the suites, and have Great Expectations run them."""
    with own_context() as context:
        from great_expectations import ExpectationSuite

        suites = suites_of(replace(result, verdicts=result.shared_verdicts))
        asset = context.data_sources.add_pandas("fairpipe").add_dataframe_asset("expectations")
        batch = asset.add_batch_definition_whole_dataframe("run").get_batch(
            {"dataframe": suites.table.to_pandas()}
        )
        files = {TABLE: arrow_bytes(suites.table)}
        for prefix, expectations in (("", suites.gating), ("advisory_", suites.advisory)):
            if not expectations:
                continue
            name = f"{result.name} (advisory)" if prefix else result.name
            suite = ExpectationSuite(name=name, expectations=expectations)
            outcome = batch.validate(suite)
            if not prefix and outcome.success != result.passed:
                raise PublishError(
                    f"Great Expectations disagrees with the audit {result.name!r} on whether it "
                    "passed, so nothing was published; please report this with the versions used"
                )
            files[f"{prefix}suite.json"] = _as_json(suite.to_json_dict())
            files[f"{prefix}validation.json"] = _as_json(outcome.to_json_dict())
    return Validation(result.passed, files)


def _as_json(document: dict[str, Any]) -> bytes:
    return f"{json.dumps(document, indent=1, allow_nan=False)}\n".encode()
