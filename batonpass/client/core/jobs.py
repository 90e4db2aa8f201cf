"""Delivering the result of an outside job."""

from batonpass.client.core import commands
from batonpass.client.core.connection import Connection
from batonpass.client.core.replayer import checkpoint_of
from batonpass.client.core.workflow import JobRules
from batonpass.types.control import Receipt
from batonpass.types.jobs import Delivery


async def deliver_result(client: Connection, root_id: str, delivery: Delivery) -> Receipt:
    try:
        return await commands.deliver(client, root_id, "deliver", delivery)
    except commands.Ended:
        # A result is often all that a run was waiting for, so a second delivery finds it closed.
        if JobRules((await checkpoint_of(client, root_id)).jobs).is_repeat(delivery):
            return Receipt()
        raise
