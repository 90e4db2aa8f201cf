"""Builds a transcript from replies, as a run does."""

from batonpass.agents.model import ModelRequest, ToolSpec
from batonpass.types.messages import AssistantMessage, ToolResult, UserMessage

WEATHER = ToolSpec(
    "get_weather",
    "Get the weather in a city.",
    {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
)


def asking(text="Hello", **fields):
    defaults = {"agent": "A", "instructions": "Be brief.", "messages": [UserMessage(text=text)]}
    return ModelRequest(**defaults | fields)


class Conversation:
    def __init__(self, text="Hello"):
        self.messages = [UserMessage(text=text)]
        self.memo = {}

    async def turn(self, model, *, then="Sunny", **fields):
        """One reply, with `then` as each call's result, or else as the user's next message."""
        reply = await model.complete(
            asking(messages=self.messages, **{"tools": [WEATHER], "memo": self.memo} | fields)
        )
        # The same ids every turn, as in the runs of one conversation.
        calls = [call.model_copy(update={"id": f"1.{n}"}) for n, call in enumerate(reply.calls)]
        said = AssistantMessage(model=model.name, text=reply.text, calls=calls, native=reply.native)
        failed = reply.stop != "end"
        results = [ToolResult(call_id=c.id, name=c.name, text=then, is_error=failed) for c in calls]
        stored = AssistantMessage.model_validate_json(said.encode())
        self.messages += [stored, *(results or [UserMessage(text=then)])]
        return reply
