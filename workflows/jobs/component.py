"""A call waits for a job, and the root of its tree takes the delivery and passes it on."""

from collections import Counter

from temporalio import workflow

from batonpass.types.control import Receipt
from batonpass.types.errors import Refused
from batonpass.types.jobs import Deferred, Delivery, EndedJob, JobWaiter
from batonpass.types.relatives import RelativeSignal
from batonpass.workflows.jobs.rules import JobRules
from batonpass.workflows.kernel.component import Component
from batonpass.workflows.kernel.execution import Execution
from batonpass.workflows.kernel.waiting import Halted, wait


class Jobs(Component):
    description = "an outside job"

    def __init__(self, execution: Execution) -> None:
        self.execution, self.rules = execution, JobRules(execution.state.jobs)
        self._calls: Counter[str | None] = Counter()
        """How many of this agent's calls wait for each job, or with None for a time."""
        self._heard: dict[str, list[EndedJob]] = {}

    @property
    def is_waiting(self) -> bool:
        return bool(self._calls)

    def receive(self, signal: RelativeSignal) -> None:
        if signal.job_waiter:
            self.rules.await_job(signal.job_waiter)
        if signal.ended_job:
            self._hear(signal.ended_job)

    # What any agent does.

    async def wait_for(self, deferred: Deferred) -> EndedJob | None:
        """The job, once it has ended. For a sleep, nothing, once its time has come."""
        self._calls[deferred.job] += 1
        try:
            return await (
                self._job(deferred, deferred.job) if deferred.job else self._sleep(deferred)
            )
        finally:
            self._calls -= Counter([deferred.job])
            if deferred.job and deferred.job not in self._calls:
                self._heard.pop(deferred.job, None)

    async def _job(self, deferred: Deferred, name: str) -> EndedJob:
        def ended() -> EndedJob | None:
            heard = self._heard.get(name, ())
            return next(
                (job for job in heard if not job.expired or job.until == waiter.until), None
            )

        execution = self.execution
        waiter = JobWaiter(run_id=execution.id, name=name, until=deferred.until)
        if execution.is_root:
            self.rules.await_job(waiter)
        else:
            await execution.relatives.tell_root(job_waiter=waiter)
        while not (job := ended()):
            await execution.until(ended)
        return job

    async def _sleep(self, deferred: Deferred) -> None:
        execution = self.execution
        if deferred.until and (left := (deferred.until - workflow.now()).total_seconds()) > 0.001:
            await wait(lambda: execution.halted, left, "The agent sleeps")
        if execution.halted:
            raise Halted

    def _hear(self, job: EndedJob) -> None:
        if job.name in self._calls:
            self._heard.setdefault(job.name, []).append(job)

    # What only the root does.

    async def deliver(self, delivery: Delivery) -> Receipt:
        execution, root_id = self.execution, self.execution.state.origin.root_id
        if execution.is_root:
            # Also while the run is stopping: its checkpoint keeps the result for a retry.
            self.rules.deliver(delivery)
        elif workflow.current_update_info() or not (
            workflow.patched("outside-jobs")
            and await execution.relatives.signal(root_id, "deliver", delivery)
        ):
            raise Refused(f"results are delivered to the root, {root_id}")
        return Receipt()

    async def run(self) -> None:
        execution, rules = self.execution, self.rules

        def has_changed() -> bool:
            return bool(rules.unsent) or rules.next_expiry() != expiry

        while execution.is_root:
            if expiry := rules.next_expiry():
                left = max((expiry - workflow.now()).total_seconds(), 0.001)
                await wait(has_changed, left, "Until the next outside job expires")
            else:
                await wait(has_changed)
            rules.expire(workflow.now())
            unsent, rules.unsent = rules.unsent, []
            for run_id, job in unsent:
                if run_id == execution.id:
                    self._hear(job)
                else:
                    telling = execution.relatives.tell(run_id, ended_job=job)
                    execution.background.start_required(telling, self.description)
