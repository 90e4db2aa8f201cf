"""The ways in which one agent can use another."""

from dataclasses import dataclass, field, replace
from typing import Any, Generic, Literal, Protocol, Self, Unpack

from typing_extensions import TypeVar

from batonpass.agents.action import Approval
from batonpass.agents.base_tool import ApprovalOptions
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
    kind: Literal["handoff", "delegate", "bidirectional"]
    tool_name: str | None = None
    tool_description: str | None = None
    fail_parent: bool = False
    conversation: bool = False
    approval: Approval = field(default_factory=Approval)

    def __call__(
        self,
        *,
        tool_name: str | None = None,
        tool_description: str | None = None,
        fail_parent: bool = False,
        conversation: bool = False,
        **approval: Unpack[ApprovalOptions],
    ) -> Self:
        """
        Args:
            fail_parent: The child's failure fails the parent, instead of being an error result.
            conversation: The child continues a conversation of its own from call to call.
        """
        if self.kind == "handoff" and (fail_parent or conversation):
            raise ConfigError(
                f"A handoff to {self.agent.name} starts no child, so fail_parent and conversation "
                "do not apply. Use .delegate or .bidirectional."
            )
        return replace(
            self,
            tool_name=tool_name,
            tool_description=tool_description,
            fail_parent=fail_parent,
            conversation=conversation,
            approval=Approval(**approval),
        )

    def _assign(self, input: str, **fields: Any) -> Assignment:
        return Assignment(
            agent=self.agent.name,
            input=input,
            mode="bidirectional" if self.kind == "bidirectional" else "delegate",
            serial=self.agent.serial,
            fail_parent=self.fail_parent,
            conversation=self.conversation,
            **fields,
        )
