"""The `text_delta` and `text_reset` events of one viewer, who is sent only the text that it lacks.

They are in no history, so they carry the `id` of the last event that came from one.
"""

import asyncio
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

from batonpass.client.events.drafts import DraftPoll, WatchedDraft
from batonpass.store import Store
from batonpass.types.events import Event, TextDelta, TextReset, TurnEnded, TurnStarted

TextEvents = Iterator[TextDelta | TextReset]


class StreamedTurn(NamedTuple):
    draft_key: str
    started: TurnStarted


@dataclass
class ShownText:
    """What the viewer has of one turn."""

    started: TurnStarted
    text: str | None = None
    """None if that is unknown, because the viewer has come back in the middle of the turn."""
    draft: WatchedDraft | None = None

    def change_to(self, text: str, id: str, at: datetime) -> TextEvents:
        shown, self.text = self.text, text
        fields = {**self.started.model_dump(exclude={"type"}), "id": id, "at": at}
        if shown is None or not text.startswith(shown):
            shown = ""
            yield TextReset(**fields)
        if text != shown:
            yield TextDelta(**fields, text=text[len(shown) :])


class Texts:
    def __init__(self, store: Store, changed: asyncio.Event) -> None:
        self._store, self._changed = store, changed
        self._shown: dict[str, ShownText] = {}

    def before(self, event: Event, turn: StreamedTurn, id: str) -> TextEvents:
        """The text events to send before this one, so that a turn's deltas add up to its reply."""
        if isinstance(event, TurnStarted):
            self._shown[turn.draft_key] = ShownText(event, "")
        elif isinstance(event, TurnEnded):
            shown = self._shown.pop(turn.draft_key, None) or ShownText(turn.started)
            self._leave(shown)
            yield from shown.change_to(event.text if event.streamed else "", id, event.at)

    def news(self, open_turns: Iterable[StreamedTurn], id: str) -> TextEvents:
        """What has been written in these turns since the last call."""
        for key, started in open_turns:
            shown = self._shown.setdefault(key, ShownText(started))
            draft = shown.draft = shown.draft or DraftPoll.watch(self._store, key, self._changed)
            # A viewer who has come back keeps its old text until there is some to replace it.
            if draft.position and draft.text != shown.text:
                yield from shown.change_to(draft.text, id, datetime.now(UTC))

    def close(self) -> None:
        for shown in self._shown.values():
            self._leave(shown)

    def _leave(self, shown: ShownText) -> None:
        if shown.draft:
            shown.draft.viewers.discard(self._changed)
