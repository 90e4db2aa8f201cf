"""Which part of a model's text so far is its answer, and may be shown."""

import re

_OPENING, _CLOSING = "<think>", "</think>"
_CLOSING_LINE = re.compile(r"^</think>\r?\n", re.MULTILINE)


class VisibleText:
    """Leaves out what `without_thinking` removes from a whole reply, and what may yet become that.

    Some chat templates put the opening tag in the prompt. Such thinking cannot be told from an
    answer until its closing tag comes, unless `expects_thinking` says that the model is like that.
    """

    def __init__(self, *, expects_thinking: bool = False) -> None:
        self._expects_thinking = expects_thinking
        self._written = ""

    def add(self, text: str) -> None:
        self._written += text

    @property
    def lacked_opening_tag(self) -> bool:
        """Whether the model has ended a thought that it never opened."""
        return self._end_of_unopened_thought() is not None

    def __str__(self) -> str:
        if (answer := self._answer()).isascii():
            return answer
        # Going through UTF-16 joins a surrogate pair that was split between two pieces.
        data = answer.encode("utf-16-le", "surrogatepass")
        if data and 0xD8 <= data[-1] <= 0xDB:  # The first half of a pair waits for the second.
            data = data[:-2]
        return data.decode("utf-16-le", "replace")

    def _answer(self) -> str:
        text = self._written
        start = text.lstrip()[: len(_OPENING)]
        if _OPENING.startswith(start):
            return text.partition(_CLOSING)[2].lstrip()
        if (end := self._end_of_unopened_thought()) is not None:
            return text[end:].lstrip()
        if self._expects_thinking:
            return ""
        last_line = text[text.rfind("\n") + 1 :]
        return text.removesuffix(last_line) if f"{_CLOSING}\r".startswith(last_line) else text

    def _end_of_unopened_thought(self) -> int | None:
        closing = _CLOSING in self._written and _CLOSING_LINE.search(self._written)
        if closing and _OPENING not in self._written[: closing.start()]:
            return closing.end()
        return None
