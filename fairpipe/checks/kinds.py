"""The kinds of check. Each is known by one key that only it has."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import GetCoreSchemaHandler, GetJsonSchemaHandler
from pydantic.json_schema import JsonSchemaValue
from pydantic_core import CoreSchema, core_schema

from fairpipe.base.wording import nearest
from fairpipe.checks.base import Check
from fairpipe.checks.gate import GateCheck
from fairpipe.checks.monitor import MonitorCheck
from fairpipe.checks.parity import ParityCheck
from fairpipe.checks.properties import (
    FormulaCheck,
    GeneralizationCheck,
    PerformanceCheck,
    RobustnessCheck,
)
from fairpipe.checks.scan import ScanCheck

KINDS: tuple[type[Check], ...] = (
    FormulaCheck,
    ParityCheck,
    PerformanceCheck,
    GeneralizationCheck,
    RobustnessCheck,
    ScanCheck,
    GateCheck,
    MonitorCheck,
)


def kind_of(item: Mapping[str, Any]) -> type[Check] | None:
    return next((kind for kind in KINDS if kind.keyword in item), None)


def _read(item: Any) -> Check:
    if isinstance(item, Check):
        return item
    keywords = [kind.keyword for kind in KINDS]
    if isinstance(item, Mapping):
        if (kind := kind_of(item)) is not None:
            return kind.model_validate(item)
        for key in item:
            if (meant := nearest(str(key), keywords)) is not None:
                raise ValueError(f"unknown key {key!r}; did you mean {meant!r}?")
    raise ValueError(f"a check is a mapping with `name` and one of: {', '.join(keywords)}")


def _written(check: Check, info: core_schema.SerializationInfo) -> dict[str, Any]:
    return check.model_dump(mode=info.mode, by_alias=True, exclude_defaults=True)


class _ByKeyword:
    def __get_pydantic_core_schema__(self, _: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        written = core_schema.plain_serializer_function_ser_schema(_written, info_arg=True)
        return core_schema.no_info_plain_validator_function(_read, serialization=written)

    def __get_pydantic_json_schema__(
        self, _: CoreSchema, handler: GetJsonSchemaHandler
    ) -> JsonSchemaValue:
        for kind in KINDS:
            kind.model_rebuild()
        return {"anyOf": [handler(kind.__pydantic_core_schema__) for kind in KINDS]}


AnyCheck = Annotated[Check, _ByKeyword()]
