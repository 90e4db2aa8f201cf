"""The messages that were sent to a past run's agents, and when each was read."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from batonpass.backtest.original.histories import Histories
from batonpass.backtest.original.start import Start
from batonpass.client.core.records import read
from batonpass.types.control import Send
from batonpass.types.messages import UserMessage
from batonpass.types.start import RunInput


@dataclass
class Pace:
    """How far an agent has come since it last read a message."""

    answers: int = 0
    turns: int = 0
    """Counted from its last answer, so that a message which followed an answer still follows it
    in a trial that takes more or fewer turns."""

    def advance(self, is_answer: bool) -> None:
        self.answers, self.turns = self.answers + is_answer, 0 if is_answer else self.turns + 1

    def has_reached(self, other: "Pace") -> bool:
        return (self.answers, self.turns) >= (other.answers, other.turns)


@dataclass
class LaterMessages:
    """The messages that one turn read, and how far the agent had come by then."""

    after: Pace
    messages: list[UserMessage] = field(default_factory=list)


def later_messages(histories: Histories, start: Start) -> dict[str, list[LaterMessages]]:
    """By run id, the messages that a trial does not have at its start."""
    sent = set(_texts_sent(histories))
    return {id: _read_by(id, histories, start, sent) for id in histories.states} if sent else {}


def _read_by(
    run_id: str, histories: Histories, start: Start, sent: set[str]
) -> list[LaterMessages]:
    begun, conversation = start.states.get(run_id), histories.states[run_id].conversation
    first = begun.transcript.length if begun else (conversation and conversation.base) or 0
    already = Counter(message.text for message in begun.inbox) if begun else Counter()
    if run_id == histories.id and (start.input.input or start.input.files):
        already[start.input.input or ""] += 1
    groups: list[LaterMessages] = []
    pace = Pace()
    for at, entry in histories.transcript(run_id).items():
        if at >= first and entry.role == "assistant":
            pace.advance(is_answer=not entry.calls)
        elif at >= first and entry.role == "user" and entry.text in sent:
            if already[entry.text]:
                already[entry.text] -= 1
                continue
            if not groups or pace != Pace():
                groups.append(LaterMessages(pace))
                pace = Pace()
            groups[-1].messages.append(entry)
    return groups


def _texts_sent(histories: Histories) -> Iterator[str]:
    """A transcript does not say which of its messages came from outside, but the histories do."""
    for record in histories.records:
        signals = record.all("workflow_execution_signaled")
        updates = record.all("workflow_execution_update_accepted")
        commands = [(each.signal_name, each.input) for each in signals]
        commands += [
            (u.accepted_request.input.name, u.accepted_request.input.args) for u in updates
        ]
        for name, payloads in commands:
            with suppress(ValueError, IndexError):  # Callers may send a run anything.
                yield from [read(payloads, Send).text] if name == "send" else []
        if record.run_id == histories.id and record is not histories.records[0]:
            with suppress(ValueError, IndexError):
                yield from filter(None, [read(record.start.input, RunInput).input])
