"""A model whose calls last until the test lets them end."""

import asyncio

from batonpass.testing import ScriptedModel
from tests.waiting import eventually


class Held:
    """`model` serves the agent "A". `inputs` and `cancelled` hold each call's last message."""

    def __init__(self):
        self.inputs, self.cancelled = [], []
        self._released = asyncio.Semaphore(0)
        self.model = ScriptedModel({"A": self._reply})

    def release(self, calls=1):
        for _ in range(calls):
            self._released.release()

    async def _reply(self, request):
        self.inputs.append(text := request.messages[-1].text)
        try:
            await self._released.acquire()
        except asyncio.CancelledError:
            self.cancelled.append(text)
            raise
        return "Done."


async def turn_of(run):
    """Temporal's description of the run's pending activity, once it has one."""

    async def pending():
        return list((await run.handle.describe()).raw_description.pending_activities)

    return (await eventually(pending))[0]
