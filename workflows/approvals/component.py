"""Any agent asks, and the root of its tree lists the request and takes the answer.

A child signals its request to the root, and the root signals the decision back.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from temporalio import workflow
from temporalio.exceptions import ActivityError

from batonpass.types.activities import CHECK, VERIFY, Activity, Checked, CheckInput, Verified
from batonpass.types.checkpoint import Task
from batonpass.types.control import Receipt
from batonpass.types.errors import Refused
from batonpass.types.relatives import RelativeSignal
from batonpass.types.requests import (
    BRIEF_RECEIPT,
    Answer,
    Decision,
    News,
    OpenRequest,
    Request,
    Withdrawal,
)
from batonpass.workflows.approvals import answers, votes
from batonpass.workflows.approvals.notifications import Notifications, asker_of
from batonpass.workflows.approvals.rules import ApprovalRules
from batonpass.workflows.kernel.activities import cause_of
from batonpass.workflows.kernel.component import Component
from batonpass.workflows.kernel.execution import Execution
from batonpass.workflows.kernel.pacing import current_task
from batonpass.workflows.kernel.waiting import Halted, wait
from batonpass.workflows.ui import summaries

Outcome = TypeVar("Outcome", Checked, Verified)


class Approvals(Component):
    description = "a request"

    def __init__(self, execution: Execution, on_news: Callable[[News], None]) -> None:
        self.execution = execution
        self.rules = ApprovalRules(
            execution.state.approvals,
            lambda: workflow.patched("notify-of-every-decision"),
            execution.state.ignored,
            on_news,
        )
        self._notifications = Notifications(execution)
        self._own: dict[str, Decision | None] = {}
        """This agent's own requests by id, each with its decision once that has come."""
        self._unsent: list[OpenRequest] = []
        self._answering = asyncio.Lock()
        self._knows_approvers = False
        for asked in execution.state.approvals.open.values():
            self._as_history_has_it(asked)

    def knows_approvers(self) -> bool:
        """False only in the replay of a workflow task that a 0.1.0 worker ran.

        Its marker keeps such a worker from going on with this execution.
        """
        marker = f"approvers-at-{current_task()}"
        self._knows_approvers = self._knows_approvers or workflow.patched(marker)
        return self._knows_approvers

    def _as_history_has_it(self, asked: OpenRequest) -> OpenRequest:
        """A 0.1.0 worker overlooks approvers. The agent that asked then refuses its decision."""
        if asked.request.quorum and not self.knows_approvers():
            asked.request = asked.request.model_copy(update={"quorum": None})
        return asked

    def is_quiet(self) -> bool:
        return not (self.rules.undelivered or self._notifications.due())

    def receive(self, signal: RelativeSignal) -> None:
        for asked in signal.requests:
            self.rules.open(self._as_history_has_it(asked), workflow.now())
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
        if answer.token and not self.knows_approvers():
            raise Refused("malformed: a worker of batonpass 0.1 took it, and knows of no token")
        if not self.execution.is_root:
            return await self._forward(answer)
        # One lock for all requests, or a later "always" could overtake an edit under check.
        async with self._answering:
            if decision := answers.decided_by(self.rules, answer):
                return _receipt(decision)
            if request := answers.voted_on(self.rules, answer):
                return _vote_receipt(request)
            asked = answers.request_for(self.rules, answer, workflow.now())
            if asked.request.quorum:
                return await self._count(asked, answer)
            if answers.needs_types(asked, answer):
                checked = await self._check(CHECK, asked, answer)
                if not checked.answer:
                    raise Refused(checked.cause)
                answer = checked.answer
            return _receipt(answers.settle(self.rules, answer, workflow.now()))

    async def _count(self, asked: OpenRequest, answer: Answer) -> Receipt:
        verified = await self._check(VERIFY, asked, answer)
        if not verified.vote:
            raise Refused(verified.cause)
        edited = None if verified.arguments is None else (verified.arguments, verified.approvers)
        decision = votes.count(self.rules, answer, verified.vote, workflow.now(), edited)
        return _receipt(decision) if decision else _vote_receipt(asked.request)

    async def _forward(self, answer: Answer) -> Receipt:
        """A signal's sender cannot be told that it has reached a child, so pass its answer on."""
        root_id = self.execution.state.origin.root_id
        forwards = not workflow.current_update_info() and workflow.patched("forward-answers")
        if not (forwards and await self.execution.relatives.signal(root_id, "answer", answer)):
            raise Refused(f"requests are answered at the root, {root_id}")
        return Receipt()

    async def run(self) -> None:
        """Deliver decisions, consult answerers, fire hooks, remind and let requests expire."""
        execution, rules, background = self.execution, self.rules, self.execution.background
        if not execution.is_root:
            return
        background.start(self._expire(), "a request's expiry")
        background.start(self._notifications.run(), "a request's hooks")
        background.start(self._remind(), "a request's reminders")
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
        checked = await self._check(CHECK, asked, None)
        if checked.answer and asked.request.quorum:
            self.rules.ignore_unsigned(asked, "answerer", checked.answer.by, workflow.now())
        elif checked.answer:
            with suppress(Refused):
                answers.settle(self.rules, checked.answer, workflow.now(), how="answerer")
        if not self.execution.is_aborting:
            self.rules.show(asked)

    async def _check(
        self, activity: Activity[CheckInput, Outcome], asked: OpenRequest, answer: Answer | None
    ) -> Outcome:
        execution, request = self.execution, asked.request
        try:
            return await execution.activities.call(
                activity,
                CheckInput(caller=asker_of(request, execution), open_request=asked, answer=answer),
                summaries.check(request, consulting=answer is None),
                abort=lambda: execution.is_aborting or not self.rules.is_open(asked),
            )
        except ActivityError as error:
            return activity.gives(cause=f"the answer could not be checked: {cause_of(error)}")
        except Halted:
            return activity.gives(
                cause=answers.how_it_ended(self.rules, request.id) or "the run is stopping"
            )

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

    async def _remind(self) -> None:
        """One timer serves all requests. A reminder writes no memo, so it adds little history."""

        def changed() -> bool:
            return self.rules.next_due != due

        while True:
            if due := self.rules.next_due:
                left = max((due - workflow.now()).total_seconds(), 0.001)
                await wait(changed, left, "Until the next reminder or escalation")
                # So that a history which is full of reminders continues as new.
                self.execution.progressed |= due <= workflow.now()
                votes.remind(self.rules, workflow.now())
            else:
                await wait(changed)


def _is_brief() -> bool:
    update = workflow.current_update_info()
    return bool(update and update.id.startswith(BRIEF_RECEIPT))


def _receipt(decision: Decision) -> Receipt:
    return Receipt(decision=decision.brief() if _is_brief() else decision)


def _vote_receipt(request: Request) -> Receipt:
    return Receipt(request=request.model_copy(update={"arguments": {}}) if _is_brief() else request)
