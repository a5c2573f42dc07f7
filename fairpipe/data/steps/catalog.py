"""Steps as they are written in a config."""

from typing import Annotated, Any

from pydantic import GetCoreSchemaHandler, GetJsonSchemaHandler, ValidationError
from pydantic.json_schema import JsonSchemaValue
from pydantic_core import CoreSchema, core_schema

from fairpipe.base.wording import did_you_mean
from fairpipe.data.steps.attack import Attack
from fairpipe.data.steps.base import Step
from fairpipe.data.steps.counts import CountTable
from fairpipe.data.steps.custom import Python
from fairpipe.data.steps.derive import Derive
from fairpipe.data.steps.median import AboveMedian
from fairpipe.data.steps.missing import DropMissing, FillMissing
from fairpipe.data.steps.noise import Noise
from fairpipe.data.steps.predict import Predict
from fairpipe.data.steps.recoding import Bin, Recode, Swap
from fairpipe.data.steps.reweigh import Reweigh
from fairpipe.data.steps.sampling import Balance, Sample
from fairpipe.data.steps.selection import Deduplicate, Filter
from fairpipe.data.steps.threshold import Threshold
from fairpipe.data.steps.use import Use

STEPS: dict[str, type[Step]] = {
    step.keyword: step
    for step in (
        *(Filter, DropMissing, Deduplicate, Sample, Balance, Reweigh),
        *(FillMissing, Recode, Bin, Derive, Threshold, Use),
        *(CountTable, AboveMedian),
        *(Noise, Swap, Predict, Attack, Python),
    )
}


def _read(item: Any) -> Step:
    if isinstance(item, Step):
        return item
    if isinstance(item, str):
        item = {item: None}
    if not isinstance(item, dict) or not item:
        raise ValueError("a step is a keyword with its options, as in 'filter: age > 30'")
    if len(item) > 1:
        raise ValueError(
            f"a step has one keyword, but this has {', '.join(map(str, item))}; start each "
            "step with its own '-', and indent its options below it"
        )
    [(keyword, value)] = item.items()
    if keyword not in STEPS:
        hint = did_you_mean(str(keyword), STEPS) or f"; the steps are: {', '.join(STEPS)}"
        raise ValueError(f"unknown step {keyword!r}{hint}")
    step = STEPS[keyword]
    options = {} if value is None else step.spelt_out(value)
    try:
        return step.model_validate(options)
    except ValidationError as error:
        details = [_located(detail, step) for detail in error.errors()]
        raise ValidationError.from_exception_data(keyword, details) from None


def _located(detail: Any, step: type[Step]) -> Any:
    place = detail["loc"]
    if detail["type"] == "extra_forbidden" and len(place) == 1:
        known = list(step.model_fields)
        hint = f"; the options are: {', '.join(known)}{did_you_mean(str(place[0]), known)}"
        problem = ValueError(f"unknown option {place[0]!r}{hint}")
        detail, place = {**detail, "type": "value_error", "ctx": {"error": problem}}, ()
    return {**detail, "loc": (step.keyword, *place)}


def _written(step: Step, info: core_schema.SerializationInfo) -> dict[str, Any]:
    return {step.keyword: step.model_dump(mode=info.mode, exclude_defaults=True)}


class _AsWritten:
    def __get_pydantic_core_schema__(self, _: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_plain_validator_function(
            _read,
            serialization=core_schema.plain_serializer_function_ser_schema(_written, info_arg=True),
        )

    def __get_pydantic_json_schema__(
        self, _: CoreSchema, handler: GetJsonSchemaHandler
    ) -> JsonSchemaValue:
        keywords = {}
        for keyword, step in STEPS.items():
            full = step.model_json_schema()
            keywords[keyword] = {
                "description": full["description"],
                "anyOf": [full, *step.short_forms],
            }
        bare = [word for word, step in STEPS.items() if {"type": "null"} in step.short_forms]
        with_options = {
            "type": "object",
            "properties": keywords,
            "additionalProperties": False,
            "minProperties": 1,
            "maxProperties": 1,
        }
        return {"anyOf": [with_options, {"enum": bare}]}


AnyStep = Annotated[Step, _AsWritten()]
