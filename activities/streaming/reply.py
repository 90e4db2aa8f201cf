"""One attempt at a streamed turn: it takes the model's text, and knows what viewers were shown."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from temporalio import activity

from batonpass.activities.attempts import Attempt
from batonpass.activities.streaming.draft import Draft
from batonpass.activities.streaming.visible import VisibleText
from batonpass.activities.streaming.writer import DraftWriter
from batonpass.agents.model import Model, ModelRequest
from batonpass.store.envelope import draft_key


class StreamedReply:
    def __init__(self, writer: DraftWriter, attempt: Attempt) -> None:
        info = activity.info()
        key = draft_key(info.workflow_run_id or "", info.activity_id)
        # Temporal tells an activity that it is cancelled in the reply to a heartbeat.
        self._writer, self._draft = writer, Draft(key, attempt.number, attempt.beat_now)

    @contextmanager
    def of(self, model: Model, request: ModelRequest) -> Iterator[ModelRequest]:
        """The request with which to call the model in the block. A failure takes its text back."""
        writer, draft = self._writer, self._draft
        visible = VisibleText(expects_thinking=model.name in writer.unopened_thinkers)
        draft.visible = visible

        def on_text(text: str) -> None:
            visible.add(text)
            writer.mark_changed(draft)

        # Models must opt in. A wrapper that censors another model would otherwise leak its text.
        streams = getattr(model, "streams", False) is True
        with writer.writing(draft):
            try:
                yield replace(request, on_text=on_text) if streams else request
            except Exception:
                draft.visible = VisibleText()
                writer.mark_changed(draft)
                raise
        if visible.lacked_opening_tag:
            writer.unopened_thinkers.add(model.name)
        else:
            writer.unopened_thinkers.discard(model.name)

    def cut_text(self) -> str:
        """The text so far if the workflow has asked this turn to stop, and otherwise nothing."""
        details = activity.cancellation_details()
        text = str(self._draft.visible) if details and details.cancel_requested else ""
        return text if text.strip() else ""
