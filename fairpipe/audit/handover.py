"""The models and tags that a caller gives, and the models that a config names by their path."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fairpipe.base.errors import ConfigError, naming
from fairpipe.base.wording import choices
from fairpipe.config.model import Config
from fairpipe.config.usage import Usage
from fairpipe.config.validation import validate
from fairpipe.data.models import registry
from fairpipe.data.models.config import FOR_ANY_FITTED
from fairpipe.data.models.fitted import Fitted
from fairpipe.data.models.libraries import fitted_columns, takes_missing

IN_MEMORY = "(in memory)"
MOST_TAGS, LONGEST_TAG = 32, 200


def with_models(
    document: Any, origin: str, folder: Path | None, handed: Mapping[str, Any]
) -> Config:
    """The valid config, with each model loaded that its checks need; without a `folder`, none."""
    if not isinstance(handed, Mapping):
        raise ConfigError('models must map names to models, as in {"challenger": fitted}')
    entries = document.get("models") or {} if isinstance(document, Mapping) else None
    if not isinstance(entries, Mapping):
        return validate(document, origin)
    entries = {**entries, **{n: _entry(model, entries.get(n)) for n, model in handed.items()}}
    config = validate({**document, "models": entries}, origin)
    steps = (step for each in Usage(config).step_lists.values() for step in each)
    used = [*dict.fromkeys(step.scores_with for step in steps if step.scores_with)]
    # A misspelt name would leave the config's own model to be audited in its place.
    for name in handed.keys() - used:
        raise ConfigError(f"no check uses a model {name!r}{choices(str(name), used)}")
    if folder is None:
        return config

    fitted = {}
    for name in (name for name in used if config.models[name].is_fitted):
        entry = config.models[name]
        with naming(f"models.{name}"):
            if entry.path is None:
                raise ConfigError(f"give it a `path`, or hand it over: --model {name}=FILE")
            is_object = name in handed and entry.path == IN_MEMORY
            fitted[name] = (
                Fitted.in_memory(handed[name])
                if is_object
                else Fitted.at(entry.path, folder, entry.trusted)
            )
            entries[name] = _completed(entry.model_dump(exclude_unset=True), fitted[name].model)
    if fitted:
        # Only now is it known which columns they read.
        config = validate({**document, "models": entries}, origin)
    for name, model in fitted.items():
        config.models[name].hold(model)
    return config


def _entry(model: Any, configured: Any) -> dict[str, Any]:
    given = configured if isinstance(configured, Mapping) else {}
    options = {key: value for key, value in given.items() if key in (*FOR_ANY_FITTED, "trusted")}
    if not isinstance(model, str | os.PathLike):
        return options | {"path": IN_MEMORY}
    place = os.fspath(model)
    is_address = place.startswith(registry.SCHEME)
    return options | {"path": place if is_address else str(Path(place).expanduser().absolute())}


def _completed(entry: dict[str, Any], model: Any) -> dict[str, Any]:
    if not (inputs := entry.get("inputs") or fitted_columns(model)):
        raise ConfigError(
            "the model does not know its columns by name; list them under `inputs`, in its order"
        )
    return {"accepts_missing": takes_missing(model), **entry, "inputs": inputs}


def checked_tags(tags: object) -> dict[str, str]:
    if not isinstance(tags, Mapping) or len(tags) > MOST_TAGS:
        raise ConfigError(f'tags must be at most {MOST_TAGS} pairs, as in {{"version": "7"}}')
    for key, value in tags.items():
        if not (isinstance(key, str) and re.fullmatch(r"[\w.-]{1,50}", key)):
            raise ConfigError("a tag's key must be up to 50 letters, digits and _ . -")
        is_plain = not isinstance(value, Mapping | list | None) and str(value).isprintable()
        if not (is_plain and 0 < len(str(value)) <= LONGEST_TAG):
            raise ConfigError(f"the tag {key!r} must be one line of 1 to {LONGEST_TAG} characters")
    return {key: str(value) for key, value in tags.items()}
