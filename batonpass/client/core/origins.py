"""Reading whose run this is. Search attributes would not do: with encryption they are digests."""

import json

from batonpass.client.core.connection import Connection
from batonpass.client.core.lookup import found
from batonpass.client.core.records import attributes_of, decode
from batonpass.types.errors import RunNotFound
from batonpass.types.listing import RunOrigin
from batonpass.types.start import WORKFLOW


async def origin_of_run(client: Connection, root_id: str) -> RunOrigin:
    """From the input of the latest execution, which is the first event of its history."""
    handle = client.temporal.get_workflow_handle(root_id)
    with found(root_id):
        event = await anext(handle.fetch_history_events(page_size=1))
    start = attributes_of(event)
    if start.workflow_type.name != WORKFLOW:
        raise RunNotFound(f"{root_id!r} is a {start.workflow_type.name} workflow, not a run.")
    await decode(client, root_id, event)
    try:
        run_input = json.loads(start.input.payloads[0].data)
        origin = (run_input.get("checkpoint") or {}).get("origin") or run_input
        return RunOrigin.model_validate(origin | {"root_id": root_id})
    except (ValueError, LookupError, AttributeError, TypeError):
        # Any Temporal client can start a run with a bad input. That run has no label.
        return RunOrigin(root_id=root_id)
