"""An agent's tasks: which there are, which starts next, and what each brought back."""

import re
from collections.abc import Iterator

from batonpass.types.artifacts import Artifact, as_text
from batonpass.types.base import digest, shorten
from batonpass.types.checkpoint import Checkpoint, ChildResult, Task
from batonpass.types.result import TaskStatus
from batonpass.types.steps import Assignment, RunTasks
from batonpass.types.usage import Usage
from batonpass.workflows.artifacts.rules import ArtifactRules

OPEN: tuple[TaskStatus, ...] = ("queued", "running", "idle")
MAX_ID_BYTES = 255


class TaskRules:
    def __init__(self, state: Checkpoint, run_id: str) -> None:
        self.state, self.run_id = state, run_id
        self.artifacts = ArtifactRules(state)
        # Tasks that were paused half-way come first. Otherwise a `serial` agent could begin a
        # second task before it has finished the first.
        queued = (task for task in state.tasks if task.status == "queued")
        self.queue = {t.number: t for t in sorted(queued, key=lambda task: not task.delivered)}
        self.running: dict[int, Task] = {}
        self.held: set[int] = set()
        """Queued tasks that keep their place while it is checked whether they need approval."""

    def __getitem__(self, number: int) -> Task:
        return self.state.tasks[number - 1]

    @property
    def has_work(self) -> bool:
        return bool(self.running or self.queue)

    def open_spawned(self) -> list[Task]:
        return [t for t in self.state.tasks if t.mode == "spawned" and t.status in OPEN]

    def of(self, step: RunTasks) -> list[Task]:
        return [self[number] for number in step.numbers]

    def step_of(self, task: Task) -> RunTasks | None:
        steps = (step for step in self.state.steps if isinstance(step, RunTasks))
        return next((step for step in steps if task.number in step.numbers), task.call)

    def find(self, task_id: str | None, agent: str, mode: str) -> Task | None:
        tasks = reversed(self.state.tasks) if task_id else ()
        return next(
            (t for t in tasks if (t.id, t.executor, t.mode) == (task_id, agent, mode)), None
        )

    def mark(self, task: Task, status: TaskStatus, reason: str | None = None) -> None:
        self._set(task, status, reason)
        unfinished = [] if status in OPEN or status == "done" else [task]
        for earlier in unfinished:
            for dependant in [t for t in self.queue.values() if earlier.number in t.after]:
                self._set(dependant, "skipped", f"{earlier.id} did not finish")
                unfinished.append(dependant)

    def _set(self, task: Task, status: TaskStatus, reason: str | None) -> None:
        task.status, task.reason = status, reason
        for name, index in (("queued", self.queue), ("running", self.running)):
            if status == name:
                index[task.number] = task
            else:
                index.pop(task.number, None)

    def add(self, assignment: Assignment) -> Task:
        number = len(self.state.tasks) + 1
        task = Task(
            id=assignment.task_id or self._new_id(assignment.agent, number),
            number=number,
            run_id=child_id(self.run_id, number, assignment.agent),
            mode=assignment.mode,
            delegator=self.state.agent,
            executor=assignment.agent,
            assignment=assignment,
        )
        self.state.tasks.append(task)
        self.mark(task, "queued")
        return task

    def _new_id(self, agent: str, number: int) -> str:
        id = f"task-{'.'.join(map(str, [*self.state.position, number]))}"
        # A model may have chosen this very id for another task, since models imitate ours.
        while self.find(id, agent, "bidirectional"):
            id += "b"
        return id

    def follow_up(self, task: Task, assignment: Assignment) -> None:
        """Give an executor more input for a task that it has worked on."""
        earlier = task.assignment
        if task.status != "done" and not (assignment.then or assignment.return_to):
            route = {"then": earlier.then, "return_to": earlier.return_to}
            assignment = assignment.model_copy(update=route)
        task.assignment, task.counted, task.delivered = assignment, False, False
        task.after, task.limit = [], None
        task.background, task.call, task.told_after, task.cancelling = False, None, None, False
        self.mark(task, "queued")

    def startable(self) -> Iterator[Task]:
        """Queued tasks that wait for nothing but a free place, in order."""
        taken = {t.executor for t in self.running.values()}
        for task in self.queue.values():
            if all(self[number].status == "done" for number in task.after):
                is_held = task.number in self.held or task.cancelling
                if not (is_held or (task.assignment.serial and task.executor in taken)):
                    yield task
                taken.add(task.executor)

    def next(self, concurrency: int) -> Task | None:
        has_room = len(self.running) + len(self.held) < concurrency
        return next(self.startable(), None) if has_room else None

    def artifacts_following(self, task: Task) -> dict[str, int]:
        """What other agents were given or made under this task's id, if it names no artifacts."""
        if task.mode != "bidirectional" or task.assignment.artifacts:
            return {}
        latest, place = self.artifacts.latest, self.state.place
        if place and place.task_id == task.id:
            return {name: artifact.version for name, artifact in latest.items()}
        found: dict[str, int] = {}
        for other in self.state.tasks:
            if other.id == task.id and other.executor != task.executor:
                named = {name: latest[name].version for name in other.assignment.artifacts}
                for name, version in (named | other.inherited | other.versions).items():
                    found[name] = max(version, found.get(name, 0))
        return {name: v for name, v in found.items() if v > task.versions.get(name, 0)}

    def briefing(self, task: Task) -> tuple[str, list[Artifact]]:
        """A task's input and artifacts, with those of the tasks that it depends on."""
        text, latest = task.assignment.input, self.artifacts.latest
        wanted = {(name, latest[name].version) for name in task.assignment.artifacts}
        wanted.update(task.inherited.items())
        for earlier in (self[number] for number in task.after):
            text += f"\n\nResult of {earlier.id} ({earlier.executor}):\n{as_text(earlier.output)}"
            wanted.update(earlier.versions.items())
        return text, self.artifacts.pick(wanted)

    def take_back(self, task: Task, result: ChildResult) -> None:
        budget = self.state.budget
        budget.loans.pop(task.number, None)
        budget.usage += result.usage - task.usage
        task.versions |= {a.name: a.version for a in map(self.artifacts.add, result.artifacts)}
        task.artifacts = list(task.versions)
        task.usage, task.output, task.limit = result.usage, result.output, result.limit
        task.tasks, task.checkpoint = result.tasks, result.checkpoint
        task.unread = result.unread
        task.delivered, task.lost, task.ask_again = True, False, False
        task.assignment.return_to = result.return_to or task.assignment.return_to
        self.mark(task, "queued" if result.status == "paused" else result.status, result.reason)

    def count(self, task: Task) -> None:
        if not task.counted:
            task.counted = True
            self.state.budget.usage += Usage(children=1)


def child_id(parent_id: str, number: int, agent: str) -> str:
    """A path such as `ticket-42/1-Billing`. If too long for PostgreSQL, its middle is a digest."""
    own = f"/{number}-{shorten(re.sub(r'[^A-Za-z0-9_-]', '_', agent), 64)}"
    if len((parent_id + own).encode()) > MAX_ID_BYTES:
        parent_id = f"{shorten(parent_id, 120)}{digest(parent_id, length=16)}"
    return parent_id + own
