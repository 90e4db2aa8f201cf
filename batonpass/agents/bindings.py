"""The ways in which one agent can use another."""

from dataclasses import dataclass, field, replace
from typing import Any, Generic, Literal, Protocol, Self, Unpack

from typing_extensions import TypeVar

from batonpass.agents.action import Approval
from batonpass.agents.base_tool import ApprovalOptions
from batonpass.agents.names import sanitize_name
from batonpass.types.errors import ConfigError
from batonpass.types.steps import Assignment


class Bindable(Protocol):
    """What a binding needs to know of its agent. `Agent` fits, and it imports this module."""

    name: str
    description: str
    serial: bool


AgentT = TypeVar("AgentT", bound=Bindable, default=Any)


@dataclass(frozen=True)
class Binding(Generic[AgentT]):
    """`agent.handoff`, `agent.delegate` or `agent.bidirectional`. Call it to set its options."""

    agent: AgentT
    """The agent that is used."""
    kind: Literal["handoff", "delegate", "bidirectional"]
    tool_name: str | None = None
    tool_description: str | None = None
    fail_parent: bool = False
    conversation: bool | str = False
    background: bool = False
    approval: Approval = field(default_factory=Approval)

    def __call__(
        self,
        *,
        tool_name: str | None = None,
        tool_description: str | None = None,
        fail_parent: bool = False,
        conversation: bool | str = False,
        background: bool = False,
        **approval: Unpack[ApprovalOptions],
    ) -> Self:
        """The same binding with these options. It also takes a tool's options for approval.

        Args:
            tool_name: Replaces the name of the tool that the model is offered.
            tool_description: Replaces that tool's description, or a member's line in a team.
            fail_parent: The child's failure fails the parent, instead of being an error result.
            conversation: The child continues a conversation of its own from call to call. With
                a name, that conversation is shared by every run and parent that uses the name.
            background: The call returns at once with the task's id, and the parent goes on. The
                task's result reaches the parent as a message, and the run does not end before it.
        """
        if conversation not in (True, False) and not _is_conversation_name(conversation):
            raise ConfigError(
                f"conversation for {self.agent.name} must be True, False or a name of 1 to 200 "
                f"printable characters with no space at either end, unlike {conversation!r}."
            )
        if self.kind == "handoff" and (fail_parent or conversation or background):
            raise ConfigError(
                f"A handoff to {self.agent.name} starts no child, so fail_parent, conversation "
                "and background do not apply. Use .delegate or .bidirectional."
            )
        return replace(
            self,
            tool_name=tool_name,
            tool_description=tool_description,
            fail_parent=fail_parent,
            conversation=conversation,
            background=background,
            approval=Approval(**approval),
        )

    @property
    def _name(self) -> str:
        """The name of this binding's tool."""
        prefix = "" if self.kind == "delegate" else "handoff_to_"
        return self.tool_name or sanitize_name(self.agent.name, prefix)

    def _assign(self, input: str, **fields: Any) -> Assignment:
        session = self.conversation if isinstance(self.conversation, str) else None
        return Assignment(
            agent=self.agent.name,
            input=input,
            mode="bidirectional" if self.kind == "bidirectional" else "delegate",
            serial=self.agent.serial,
            fail_parent=self.fail_parent,
            conversation=bool(self.conversation),
            session=session,
            background=self.background,
            **fields,
        )


def _is_conversation_name(name: object) -> bool:
    return (
        isinstance(name, str)
        and 0 < len(name) <= 200
        and name.isprintable()
        and name == name.strip()
    )
