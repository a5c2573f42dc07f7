"""What the data cannot tell, and a person must."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from fairpipe.base.wording import some

Ask = Callable[[str], str]
"""Puts a question, and gives the answer; an empty one leaves it open."""


@dataclass
class Interview:
    ask: Ask | None
    unanswered: dict[str, str] = field(default_factory=dict)
    """The questions, by the option of `init` that answers them."""

    def choice(self, option: str, question: str, choices: Sequence[str]) -> str | None:
        listed = some(list(map(repr, choices)), most=20) or "no column suits"
        return self._answer(option, f"{question} ({listed})", choices.__contains__)

    def number(self, option: str, question: str) -> float | None:
        answer = self._answer(option, question, _is_number)
        return None if answer is None else float(answer)

    def _answer(self, option: str, question: str, is_valid: Callable[[str], bool]) -> str | None:
        prompt = question
        while self.ask is not None and (answer := self.ask(prompt).strip()):
            if is_valid(answer):
                return answer
            prompt = f"{answer!r} does not answer it. {question}"
        self.unanswered[option] = question
        return None


def _is_number(text: str) -> bool:
    with suppress(ValueError):
        return math.isfinite(float(text))
    return False
