"""One execution of `AgentRun`: its state, and the few ways in which it waits and acts.

No task is ever cancelled. To stop, an execution sets `ending`; every wait then raises `Halted`,
and whatever is in flight is left to land, so the checkpoint is true at every moment.
"""

import asyncio
from collections import Counter
from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Literal

from temporalio import workflow
from temporalio.common import RawValue, RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError, FailureError

from batonpass.types.activities import Activity, Caller, In, Out
from batonpass.types.base import MAX_PAYLOAD_BYTES, OFFLOAD_BYTES, digest, explain, shorten
from batonpass.types.budget import Limit, Need
from batonpass.types.checkpoint import Checkpoint, ChildResult, EndStatus
from batonpass.types.payloads import pack, unpack
from batonpass.types.relatives import RELATIVE_SIGNAL, RelativeSignal
from batonpass.types.requests import Decision, OpenRequest
from batonpass.workflows.approvals.rules import ApprovalRules
from batonpass.workflows.artifacts.rules import ArtifactRules
from batonpass.workflows.budget.rules import BudgetRules
from batonpass.workflows.children.rules import TaskRules
from batonpass.workflows.transcript.rules import TranscriptRules

# Recorded histories depend on these: changing one needs a `workflow.patched` marker.
TASK_BYTES = 2 * 2**20
"""One workflow task's commands share a gRPC message of 4 MiB."""
COMMAND_BYTES = 4 * 2**10
"""The least that a command counts for, which also keeps signals within the pending limit."""
MAX_TOOLS_IN_FLIGHT = 100

HEARTBEAT_TIMEOUT = timedelta(seconds=10)
PATIENT = RetryPolicy(maximum_interval=timedelta(seconds=30), maximum_attempts=20)


class Halted(Exception):
    """The execution is stopping, or the agent was interrupted."""


class LimitReached(Exception):
    def __init__(self, limit: Limit) -> None:
        self.limit = limit


@dataclass(frozen=True)
class Ending:
    status: EndStatus | Literal["continue"]
    reason: str | None = None
    limit: Limit | None = None
    abort: bool = False
    """Cancel what is in flight. Otherwise activities finish, and children pause."""

    @property
    def is_final(self) -> bool:
        """Otherwise another execution goes on from here, with no retry."""
        return self.status not in ("continue", "paused", "idle")

    @property
    def rank(self) -> int:
        order = (
            "continue",
            "paused",
            "idle",
            "incomplete",
            "asking",
            "done",
            "failed",
            "cancelled",
        )
        return order.index(self.status)


async def wait(
    condition: Callable[[], Any], timeout: float | None = None, summary: str | None = None
) -> None:
    """Wait, through the workflow's cancellation too. The caller looks at what is true after."""
    try:
        await workflow.wait_condition(condition, timeout=timeout, timeout_summary=summary)
    except TimeoutError:
        pass
    except asyncio.CancelledError:
        if workflow.cancellation_reason() is None:
            raise
        if timeout is None and not condition():
            await wait(condition)


def cause_of(error: BaseException) -> str:
    """Temporal wraps a failure in others that say only where it passed."""
    if isinstance(error, ActivityError) and error.cause:
        error = error.cause
    return shorten(error.message, 4000) if isinstance(error, FailureError) else str(error)


def bounded(payload: RawValue) -> RawValue:
    """The store would refuse a larger one, and so fail the workflow task for ever."""
    if len(payload.payload.data) > MAX_PAYLOAD_BYTES:
        raise ApplicationError(
            f"The run's artifacts, tasks and requests take over {MAX_PAYLOAD_BYTES // 2**20} MiB, "
            "more than a checkpoint holds. Keep large data elsewhere and pass its address.",
            type="RunFailed",
            non_retryable=True,
        )
    return payload


class Execution:
    def __init__(self, state: Checkpoint) -> None:
        info = workflow.info()
        self.id, self.state = info.workflow_id, state
        self.ledger = BudgetRules(state.budget, state.path)
        self.journal = TranscriptRules(state)
        self.shelf = ArtifactRules(state)
        self.tasks = TaskRules(state, self.id, self.shelf)
        self.desk = ApprovalRules(state.approvals)

        self.ending: Ending | None = None
        self.closed = False
        """The ending is final, and no message will be read."""
        self.asked: dict[str, Decision | None] = {}
        """This agent's own open requests."""
        self.unsent: list[OpenRequest] = []
        self.handbacks: dict[int, ChildResult] = {}
        self.dismissing = False
        """The agents that were spawned under this one are being closed."""
        self.holds_conversation = False
        self.answering = asyncio.Lock()
        self.forwarding: dict[int, asyncio.Lock] = {}
        """For each task, keeps the orders that are on their way to it in order."""
        self.posting: set[int] = set()
        self.wants: Counter[Need] = Counter()
        self.waiting_for: str | None = None
        self.clock_since: float | None = None
        self.activities = 0
        self.chores = 0
        """Background work that must land before the execution ends."""
        self.progressed = False
        self.received_bytes = 0
        self.tool_slots = asyncio.Semaphore(MAX_TOOLS_IN_FLIGHT)

        self._background: set[asyncio.Task[None]] = set()
        self._pacing = asyncio.Lock()
        self._paced_task = self._paced_bytes = 0
        span_id = digest(info.first_execution_run_id, length=16)
        self.span = f"00-{digest(state.origin.lineage or self.id)}-{span_id}-01"
        """A W3C `traceparent`. The worker's interceptor moves it into the caller's trace."""

    @property
    def is_root(self) -> bool:
        return self.state.place is None

    @property
    def is_over(self) -> bool:
        return bool(self.ending and self.ending.is_final)

    @property
    def halted(self) -> bool:
        return self.ending is not None or self.state.interrupted

    @property
    def aborted(self) -> bool:
        return self.state.interrupted or bool(self.ending and self.ending.abort)

    def stop(self, ending: Ending) -> None:
        if not self.closed and (self.ending is None or ending.rank > self.ending.rank):
            self.ending = ending

    def fail(self, step: str, cause: str) -> None:
        self.stop(Ending("failed", f"{self.state.agent} failed in {step}: {cause}"))

    def caller(self) -> Caller:
        origin, place = self.state.origin, self.state.place
        caller = Caller(
            agent=self.state.agent,
            run_id=self.id,
            metadata=origin.metadata,
            user=origin.user,
            group=origin.group,
            conversation_id=origin.conversation_id,
            span=self.span,
        )
        if place:
            caller.root_id, caller.task_id = origin.root_id, place.task_id
            caller.mode, caller.chain = place.mode, place.chain
        return caller

    def read_clock(self) -> None:
        """Bring the time spent up to date."""
        if self.clock_since is not None:
            self.state.budget.seconds += workflow.time() - self.clock_since
            self.clock_since = workflow.time()

    def key(self, *parts: object, length: int = 32) -> str:
        """An id that survives retries and continue-as-new, and fits no other run."""
        return digest(self.state.origin.lineage, self.state.position, *parts, length=length)

    async def until(self, condition: Callable[[], Any]) -> None:
        if not (self.halted or condition()):
            await wait(lambda: self.halted or condition())
        if self.halted:
            raise Halted

    async def afford(self, need: Need) -> None:
        """Return when the budget has room. The caller must spend it before it next waits."""
        self.wants[need] += 1
        try:
            while not (verdict := self.ledger.verdict(need)) or self.halted:
                await self.until(lambda: self.ledger.verdict(need))
        finally:
            self.wants -= Counter([need])
        if verdict is not True:
            raise LimitReached(verdict)

    async def guard(self, work: Coroutine[Any, Any, None], step: str) -> None:
        """Whatever goes wrong fails the run, which can be retried, and never the workflow task."""
        try:
            await work
        except Halted:
            pass
        except LimitReached as reached:
            self.stop(Ending("incomplete", str(reached.limit), reached.limit))
        except FailureError as error:
            self.fail(step, cause_of(error))
        except Exception as error:
            workflow.logger.exception("Unexpected error in %s", step)
            self.fail(step, explain(error))

    def serve(self, work: Coroutine[Any, Any, None], step: str) -> asyncio.Task[None]:
        task = asyncio.create_task(self.guard(work, step))
        self._background.add(task)
        task.add_done_callback(self._background.discard)
        return task

    def chore(self, work: Coroutine[Any, Any, None], step: str) -> None:
        def landed(_: object) -> None:
            self.chores -= 1

        self.chores += 1
        self.serve(work, step).add_done_callback(landed)

    async def pace(self, payload: RawValue) -> None:
        """Wait until this workflow task has room for one more command."""
        size = len(bounded(payload).payload.data)
        size = max(COMMAND_BYTES, size if size < OFFLOAD_BYTES else 0)
        async with self._pacing:
            while True:
                task = workflow.info().get_current_history_length()
                if task != self._paced_task:
                    self._paced_task, self._paced_bytes = task, 0
                if self._paced_bytes + size <= TASK_BYTES:
                    self._paced_bytes += size
                    return
                await wait(lambda: False, 0.001, "Spreading a fan-out over workflow tasks")

    async def call(
        self, activity: Activity[In, Out], given: In, summary: str, **options: Any
    ) -> Out:
        payload = pack(given)
        await self.pace(payload)
        return await self.perform(activity, payload, summary, **options)

    async def perform(
        self,
        activity: Activity[In, Out],
        payload: RawValue,
        summary: str,
        *,
        abort: Callable[[], Any] | None = None,
        timeout: float = 300,
        retry_policy: RetryPolicy = PATIENT,
        **options: Any,
    ) -> Out:
        """Run an activity whose command has been paced. It is cancelled once `abort` is true."""
        handle = workflow.start_activity(
            activity.name,
            payload,
            result_type=RawValue,
            summary=summary,
            start_to_close_timeout=timedelta(seconds=timeout),
            heartbeat_timeout=HEARTBEAT_TIMEOUT,
            retry_policy=retry_policy,
            **options,
        )
        self.activities += 1
        cancelled = False
        try:
            await wait(lambda: handle.done() or (abort and abort()))
            cancelled = not handle.done() and handle.cancel()
            raw: RawValue = await handle
        except (ActivityError, asyncio.CancelledError):
            if abort and abort() and cancelled:
                raise Halted from None
            raise
        finally:
            self.activities -= 1
        self.received_bytes += len(raw.payload.data)
        return unpack(raw, activity.gives)

    async def tell(self, run_id: str, **news: Any) -> None:
        """Signal a relative. One that has closed needs no news: its parent hears of that."""
        sender = self.state.position[-1] if self.state.place else 0
        payload = pack(RelativeSignal(lineage=self.state.origin.lineage, sender=sender, **news))
        await self.pace(payload)
        with suppress(FailureError):
            await workflow.get_external_workflow_handle(run_id).signal(RELATIVE_SIGNAL, payload)

    async def tell_parent(self, **news: Any) -> None:
        if self.state.place and (parent := workflow.info().parent):
            await self.tell(parent.workflow_id, **news)
