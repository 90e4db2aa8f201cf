"""Which deliveries count, and who is to hear of them. Only the root of a tree holds jobs.

A name stands for one job in the whole run. The root keeps each job's result, so an agent that is
started again just asks again. For that reason the checkpoint need not hold who waits.
"""

import json
from datetime import datetime

from pydantic_core import to_json

from batonpass.types.base import Json
from batonpass.types.errors import Refused
from batonpass.types.jobs import Delivery, EndedJob, JobWaiter

MAX_EARLY = 100
KEPT_JOBS, KEPT_JOB_BYTES = 1_000, 16 * 2**20
"""Beyond these, the oldest results are forgotten. Early ones never are, and get half the bytes."""


class JobRules:
    def __init__(self, ended: dict[str, EndedJob]) -> None:
        self.ended = ended
        self.waiters: dict[str, list[JobWaiter]] = {}
        self.unsent: list[tuple[str, EndedJob]] = []
        """Each job that has ended, with the workflow id of an agent that has yet to hear of it."""

    def await_job(self, waiter: JobWaiter) -> None:
        job = self.ended.get(waiter.name)
        if job and not job.expired:
            job.early = False
            self.unsent.append((waiter.run_id, job))
        else:
            # A later call may wait again for a job that has expired.
            self.ended.pop(waiter.name, None)
            self.waiters.setdefault(waiter.name, []).append(waiter)

    def is_repeat(self, delivery: Delivery) -> bool:
        """Whether this very result has been delivered. Raises `Refused` if it is too late."""
        job = self.ended.get(delivery.name)
        if job and job.expired:
            raise Refused(f"the job {job.name!r} has expired")
        if job and _canonical(job.data) != _canonical(delivery.data):
            raise Refused(f"the job {job.name!r} already has another result")
        return job is not None

    def deliver(self, delivery: Delivery) -> None:
        if self.is_repeat(delivery):
            return
        job = EndedJob(name=delivery.name, data=delivery.data, size=len(to_json(delivery.data)))
        job.early = job.name not in self.waiters
        early = [each.size for each in (*self.ended.values(), job) if each.early]
        if job.early and (len(early) > MAX_EARLY or sum(early) > KEPT_JOB_BYTES // 2):
            raise Refused(
                f"no call waits for the job {job.name!r}, and the run has no room for more "
                "results that none has asked for"
            )
        self._end(job)

    def next_expiry(self) -> datetime | None:
        times = (each.until for waiters in self.waiters.values() for each in waiters)
        return min(filter(None, times), default=None)

    def expire(self, now: datetime) -> None:
        """Each wait has its own time, and the job expires with the last of them.

        The root is not told when a call stops waiting, so an abandoned wait must not end another.
        """
        for name, waiters in list(self.waiters.items()):
            for each in [each for each in waiters if each.until and each.until <= now]:
                waiters.remove(each)
                expiry = EndedJob(name=name, expired=True, until=each.until)
                self.unsent.append((each.run_id, expiry))
            if not waiters:
                self._end(EndedJob(name=name, expired=True))

    def _end(self, job: EndedJob) -> None:
        waiting = dict.fromkeys(each.run_id for each in self.waiters.pop(job.name, ()))
        self.unsent += [(run_id, job) for run_id in waiting]
        self.ended[job.name] = job
        size = sum(each.size for each in self.ended.values())
        for old in [each for each in self.ended.values() if not each.early]:
            if len(self.ended) <= KEPT_JOBS and size <= KEPT_JOB_BYTES:
                break
            size -= self.ended.pop(old.name).size


def _canonical(data: Json) -> str:
    """Compared as text, since in Python `True == 1`."""
    return json.dumps(data, sort_keys=True)
