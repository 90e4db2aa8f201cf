"""Stops the execution when its history is full, so that a new one goes on from its checkpoint.

No tool call or child can be carried from one execution to the next, so all of them must first
finish or pause. An execution therefore holds new work back and asks its children to pause, and
they do the same with theirs. If some tool in the tree does not finish within a few seconds, all
go on as before, and the next try comes once that tool has finished.
"""

from temporalio import workflow

from batonpass.types.checkpoint import Task
from batonpass.types.relatives import RelativeSignal
from batonpass.types.steps import CallTool
from batonpass.workflows.children.component import Children
from batonpass.workflows.kernel.component import Component
from batonpass.workflows.kernel.ending import Ending
from batonpass.workflows.kernel.execution import Execution
from batonpass.workflows.kernel.waiting import wait

# Recorded histories depend on these: changing one needs a `workflow.patched` marker.
HISTORY_BYTES = 4 * 2**20
RECEIVED_BYTES = 32 * 2**20
"""A result that went to the store is small in history, but a replay loads all of it."""
OVERDUE_EVENTS, OVERDUE_BYTES, OVERDUE_SIGNALS = 20_000, 24 * 2**20, 6_000
"""Near Temporal's own limits, the execution stops even if it must then wait for a slow tool."""
FIRST_WAIT_SECONDS, LAST_WAIT_SECONDS = 2, 32
"""How long a try waits for tools. It doubles, so that a busy tree succeeds in the end."""


class Continuing(Component):
    description = "continuing as new"

    def __init__(self, execution: Execution, children: Children) -> None:
        self.execution, self.children, self.tasks = execution, children, children.tasks
        self._decided = len(execution.state.approvals.decisions)
        self._asked_to_pause: float | None = None
        """How long the parent wants this agent to wait for its tools."""
        self._busy: dict[int, str | None] = {}
        """The children that could not pause: by task number, the execution that said so."""

    def receive(self, signal: RelativeSignal) -> None:
        if signal.busy and signal.sender in self.tasks.running:
            self._busy[signal.sender] = self.tasks[signal.sender].execution
        elif signal.free:
            self._busy.pop(signal.sender, None)
        elif signal.pause and signal.pause_within and not self._stops_at_once():
            self._asked_to_pause = signal.pause_within
        elif signal.pause:
            self.execution.stop(Ending("paused"))

    async def run(self) -> None:
        execution, seconds = self.execution, FIRST_WAIT_SECONDS
        while True:
            await wait(lambda: self._asked_to_pause or self._is_due())
            if self._stops_at_once() or await self._try(self._asked_to_pause or seconds):
                return execution.stop(Ending("paused" if self._asked_to_pause else "continue"))
            seconds = min(2 * seconds, LAST_WAIT_SECONDS)
            await self._wait_for_slow_tools()

    def _is_due(self) -> bool:
        execution, state, info = self.execution, self.execution.state, workflow.info()
        events = info.get_current_history_length()
        full = (
            events >= state.profile.max_history_events
            or info.get_current_history_size() >= HISTORY_BYTES
            or execution.activities.received_bytes + self.children.received_bytes >= RECEIVED_BYTES
        )
        # Without progress, resuming many children could fill each new history in turn.
        progressed = execution.progressed or len(state.approvals.decisions) > self._decided
        return (full and progressed and not state.finish) or events >= OVERDUE_EVENTS

    def _cannot_wait(self) -> bool:
        execution, info = self.execution, workflow.info()
        return (
            execution.ending is not None
            or info.get_current_history_length() >= OVERDUE_EVENTS
            or info.get_current_history_size() >= OVERDUE_BYTES
            or execution.signals_received >= OVERDUE_SIGNALS
        )

    def _stops_at_once(self) -> bool:
        if self._cannot_wait() or not (self._tools_in_flight() or self.tasks.running):
            return True
        return not workflow.patched("pause-around-slow-tools")

    def _tools_in_flight(self) -> list[CallTool]:
        steps = self.execution.state.steps
        return [step for step in steps if isinstance(step, CallTool) and step.in_flight]

    def _child_is_busy(self) -> bool:
        running = self.tasks.running
        return any(n in running and running[n].execution == at for n, at in self._busy.items())

    async def _try(self, seconds: float) -> bool:
        """Hold new work back until all is still. False if a tool here or below takes too long."""
        execution = self.execution

        def is_decided() -> bool:
            return self._cannot_wait() or self._child_is_busy()

        execution.holding = True
        for task in list(self.tasks.running.values()):
            execution.background.start(self._ask_to_pause(task, seconds), self.description)
        while not is_decided() and (self._tools_in_flight() or self.tasks.running):
            if not self._tools_in_flight():
                await wait(
                    lambda: is_decided() or self._tools_in_flight() or not self.tasks.running
                )
                continue
            summary = "Waiting for tools, to continue as new"
            await wait(lambda: is_decided() or not self._tools_in_flight(), seconds, summary)
            if self._tools_in_flight():
                break
        still = not (self._tools_in_flight() or self.tasks.running)
        execution.holding = False
        return still or self._cannot_wait()

    async def _ask_to_pause(self, task: Task, seconds: float) -> None:
        await wait(lambda: task.execution or task.status != "running")
        if task.status == "running" and self.execution.holding:
            await self.execution.relatives.tell(task.run_id, pause=True, pause_within=seconds)

    async def _wait_for_slow_tools(self) -> None:
        slow, tell_parent = self._tools_in_flight(), self.execution.relatives.tell_parent
        was_asked, self._asked_to_pause = self._asked_to_pause, None

        def is_free() -> bool:
            return not (self._child_is_busy() or any(step.in_flight for step in slow))

        while True:
            if was_asked:
                await tell_parent(busy=True)
            await wait(lambda: is_free() or self._cannot_wait() or self._asked_to_pause)
            if is_free() or self._cannot_wait():
                break
            was_asked, self._asked_to_pause = self._asked_to_pause, None
        if was_asked:
            await tell_parent(free=True)
