"""Scripting a tree of agents, and looking at it."""

import asyncio
from collections import defaultdict

import pytest

from tests.waiting import eventually

also_continuing_as_new = pytest.mark.parametrize(
    "events", [pytest.param(4000, id="plain"), pytest.param(20, id="continuing")]
)


class Gates:
    """Holds whoever passes a named gate, until the test opens it."""

    def __init__(self):
        self.arrived = []
        self._open = defaultdict(asyncio.Event)

    async def through(self, name):
        self.arrived.append(name)
        await self._open[name].wait()
        return name

    async def line(self, request):
        """A script whose gate, and answer, is the first line of the agent's input."""
        return await self.through(request.messages[0].text.splitlines()[0])

    def open(self, *names):
        for name in names:
            self._open[name].set()

    async def reached(self, *names):
        await eventually(lambda: set(names) <= set(self.arrived))


def asked(model, agent):
    return [request for request in model.requests if request.agent == agent]


def heard(request):
    return [message.text for message in request.messages if message.role == "user"]


def tree(tasks):
    """Executors and statuses, with those of their own tasks where they have any."""
    return [(t.executor, t.status, *([tree(t.tasks)] if t.tasks else [])) for t in tasks]


async def statuses_become(run, *expected):
    seen = []

    async def check():
        seen[:] = [task.status for task in (await run.status()).tasks]
        return seen == list(expected)

    try:
        await eventually(check)
    except TimeoutError:
        pytest.fail(f"The tasks are {seen}, not {expected}")
