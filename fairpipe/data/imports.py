"""Objects that a config names as `module:name`."""

import importlib
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any

from pydantic import AfterValidator

from fairpipe.base.errors import ConfigError, FairpipeError, InputError
from fairpipe.base.wording import did_you_mean

_lock = threading.RLock()
_beside_config: dict[str, tuple[Path, int]] = {}
"""For each module imported from a config's folder: the folder, and when its file last changed."""


def _checked_reference(reference: str) -> str:
    module, _, name = reference.partition(":")
    if not all(part.isidentifier() for part in (*module.split("."), *name.split("."))):
        raise ValueError(f"{reference!r} must have the form module:name, as in my_model:load")
    if module.endswith(".py"):
        raise ValueError(f"{reference!r} names a file; write {module[:-3]}:{name}")
    return reference


Reference = Annotated[str, AfterValidator(_checked_reference)]


def load_object(reference: str, folder: Path) -> Any:
    """Import `module:name`, looking in `folder` before the installed packages."""
    try:
        module_name, _, name = _checked_reference(reference).partition(":")
    except ValueError as error:
        raise ConfigError(str(error)) from None
    with importing_from(folder):
        _refuse_name_in_use(module_name.partition(".")[0], folder.resolve())
        try:
            module = importlib.import_module(module_name)
        except (Exception, SystemExit) as error:
            raise ConfigError(
                f"cannot import {module_name!r} from {folder} or the installed packages: "
                f"{_described(error)}",
                shared=f"cannot import {module_name!r}",
            ) from error
    try:
        return reduce(getattr, name.split("."), module)
    except AttributeError:
        hint = did_you_mean(name, vars(module))
        raise ConfigError(f"module {module_name!r} has no {name!r}{hint}") from None


@contextmanager
def users_code(what: str) -> Iterator[None]:
    """Report a fault in code that the config named, with its place instead of a traceback."""
    try:
        yield
    except FairpipeError:
        raise
    except (Exception, SystemExit) as error:
        gist = f"{what} raised {type(error).__name__}"
        raise InputError(f"{what} raised {_described(error)}", shared=gist) from error


def _described(error: BaseException) -> str:
    text = f"{type(error).__name__}: {error}".removesuffix(": ")
    places = [
        f" ({Path(frame.f_code.co_filename).name}, line {line})"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__") in _beside_config
    ]
    return text + "".join(places[-1:])


@contextmanager
def importing_from(folder: Path) -> Iterator[None]:
    """Let imports find this folder's modules as they are now, and no other config's."""
    folder = folder.resolve()
    with _lock:
        _forget_all_but(folder)
        before = set(sys.modules)
        sys.path.insert(0, str(folder))
        importlib.invalidate_caches()
        try:
            yield
        finally:
            sys.path.remove(str(folder))
            for name in set(sys.modules) - before:
                module = sys.modules[name]
                if _lies_in(folder, name, module):
                    _beside_config[name] = folder, _last_change(module)


def _forget_all_but(folder: Path) -> None:
    # A server lives for months, so an edited module must be read again, with those that use it.
    if any(
        origin != folder or changed != _last_change(sys.modules.get(name))
        for name, (origin, changed) in _beside_config.items()
    ):
        for name in _beside_config:
            sys.modules.pop(name, None)
        _beside_config.clear()


def _refuse_name_in_use(package: str, folder: Path) -> None:
    loaded = sys.modules.get(package)
    if loaded is None or _lies_in(folder, package, loaded):
        return
    spec = PathFinder.find_spec(package, [str(folder)])
    if spec is not None and spec.origin is not None:
        raise ConfigError(
            f"{spec.origin} has the name of a module that is already in use; rename it"
        )


def _lies_in(folder: Path, name: str, module: ModuleType) -> bool:
    """Whether the module was found through the folder, not in an environment that is below it."""
    package = name.partition(".")[0]
    attributes = getattr(module, "__dict__", {})
    file = attributes.get("__file__")
    for place in [file] if file else attributes.get("__path__") or ():
        path = Path(place)
        if path.is_relative_to(folder / package):
            return True
        if path.parent == folder and path.name.partition(".")[0] == package:
            return True
    return False


def _last_change(module: ModuleType | None) -> int:
    file = getattr(module, "__file__", None)
    try:
        return Path(file).stat().st_mtime_ns if file else 0
    except OSError:
        return 0
