"""Takes each command to the agent that it is for: this one, or one below it.

A child that is idle has no open workflow. Its checkpoint is parked in its parent, and a command
changes it there.
"""

import asyncio
from collections.abc import Callable

from temporalio import workflow

from batonpass.types.checkpoint import Checkpoint, Task
from batonpass.types.control import CLOSED, Addressed, Once, Receipt, Send, Spawn
from batonpass.types.requests import Withdrawal
from batonpass.workflows.approvals.component import Approvals
from batonpass.workflows.budget.rules import BudgetRules
from batonpass.workflows.children.component import Children
from batonpass.workflows.children.rules import TaskRules
from batonpass.workflows.inbox import rules
from batonpass.workflows.kernel.execution import Execution
from batonpass.workflows.kernel.waiting import wait

Change = Callable[[Checkpoint, TaskRules], Receipt | None]


class Inbox:
    def __init__(
        self, execution: Execution, children: Children, budget: BudgetRules, approvals: Approvals
    ) -> None:
        self.execution, self.children, self.tasks = execution, children, children.tasks
        self.budget, self.approvals = budget, approvals
        self._forwarding: dict[int, asyncio.Lock] = {}
        """For each task, keeps the commands that are on their way to it in order."""

    async def send(self, message: Send) -> Receipt:
        execution, withdrawing = self.execution, False

        def change(state: Checkpoint, tasks: TaskRules) -> None:
            nonlocal withdrawing
            if not rules.is_repeat(state, message):
                rules.send(state, message)
                tasks.artifacts.receive_files(message.files)
                withdrawing = message.withdraw

        if execution.is_over and not message.to and not workflow.current_update_info():
            # A signal cannot be refused, so the result lists it as unread.
            change(execution.state, self.tasks)
            return Receipt()
        receipt = await self._apply("send", message, change)
        if withdrawing:
            position = [*execution.state.position, *message.to]
            await self.approvals.withdraw(
                Withdrawal(position=position, how="withdrawn", reason=message.text, by=message.by)
            )
        return receipt

    async def interrupt(self, command: Once) -> Receipt:
        def change(state: Checkpoint, _: TaskRules) -> None:
            if not rules.is_repeat(state, command):
                rules.interrupt(state)
                rules.remember(state, command)

        receipt = await self._apply("interrupt", command, change)
        if not command.to:
            await self._drop_interrupted_requests()
        return receipt

    async def close(self, command: Addressed) -> Receipt:
        try:
            receipt = await self._apply("close", command, lambda state, _: rules.close(state))
        except rules.Closed:
            return Receipt()
        if not command.to:
            await self._drop_interrupted_requests()
        return receipt

    async def spawn(self, command: Spawn) -> Receipt:
        own = self.execution.state

        def change(state: Checkpoint, tasks: TaskRules) -> Receipt:
            if self.children.closing_spawned:
                raise rules.Closed(own.agent + CLOSED)
            knows_budget = state is own and state.begun and not state.stale
            task = rules.spawn(tasks, command, self.budget if knows_budget else None)
            return Receipt(run_id=task.run_id, position=[*own.position, *command.to, task.number])

        return await self._apply("spawn", command, change)

    async def _drop_interrupted_requests(self) -> None:
        """Done before the command's reply, so that nobody approves a call that will not run."""
        state, reason = self.execution.state, "the agent was interrupted"
        if not (state.interrupted or state.closing):
            return
        own = Withdrawal(position=state.position, below=state.closing, reason=reason)
        tasks = [task for task in self.tasks.running.values() if task.is_awaited]
        await asyncio.gather(
            self.approvals.withdraw(own), *(self.approvals.drop(task, reason) for task in tasks)
        )

    async def _apply(self, name: str, command: Addressed, change: Change) -> Receipt:
        """Change the agent's checkpoint if it is here, or else pass the command to a child."""
        if not (way := self._way_to(command)):
            return change(self.execution.state, self.tasks) or Receipt()
        async with self._forwarding.setdefault(way[0].number, asyncio.Lock()):
            while (way := self._way_to(command))[0].status == "running":
                if receipt := await self._pass_down(way[0], name, command):
                    return receipt
            return self._apply_to_parked(way, change)

    def _way_to(self, command: Addressed) -> list[Task]:
        if self.execution.is_over:
            raise rules.Closed(self.execution.state.agent + CLOSED)
        return list(rules.descend(self.execution.state, command.to))

    def _apply_to_parked(self, way: list[Task], change: Change) -> Receipt:
        state = way[-1].checkpoint
        assert state
        receipt = change(state, TaskRules(state, way[-1].run_id))
        if rules.has_work(state):
            for task in way[1:]:
                task.status = "queued"
            self.tasks.mark(way[0], "queued")
        return receipt or Receipt()

    async def _pass_down(self, task: Task, name: str, command: Addressed) -> Receipt | None:
        """None if the child has stopped meanwhile."""
        await wait(lambda: task.execution or task.status != "running")
        if task.status != "running":
            return None
        if workflow.current_update_info():
            return Receipt(outcome="elsewhere", run_id=task.run_id, position=command.to[1:])
        # The sender of a signal gets no reply, and so cannot be told to ask elsewhere.
        tried, onward = task.execution, command.model_copy(update={"to": command.to[1:]})
        if await self.execution.relatives.signal(task.run_id, name, onward):
            return Receipt()
        await wait(lambda: task.execution != tried or task.status != "running")
        return None
