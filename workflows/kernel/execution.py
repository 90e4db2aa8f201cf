"""One execution of `AgentRun`: its checkpoint, whether it is stopping, and its ways to act.

No coroutine is ever cancelled. To stop, an execution sets `ending`. Every `until` then raises
`Halted`, and whatever is in flight is left to finish, so the checkpoint is true at every moment.
"""

from collections.abc import Callable
from typing import Any

from temporalio import workflow
from temporalio.exceptions import FailureError

from batonpass.types.base import digest, explain
from batonpass.types.caller import Caller
from batonpass.types.checkpoint import Checkpoint
from batonpass.types.redaction import redacted_traceback
from batonpass.workflows.kernel.activities import Activities, cause_of
from batonpass.workflows.kernel.background import Background, Work
from batonpass.workflows.kernel.ending import Ending, Stop
from batonpass.workflows.kernel.pacing import Pacer
from batonpass.workflows.kernel.relatives import Relatives
from batonpass.workflows.kernel.waiting import Halted, wait


class Execution:
    def __init__(self, state: Checkpoint) -> None:
        info = workflow.info()
        self.id, self.state = info.workflow_id, state
        self.pacer = Pacer()
        self.activities = Activities(self.pacer)
        self.relatives = Relatives(state, self.pacer)
        self.background = Background(self.guard)

        self.ending: Ending | None = None
        self.closed = False
        """The ending can no longer change, and no message will be read."""
        self.holding = False
        """New steps and children wait, because the execution is trying to continue as new."""
        self.signals_received = 0
        self.progressed = False
        """This execution has done more than take up what the one before it left."""
        span_id = digest(info.first_execution_run_id, length=16)
        self.span = f"00-{digest(state.origin.lineage or self.id)}-{span_id}-01"
        """A W3C `traceparent`. The worker's interceptor moves it into the caller's trace."""

    @property
    def is_root(self) -> bool:
        return self.state.place is None

    @property
    def is_over(self) -> bool:
        """Stopping for good, and not to continue as new or to be started again by a parent."""
        return bool(self.ending and self.ending.is_final)

    @property
    def halted(self) -> bool:
        """Nothing new may start."""
        return self.ending is not None or self.state.interrupted

    @property
    def is_aborting(self) -> bool:
        """Stopping, and cancelling all that is in flight."""
        return bool(self.ending and self.ending.abort)

    @property
    def aborted(self) -> bool:
        """The agent's own turn and calls are to be cancelled, which an interrupt also asks."""
        return self.state.interrupted or self.is_aborting

    def stop(self, ending: Ending) -> None:
        if not self.closed and (self.ending is None or ending.overrides(self.ending)):
            self.ending = ending

    def fail(self, description: str, cause: str) -> None:
        self.stop(Ending("failed", f"{self.state.agent} failed in {description}: {cause}"))

    async def until(self, condition: Callable[[], Any]) -> None:
        """Wait for the condition. Raises `Halted` if the execution is halted, then or before."""
        if not (self.halted or condition()):
            await wait(lambda: self.halted or condition())
        if self.halted:
            raise Halted

    async def guard(self, work: Work, description: str) -> None:
        """Whatever goes wrong fails the run, which can be retried, and never the workflow task."""
        try:
            await work
        except Halted:
            pass
        except Stop as stop:
            self.stop(stop.ending)
        except FailureError as error:
            self.fail(description, cause_of(error))
        except Exception as error:
            trace = redacted_traceback(error)
            workflow.logger.error("Unexpected error in %s\n%s", description, trace)
            self.fail(description, explain(error))

    def key(self, *parts: object, length: int = 32) -> str:
        """An id that survives retries and continue-as-new, and fits no other run."""
        return digest(*self.scope(*parts), length=length)

    def scope(self, *parts: object) -> list[object]:
        """What `key` makes its digest of."""
        return [self.state.origin.lineage + self.state.salt, self.state.position, *parts]

    def caller(self) -> Caller:
        """Tells an activity whom it works for."""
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
