"""An expectation that judges a StatEL formula on a batch of raw rows."""

import json
from typing import Any, ClassVar

from great_expectations.compatibility import pydantic
from great_expectations.core.metric_domain_types import MetricDomainTypes
from great_expectations.execution_engine.pandas_execution_engine import PandasExecutionEngine
from great_expectations.expectations.expectation import BatchExpectation
from great_expectations.expectations.metrics.metric_provider import metric_value
from great_expectations.expectations.metrics.table_metric_provider import TableMetricProvider
from great_expectations.render.components import RenderedStringTemplateContent
from great_expectations.render.renderer.renderer import renderer

from fairpipe.audit.api import check
from fairpipe.base.errors import ConfigError
from fairpipe.config.validation import validate
from fairpipe.publishing.gx.suite import as_text

METRIC = "table.fairpipe_verdict"
_KEYS = ("formula", "columns", "settings")
_NOT_SETTINGS = ("name", "source", "columns", "checks", "fail_on", "output")


def _config(formula: str, columns: dict[str, str], settings: dict[str, Any]) -> dict[str, Any]:
    checks = [{"name": "formula", "formula": formula}]
    return {**settings, "name": "expectation", "columns": columns, "checks": checks}


class _VerdictMetric(TableMetricProvider):
    metric_name = METRIC
    value_keys = _KEYS

    @metric_value(engine=PandasExecutionEngine)
    def _pandas(
        cls,  # noqa: N805 (Great Expectations passes the class)
        execution_engine: Any,
        metric_domain_kwargs: dict[str, Any],
        metric_value_kwargs: dict[str, Any],
        **_: Any,
    ) -> dict[str, Any]:
        rows = execution_engine.get_compute_domain(metric_domain_kwargs, MetricDomainTypes.TABLE)[0]
        formula, columns, settings = (metric_value_kwargs.get(key) for key in _KEYS)
        result = check(_config(str(formula), columns or {}, settings or {}), rows).shared()
        # A guard, on stale rows for instance, fails the audit though the formula holds.
        verdict = (result.violations or result.verdicts)[0]
        return {**verdict.to_dict(), "rows": result.rows, "warnings": result.warnings}


class ExpectFormulaToHold(BatchExpectation):
    """Expect a StatEL formula to pass on a pandas batch. `no_data` and `inconclusive` do not.

    `columns` and `settings` are as in a fairpipe config: `columns={"label": "repaid", "score":
    "score"}, settings={"threshold": 0.5, "min_group_size": 30}`.
    """

    formula: str
    columns: dict[str, str]
    settings: dict[str, Any] = {}  # noqa: RUF012 (pydantic copies it)

    metric_dependencies: ClassVar[tuple[str, ...]] = (METRIC,)
    success_keys: ClassVar[tuple[str, ...]] = _KEYS
    args_keys: ClassVar[tuple[str, ...]] = _KEYS

    @pydantic.root_validator(skip_on_failure=True)
    def _is_an_audit(cls, given: dict[str, Any]) -> dict[str, Any]:  # noqa: N805
        if misplaced := [key for key in _NOT_SETTINGS if key in given["settings"]]:
            raise ValueError(f"settings must not hold {', '.join(misplaced)}")
        try:
            json.dumps(given["settings"])
            validate(_config(*(given[key] for key in _KEYS)), "the expectation")
        except (ConfigError, TypeError) as error:
            raise ValueError(str(error)) from None
        return given

    def _validate(
        self,
        metrics: dict[str, Any],
        runtime_configuration: Any = None,
        execution_engine: Any = None,
    ) -> dict[str, Any]:
        verdict = metrics[METRIC]
        observed = verdict["status"] if verdict["value"] is None else verdict["value"]
        details = {
            key: verdict[key] for key in ("status", "message", "witness", "rows", "warnings")
        }
        return {
            "success": verdict["status"] == "pass",
            "result": {"observed_value": observed, "details": details},
        }

    @classmethod
    @renderer(renderer_type="renderer.prescriptive")
    def _prescriptive_renderer(
        cls, configuration: Any = None, result: Any = None, *_: Any, **__: Any
    ) -> list[RenderedStringTemplateContent]:
        formula = (configuration or result.expectation_config).kwargs["formula"]
        return [_content(f"{formula} must hold")]

    @classmethod
    @renderer(renderer_type="renderer.diagnostic.observed_value")
    def _diagnostic_observed_value_renderer(
        cls, configuration: Any = None, result: Any = None, *_: Any, **__: Any
    ) -> Any:
        details = (result.result or {}).get("details")
        return _content(f"{details['status']}: {details['message']}") if details else "--"


def _content(text: str) -> RenderedStringTemplateContent:
    return RenderedStringTemplateContent(string_template={"template": as_text(text)})
