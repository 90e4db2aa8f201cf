"""What a chat window does with a run's events."""

import asyncio
from contextlib import asynccontextmanager

from batonpass.models import ModelReply
from tests.waiting import eventually


class Viewer:
    def __init__(self, text=""):
        self.events, self.text = [], text
        self.replies = []
        """For each turn that has ended, its agent and what its deltas added up to."""
        self.ever_shown = ""

    def add(self, event):
        self.events.append(event)
        if event.type == "text_delta":
            self.text += event.text
            self.ever_shown += event.text
        elif event.type == "text_reset":
            self.text = ""
        elif event.type == "turn_ended":
            self.replies.append((event.agent, self.text))
            self.text = ""

    async def read(self, events):
        async for event in events:
            self.add(event)
        return self

    async def shows(self, text):
        await eventually(lambda: self.text == text)

    def of_type(self, type):
        return [event for event in self.events if event.type == type]


@asynccontextmanager
async def watching(run, after=None, text=""):
    viewer = Viewer(text)
    viewer.reading = asyncio.create_task(viewer.read(run.events(after)))
    try:
        yield viewer
    finally:
        viewer.reading.cancel()
        await asyncio.wait([viewer.reading])


class Typist:
    """A model that streams what the test puts in its queue, until an exception or None."""

    streams = True

    def __init__(self, name="typist:one"):
        self.name, self.queue, self.requests = name, asyncio.Queue(), []

    def type(self, *pieces):
        for piece in pieces:
            self.queue.put_nowait(piece)

    async def complete(self, request):
        self.requests.append(request)
        text = ""
        while (piece := await self.queue.get()) is not None:
            if isinstance(piece, Exception):
                raise piece
            text += piece
            request.on_text(piece)
        return ModelReply(text=text)
