"""From a transcript, which is the full record, to the messages that a model is shown."""

from collections.abc import Sequence

from batonpass.agents.model import ModelRequest
from batonpass.types.files import MAX_TEXT_CHARS
from batonpass.types.messages import Call, Entry, Message, Summary, ToolResult, UserMessage

OURS = "batonpass"
"""Who a message is by, when it is neither a user's nor a model's."""

CONTINUE = UserMessage(text="Continue.", by=OURS)
_WAS_CUT = UserMessage(text="You were interrupted, and your reply stopped there.", by=OURS)
CHARS_PER_TOKEN = 4
FILE_CHARS = 6_000
"""What an image or a PDF counts as. Providers charge about this for an image or a page."""
_NO_RESULT = "The run stopped before this call's result was recorded."


class View:
    """Follows one transcript as it grows, and reads only what is new."""

    def __init__(self) -> None:
        self.size = 0
        """Of the messages, in characters."""
        self._read = 0
        self._messages: list[Message] = []
        self._waiting: dict[str, Call] = {}

    def of(self, transcript: Sequence[Entry]) -> list[Message]:
        news = transcript[self._read :]
        # A shorter transcript comes from an attempt that Temporal has given up on.
        if len(transcript) < self._read or any(entry.role == "summary" for entry in news):
            summary, start = last_summary(transcript)
            self._messages = [as_message(summary)] if summary else []
            self.size = len(summary.text) if summary else 0
            self._waiting, news = {}, transcript[start:]
        for entry in news:
            self._add(entry)
            self.size += size_of(entry)
        self._read = len(transcript)
        return self._messages + self._before_reply()

    def _add(self, entry: Entry) -> None:
        if entry.role == "tool" and entry.call_id in self._waiting:
            del self._waiting[entry.call_id]
            self._messages.append(entry)
        elif entry.role == "user":
            self._messages += [*self._unanswered(), entry]
            self._waiting = {}
        elif entry.role == "assistant":
            self._messages += [*self._before_reply(), entry]
            self._messages += [_WAS_CUT] if entry.cut else []
            self._waiting = {call.id: call for call in entry.calls}

    def _before_reply(self) -> list[Message]:
        """The missing results, or else the "Continue.", that a model needs in order to reply.

        They stay in the view after that reply, so that later prompts begin in the same way.
        """
        prompted = self._messages and self._messages[-1].role != "assistant"
        return self._unanswered() if self._waiting or prompted else [CONTINUE]

    def _unanswered(self) -> list[Message]:
        """A conversation may hold a run that stopped between a call and its result."""
        return [
            ToolResult(call_id=call.id, name=call.name, text=_NO_RESULT, is_error=True)
            for call in self._waiting.values()
        ]


def as_message(summary: Summary) -> UserMessage:
    return UserMessage(text=summary.text, by=OURS, files=summary.files)


def size_of(entry: Entry) -> int:
    if entry.role == "assistant":
        return len(entry.text) + sum(len(call.name) + len(call.arguments) for call in entry.calls)
    if entry.role == "summary":
        return 0
    files = (min(file.size, MAX_TEXT_CHARS) if file.is_text else FILE_CHARS for file in entry.files)
    return len(entry.text) + sum(files)


def fixed_size(request: ModelRequest) -> int:
    """The characters that a request has besides its messages: the instructions and the tools."""
    return len(request.instructions) + sum(len(repr(tool)) for tool in request.tools)


def last_summary(transcript: Sequence[Entry]) -> tuple[Summary | None, int]:
    """The summary in force, and where the entries that it does not stand for begin."""
    for at in reversed(range(len(transcript))):
        if (entry := transcript[at]).role == "summary":
            return entry, max(0, at - entry.keep)
    return None, 0
