"""From the changes of a root's request memo to the events of the whole tree's requests."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from batonpass.types import events
from batonpass.types.events import Event
from batonpass.types.requests import Progress, Request, RequestMemo


class MemoReader:
    def __init__(self) -> None:
        self._requests: dict[str, Request] = {}
        """The open requests, from which brief decisions are restored."""

    def read(self, memo: RequestMemo, here: dict[str, Any]) -> Iterator[Event]:
        """`here` has the fields that all of the root's own events have at this entry."""
        at = here["at"]
        # A request's votes come after its opening, and before its decision.
        new = {request.id for request in memo.requests}
        yield from (_progress(each, at) for each in memo.progress if each.request.id not in new)
        for decision in memo.decisions:
            if asked := self._requests.pop(decision.request.id, None):
                decision = decision.restored(asked.arguments)
            yield events.Decided(**_asker(decision.request, at), decision=decision)
        for request in memo.requests:
            self._requests[request.id] = request
            yield events.RequestOpened(**_asker(request, at), request=request)
        yield from (_progress(each, at) for each in memo.progress if each.request.id in new)
        for ignored in memo.ignored:
            yield events.SignalIgnored(**here, **ignored.model_dump(exclude={"at"}))


def _progress(news: Progress, at: datetime) -> Event:
    request = news.request
    fields = _asker(request, at)
    fields.update(request_id=request.id, quorum=request.quorum)
    return events.Voted(**fields, vote=news.vote) if news.vote else events.Escalated(**fields)


def _asker(request: Request, at: datetime) -> dict[str, Any]:
    """A request's events name the agent that asks."""
    return {
        "at": at,
        "run_id": request.run_id,
        "agent": request.agent,
        "position": request.position,
    }
