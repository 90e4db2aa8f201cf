"""One attempt's reply so far, and which piece of it the store has yet to get."""

from collections.abc import Callable

from batonpass.activities.streaming.visible import VisibleText
from batonpass.store.records import Piece

_ATTEMPT_SHIFT = 32


class Draft:
    def __init__(self, turn: str, attempt: int, on_stop: Callable[[], None]) -> None:
        self.turn, self.on_stop = turn, on_stop
        self.visible = VisibleText()
        self.last_position = ((attempt + 1) << _ATTEMPT_SHIFT) - 1
        """No piece of this attempt, or of an earlier one, comes after this."""
        self._position = attempt << _ATTEMPT_SHIFT
        self._stored: str | None = "" if attempt == 1 else None
        """The text that the store holds for this turn, or None if that is not known."""

    def next_piece(self) -> Piece | None:
        """What brings the store up to date. It is taken to be stored, unless `was_lost` follows."""
        stored, text = self._stored, str(self.visible)
        if text == stored:
            return None
        self._stored = text
        self._position += 1
        if stored and text.startswith(stored):
            return Piece(self.turn, self._position, False, text[len(stored) :])
        return Piece(self.turn, self._position, True, text)

    def was_lost(self) -> None:
        """The last piece may not have been stored, so the next one has all of the text."""
        self._stored = None
