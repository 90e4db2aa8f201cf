"""Any agent asks, and the root of its tree lists the request and takes the answer.

A child signals its request to the root, and the root signals the decision back.
"""

import asyncio
from contextlib import suppress

from temporalio import workflow
from temporalio.exceptions import ActivityError

from batonpass.types.activities import CHECK, Checked, CheckInput
from batonpass.types.checkpoint import Task
from batonpass.types.control import Receipt
from batonpass.types.errors import Refused
from batonpass.types.relatives import RelativeSignal
from batonpass.types.requests import BRIEF_RECEIPT, Answer, Decision, OpenRequest, Withdrawal
from batonpass.workflows.approvals.notifications import Notifications, asker_of
from batonpass.workflows.approvals.rules import ApprovalRules, needs_types
from batonpass.workflows.kernel.activities import cause_of
from batonpass.workflows.kernel.component import Component
from batonpass.workflows.kernel.execution import Execution
from batonpass.workflows.kernel.waiting import Halted, wait
from batonpass.workflows.ui import summaries


class Approvals(Component):
    description = "a request"

    def __init__(self, execution: Execution) -> None:
        self.execution = execution
        self.rules = ApprovalRules(
            execution.state.approvals, lambda: workflow.patched("notify-of-every-decision")
        )
        self._notifications = Notifications(execution)
        self._own: dict[str, Decision | None] = {}
        """This agent's own requests by id, each with its decision once that has come."""
        self._unsent: list[OpenRequest] = []
        self._answering = asyncio.Lock()

    def is_quiet(self) -> bool:
        return not (self.rules.undelivered or self._notifications.due())

    def receive(self, signal: RelativeSignal) -> None:
        for asked in signal.requests:
            self.rules.open(asked, workflow.now())
        if signal.withdrawal:
            self.rules.withdraw(signal.withdrawal, workflow.now())
        self._hear(signal.decisions)

    # What any agent does.

    @property
    def is_waiting(self) -> bool:
        """Whether this agent itself waits for a decision."""
        return None in self._own.values()

    async def ask(self, asked: OpenRequest) -> Decision:
        execution, id = self.execution, asked.request.id
        self._own[id] = None
        try:
            if execution.is_root:
                self.rules.open(asked, workflow.now())
            else:
                await self._send_to_root(asked)
            while not (decision := self._own[id]):
                await execution.until(lambda: self._own[id])
            return decision.restored(asked.request.arguments)
        except Halted:
            # Its parent withdraws a cancelled child's requests, but not if the parent was
            # terminated. So the child does it too, when the last of them stops waiting.
            if execution.is_aborting and not execution.is_root and len(self._own) == 1:
                state = execution.state
                stopped = Withdrawal(position=state.position, reason=f"{state.agent} has stopped")
                execution.background.start_required(
                    self.withdraw(stopped), "withdrawing its requests"
                )
            raise
        finally:
            del self._own[id]

    async def _send_to_root(self, asked: OpenRequest) -> None:
        """A turn's requests share one signal, so that they appear together and spare the server."""
        self._unsent.append(asked)
        await asyncio.sleep(0)
        requests, self._unsent = self._unsent, []
        if requests:
            await self.execution.relatives.tell_root(requests=requests)

    def _hear(self, decisions: list[Decision]) -> None:
        self._own |= {each.request.id: each for each in decisions if each.request.id in self._own}

    async def withdraw(self, withdrawal: Withdrawal) -> None:
        if self.execution.is_root:
            self.rules.withdraw(withdrawal, workflow.now())
        else:
            await self.execution.relatives.tell_root(withdrawal=withdrawal)

    async def drop(self, task: Task, reason: str) -> None:
        """Withdraw the requests of a child that has stopped, and of the agents under it."""
        position = [*self.execution.state.position, task.number]
        await self.withdraw(Withdrawal(position=position, reason=reason))

    # What only the root does.

    async def answer(self, answer: Answer) -> Receipt:
        """The first valid answer wins, even if it takes an activity to know that it is valid."""
        if not self.execution.is_root:
            return await self._forward(answer)
        # One lock for all requests, or a later "always" could overtake an edit under check.
        async with self._answering:
            if decision := self.rules.earlier(answer):
                return _receipt(decision)
            asked = self.rules.request_for(answer, workflow.now())
            if needs_types(asked, answer):
                checked = await self._check(asked, answer)
                if not checked.answer:
                    raise Refused(checked.cause)
                answer = checked.answer
            return _receipt(self.rules.settle(answer, workflow.now()))

    async def _forward(self, answer: Answer) -> Receipt:
        """A signal's sender cannot be told that it has reached a child, so pass its answer on."""
        root_id = self.execution.state.origin.root_id
        forwards = not workflow.current_update_info() and workflow.patched("forward-answers")
        if not (forwards and await self.execution.relatives.signal(root_id, "answer", answer)):
            raise Refused(f"requests are answered at the root, {root_id}")
        return Receipt()

    async def run(self) -> None:
        """Deliver decisions, consult answerers, fire hooks and let requests expire."""
        execution, rules, background = self.execution, self.rules, self.execution.background
        if not execution.is_root:
            return
        background.start(self._expire(), "a request's expiry")
        background.start(self._notifications.run(), "a request's hooks")
        while True:
            await wait(lambda: rules.undelivered or (rules.for_answerers and not execution.ending))
            for run_id, decisions in rules.take_undelivered().items():
                if run_id == execution.id:
                    self._hear(decisions)
                else:
                    telling = execution.relatives.tell(run_id, decisions=decisions)
                    background.start_required(telling, "a decision")
            while rules.for_answerers and not execution.ending:
                if rules.is_open(asked := rules.for_answerers.popleft()):
                    background.start_required(self._consult_answerers(asked), "an answerer")

    async def _consult_answerers(self, asked: OpenRequest) -> None:
        checked = await self._check(asked, None)
        if checked.answer:
            with suppress(Refused):
                self.rules.settle(checked.answer, workflow.now(), how="answerer")
        if not self.execution.is_aborting:
            self.rules.show(asked)

    async def _check(self, asked: OpenRequest, answer: Answer | None) -> Checked:
        execution, request = self.execution, asked.request
        try:
            return await execution.activities.call(
                CHECK,
                CheckInput(caller=asker_of(request, execution), open_request=asked, answer=answer),
                summaries.check(request, consulting=answer is None),
                abort=lambda: execution.is_aborting or not self.rules.is_open(asked),
            )
        except ActivityError as error:
            return Checked(cause=f"the answer could not be checked: {cause_of(error)}")
        except Halted:
            return Checked(cause=self.rules.how_it_ended(request.id) or "the run is stopping")

    async def _expire(self) -> None:
        def changed() -> bool:
            return self.rules.next_expiry != expiry

        while True:
            self.rules.expire(workflow.now())
            if expiry := self.rules.next_expiry:
                left = max((expiry - workflow.now()).total_seconds(), 0.001)
                await wait(changed, left, "Until the next request expires")
            else:
                await wait(changed)


def _receipt(decision: Decision) -> Receipt:
    update = workflow.current_update_info()
    is_brief = update and update.id.startswith(BRIEF_RECEIPT)
    return Receipt(decision=decision.brief() if is_brief else decision)
