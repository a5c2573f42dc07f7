"""From plain data to a Config, or to one error that lists every problem."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from fairpipe.base.errors import ConfigError, list_problems
from fairpipe.base.wording import did_you_mean
from fairpipe.checks.kinds import kind_of
from fairpipe.config.coherence import incoherences
from fairpipe.config.document import MAX_DEPTH
from fairpipe.config.model import Config
from fairpipe.config.places import PLACES, changed

BLANK = "FILL_IN"
"""What `init` writes where only a person knows the value."""
# Keys that nothing else in a config refers to.
_STANDALONE = {"min_group_size", "fail_on", "confidence", "missing", "seed", "limits", "groups"}
# pydantic names the branch of a union in an error's place.
_BRANCH = re.compile(r"function-.*|(tuple|dict|literal)\[.*|Positive|float|int|str|bool")
_SURROGATE = re.compile(r"[\ud800-\udfff]")

Place = tuple[int | str, ...]


def validate(document: Any, origin: str) -> Config:
    if not isinstance(document, Mapping):
        raise ConfigError(f"{origin} must be a mapping with name, source, columns and checks")
    # An editor leaves `key:` behind when the lines below it are commented out.
    given = {key: value for key, value in document.items() if value is not None}
    if blanks := [f"{_path(place)} is still {BLANK}" for place in _blanks(given)]:
        raise ConfigError(list_problems(f"{origin} is a draft with blanks to fill in", blanks))
    if half := next(_half_characters(given), None):
        raise ConfigError(f"{origin}: {half}")
    try:
        config = Config.model_validate(given)
    except ValidationError as error:
        details = [detail for detail in error.errors() if not _follows_from_another(detail, error)]
        problems = [_describe(detail, given) for detail in details]
        with suppress(ValidationError):
            problems += incoherences(Config.model_validate(_sound_part(given, details)))
    else:
        problems = incoherences(config)
        if not problems:
            return config
    raise ConfigError(list_problems(origin, problems))


def _texts(value: Any, place: Place = ()) -> Iterator[tuple[Place, str]]:
    """Each value with its place. One that is no text is given as an empty one."""
    if isinstance(value, Mapping | list) and len(place) < MAX_DEPTH:
        for key, each in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _texts(each, (*place, key))
    else:
        yield place, value if isinstance(value, str) else ""


def _blanks(given: Mapping[str, Any]) -> Iterator[Place]:
    """A draft's lie no deeper than a check's keys."""
    for place, text in _texts(given):
        if text == BLANK and len(place) <= 3:
            yield place


def _half_characters(given: Mapping[str, Any]) -> Iterator[str]:
    """No file can hold one. In a path, one stands for a byte that is not UTF-8."""
    for place, text in _texts(changed(given, PLACES, lambda *_: "")):
        if half := _SURROGATE.search(_path(place) + text):
            where = _path(place).encode(errors="backslashreplace").decode()
            yield f"{where} holds {half[0]!a}, half of a character; write the character itself"


def _follows_from_another(detail: ErrorDetails, error: ValidationError) -> bool:
    """pydantic calls a list too short when its only item is wrong."""
    place = detail["loc"]
    return detail["type"] == "too_short" and any(
        other["loc"][: len(place)] == place != other["loc"] for other in error.errors()
    )


def _sound_part(given: Mapping[str, Any], details: Sequence[ErrorDetails]) -> dict[str, Any]:
    """The config less what is wrong with it, so that the rest can be checked in the same run."""
    sound = {**given, "name": "unnamed"}
    bad_checks = {detail["loc"][1] for detail in details if detail["loc"][:-1][:1] == ("checks",)}
    if isinstance(sound.get("checks"), list):
        sound["checks"] = [
            {"name": f"#{position}", "formula": "true"} if position in bad_checks else check
            for position, check in enumerate(sound["checks"])
        ]
    for key, *_ in (detail["loc"] for detail in details if detail["loc"]):
        if key in _STANDALONE or key not in Config.model_fields:
            sound.pop(str(key), None)
    return sound


def _describe(detail: ErrorDetails, given: Mapping[str, Any]) -> str:
    place = [part for part in detail["loc"] if not _BRANCH.fullmatch(str(part))]
    match detail["type"]:
        case "extra_forbidden":
            key = detail["loc"][-1]
            parent = place[:-1] if place[-1:] == [key] else place
            known = _keys_at(parent, given)
            hint = did_you_mean(str(key), known)
            hint = hint or (f"; the keys are: {', '.join(known)}" if known else "")
            return f"unknown key {key!r}{f' in {_path(parent)}' if parent else ''}{hint}"
        case "missing":
            return f"{_path(place)} is needed"
        case "value_error":
            problem = detail["msg"].removeprefix("Value error, ")
        case "too_short" | "string_too_short":
            problem = "must not be empty"
        case "tuple_type" | "list_type":
            problem = "must be a list"
        case "model_type" | "dict_type":
            problem = "must be a mapping of keys to values"
        case "literal_error":
            problem = f"{detail['msg'].replace('Input should', 'must')}, not {detail['input']!r}"
        case _:
            problem = detail["msg"].replace("Input should", "must")
    return f"{_path(place)}: {problem}" if place else problem


def _path(place: Sequence[int | str]) -> str:
    parts = (f"[{part}]" if isinstance(part, int) else f".{part}" for part in place)
    return "".join(parts).removeprefix(".")


def _keys_at(place: Sequence[int | str], given: Mapping[str, Any]) -> list[str]:
    model: type[BaseModel] | None = Config
    if place[:1] == ["checks"] and len(place) > 1:
        model, place = kind_of(given["checks"][place[1]]), place[2:]
    for part in place:
        if model is not None and part in model.model_fields:
            model = next(_models_in(model.model_fields[str(part)].annotation), None)
    fields = {} if model is None else model.model_fields
    return [field.alias or name for name, field in fields.items()]


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)
