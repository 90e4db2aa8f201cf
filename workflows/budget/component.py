"""Makes steps wait for their budget, passes shares of it up and down, and keeps the clock."""

from collections import Counter
from collections.abc import Callable

from temporalio import workflow

from batonpass.types.budget import Limit, Need, Report
from batonpass.types.relatives import RelativeSignal
from batonpass.workflows.approvals.component import Approvals
from batonpass.workflows.budget.asking import AskForMore
from batonpass.workflows.budget.rules import BudgetRules
from batonpass.workflows.children.rules import TaskRules
from batonpass.workflows.kernel.component import Component
from batonpass.workflows.kernel.ending import Ending, Stop
from batonpass.workflows.kernel.execution import Execution
from batonpass.workflows.kernel.waiting import wait


class LimitReached(Stop):
    def __init__(self, limit: Limit) -> None:
        super().__init__(Ending("incomplete", str(limit), limit))
        self.limit = limit


class Budgets(Component):
    description = "its budget"

    def __init__(
        self,
        execution: Execution,
        tasks: TaskRules,
        approvals: Approvals,
        is_suspended: Callable[[], bool],
    ) -> None:
        """`is_suspended` says whether this agent itself waits for somebody outside the run."""
        self.execution, self.tasks, self._is_suspended = execution, tasks, is_suspended
        self.rules = BudgetRules(execution.state.budget, execution.state.path)
        self._wants: Counter[Need] = Counter()
        self._clock_since: float | None = None
        self._ask_for_more = AskForMore(execution, approvals, self.rules, self._wants)

    async def afford(self, need: Need) -> None:
        """Return when the budget has room. The caller must spend it before it next waits."""
        self._wants[need] += 1
        try:
            while not (verdict := self.rules.verdict(need)) or self.execution.halted:
                await self.execution.until(lambda: self.rules.verdict(need))
        finally:
            self._wants -= Counter([need])
        if verdict is not True:
            raise LimitReached(verdict)

    def read_clock(self) -> None:
        """Bring the time spent up to date."""
        if self._clock_since is not None:
            self.rules.state.seconds += workflow.time() - self._clock_since
            self._clock_since = workflow.time()

    def receive(self, signal: RelativeSignal) -> None:
        if signal.report:
            self.rules.hear(signal.sender, signal.report)
        if signal.grant:
            self.rules.receive(signal.grant)

    async def run(self) -> None:
        """Grant or refuse what children want. `Children` signals each grant to its child."""
        self.execution.background.start(self._keep_time(), self.description)
        self.execution.background.start(self._report_to_parent(), self.description)
        self.execution.background.start(self._ask_for_more.run(), self.description)
        while True:
            await wait(lambda: not self.execution.ending and self.rules.can_answer())
            self.rules.answer()

    async def _report_to_parent(self) -> None:
        on_its_way = False

        def due() -> Report | None:
            # One at a time, since Temporal keeps no order among signals in flight together.
            if on_its_way or self.execution.ending:
                return None
            return self.rules.report(self._wants, self._waits_for_person())

        async def send(report: Report) -> None:
            nonlocal on_its_way
            await self.execution.relatives.tell_parent(report=report)
            on_its_way = False

        while self.rules.state.share.metered:
            await wait(due)
            if report := due():
                on_its_way = True
                self.rules.sent(report)
                self.execution.background.start_required(send(report), self.description)

    def _waits_for_person(self) -> bool:
        """Whether all that this agent and those under it wait for is a person."""
        state, loans = self.execution.state, self.rules.state.loans
        if self.execution.activities.in_flight or not all(
            map(self.rules.awaits_person, self._wants)
        ):
            return False
        if self.tasks.running:
            return all(loans[number].borrower.waits_for_person for number in self.tasks.running)
        if state.idle or self._wants or self._is_suspended():
            return True
        # A child that was interrupted holds this agent up until someone sends it a message.
        return any(task.status == "idle" and task.mode != "spawned" for task in state.tasks)

    async def _keep_time(self) -> None:
        execution, state = self.execution, self.execution.state

        def reading() -> tuple[bool, tuple[float, Limit] | None]:
            return self._waits_for_person(), None if state.stale else self.rules.deadline

        def changed() -> bool:
            return execution.is_over or reading() != last

        # The clock runs on while the execution waits for its last calls, to continue as new.
        while not execution.is_over:
            stands_still, deadline = last = reading()
            self._clock_since = None if stands_still else workflow.time()
            if stands_still or not deadline:
                await wait(changed)
            elif (left := deadline[0] - self.rules.state.seconds) > 0.001:
                await wait(changed, left, "The budget's max_seconds")
            elif not state.finish:
                execution.stop(Ending("incomplete", str(deadline[1]), deadline[1], abort=True))
            else:
                await wait(lambda: changed() or not state.finish)
            self.read_clock()
