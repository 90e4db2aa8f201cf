"""`Original`: all that a trial takes from a past run."""

from dataclasses import dataclass

from batonpass.backtest.original.histories import Histories
from batonpass.backtest.original.messages import LaterMessages, later_messages
from batonpass.backtest.original.start import Start, start_of
from batonpass.backtest.original.turns import RecordedAction, RecordedTurn, TurnReader
from batonpass.backtest.results import Conduct
from batonpass.client.core.records import message_of, read
from batonpass.types.checkpoint import Checkpoint, Task
from batonpass.types.errors import Refused
from batonpass.types.messages import Entry
from batonpass.types.result import Result
from batonpass.types.steps import Finish
from batonpass.types.usage import Usage


@dataclass
class Original:
    histories: Histories
    start: Start
    turns: list[RecordedTurn]
    actions: list[RecordedAction]
    messages: dict[str, list[LaterMessages]]

    @classmethod
    async def read(cls, histories: Histories, at: int | None) -> "Original":
        start = await start_of(histories, at)
        reader = TurnReader(histories, start)
        original = cls(
            histories, start, reader.turns, reader.actions, later_messages(histories, start)
        )
        conversation = original.root.conversation
        if conversation and histories.beginning(histories.id, conversation.base or 0) is None:
            raise Refused(f"The conversation that {histories.id} began with has been deleted.")
        return original

    @property
    def id(self) -> str:
        return self.histories.id

    @property
    def root(self) -> Checkpoint:
        return self.histories.states[self.id]

    def background_tasks(self, run_id: str) -> list[Task]:
        """This agent's background tasks, but only those whose end was reported to it."""
        state = self.histories.states.get(run_id)
        tasks = state.tasks if state else []
        return [task for task in tasks if task.background and task.told_after is not None]

    def conversation(self, run_id: str, key: str) -> tuple[list[Entry], str | None]:
        """What a conversation held when the original opened it, and which agent went on with it."""
        states = self.histories.states
        for id in sorted(states, key=lambda each: each != run_id):
            conversation = states[id].conversation
            if conversation and conversation.key == key and conversation.base is not None:
                agent = next((turn.agent for turn in self.turns if turn.run_id == id), None)
                entries = self.histories.beginning(id, conversation.base) or []
                return entries, (agent or states[id].agent) if entries else None
        return [], None

    def conduct(self) -> Conduct:
        ahead = [turn for turn in self.turns if turn.is_ahead]
        steps = (step for turn in ahead if turn.run_id == self.id for step in turn.result.steps)
        status, reason = self._ending()
        return Conduct(
            status=status,
            reason=reason,
            output=self.root.output if status in ("done", "incomplete") else None,
            answers=[step.output for step in steps if isinstance(step, Finish)],
            calls=[action.made for action in self.actions if action.is_ahead],
            usage=sum((turn.result.usage for turn in ahead), Usage()),
        )

    def _ending(self) -> tuple[str, str | None]:
        latest = self.histories.of_root[-1]
        if latest.status == "completed":
            result = read(latest.end.result, Result)
            return result.status, result.reason
        if latest.status == "failed":
            return "failed", message_of(latest.end.failure)
        has_answered = self.root.long_lived and self.root.idle
        return "done" if has_answered else latest.status, None

    def notes(self) -> list[str]:
        """What a reader should know about any trial of this run."""
        notes = []
        if self.histories.has_spawned:
            notes.append("Agents that a client spawned under the run are left out.")
        if (state := self.start.input.checkpoint) and state.turn and self.start.time is None:
            notes.append(
                f"Its retained history begins at turn {state.turn + 1}, as does the trial."
            )
        return notes
