"""A run's events, as server-sent events."""

from contextlib import aclosing
from typing import Annotated, Any

from fastapi import APIRouter, Header, Request, Response

from batonpass import Run
from batonpass.web.access import Caller
from batonpass.web.api.endings import is_open
from batonpass.web.streams import EventStream, Messages

router = APIRouter(tags=["Runs"])


@router.get(
    "/runs/{run:path}/events",
    response_class=Response,
    responses={
        200: {"content": {"text/event-stream": {}}, "description": "Each `data` is an event."},
        204: {"description": "The run has ended, and there is no later event."},
    },
)
async def stream_events(
    access: Caller,
    run: str,
    request: Request,
    after: str | None = None,
    follow: bool = True,
    last_event_id: Annotated[str | None, Header()] = None,
) -> Response:
    """What happens in the tree, from its start, or after `Last-Event-ID` or else `after`."""
    found, origin = await access.run_with_origin(run)
    if after := last_event_id or after:
        # A look ahead, while the reply can still be an error. 204 stops a browser's reconnecting.
        has_ended = not await is_open(access.client.get(origin.root_id))
        async with aclosing(found.events(after, follow=False)) as past:
            if await anext(past, None) is None and has_ended:
                return Response(status_code=204)
    return EventStream(request, _messages(found, after, follow))


async def _messages(run: Run[Any], after: str | None, follow: bool) -> Messages:
    async with aclosing(run.events(after, follow=follow)) as events:
        async for event in events:
            yield {"id": event.id, "data": event.model_dump_json()}
