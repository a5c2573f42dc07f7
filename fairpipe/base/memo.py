"""Remembering what many checks would otherwise each work out."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

T = TypeVar("T")


class Memo:
    def remember(self, key: Hashable, work_out: Callable[[], T]) -> T:
        known: dict[Hashable, T] = self.__dict__.setdefault("_known", {})
        try:
            return known[key]
        except KeyError:
            pass
        return known.setdefault(key, work_out())

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name != "_known"}
