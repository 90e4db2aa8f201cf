"""What a customer may do: which agents they may chat with, and what they see and answer there."""

from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from batonpass import Budget, ConfigError
from batonpass.types import Request
from batonpass.web.sign_in.identity import Identity

_LISTS = ("steps", "arguments", "results", "subagents", "approvals", "edits", "questions")


@dataclass(frozen=True)
class Chat:
    """Offers an agent to customers. They see its replies, and only what is listed here besides.

    A tool is named as the model calls it, and a listed name counts for every agent of the run.
    """

    agent: str
    """The agent's name."""
    _: KW_ONLY
    steps: Collection[str] = ()
    """The tools whose calls are shown, by their name and how they ended."""
    arguments: Collection[str] = ()
    """The tools whose calls are shown with their arguments."""
    results: Collection[str] = ()
    """The tools whose calls are shown with their results. An error's text is never shown."""
    subagents: Collection[str] = ()
    """The agents under this one whose text is shown."""
    approvals: Collection[str] = ()
    """The tools whose calls the customer approves, and so sees with their arguments."""
    edits: Collection[str] = ()
    """Those of `approvals` whose arguments the customer may change."""
    questions: Collection[str] = ()
    """The tools whose questions the customer answers, such as `ask_person`."""
    files: bool = False
    """Whether the customer may send files."""
    label: str | None = None
    """The label of the chat's runs, by which staff see them and their requests."""
    metadata: Mapping[str, Any] = field(default_factory=dict)
    """For the tools, instructions and hooks of the chat's runs, as `ctx.metadata`."""
    budget: Budget = field(default_factory=Budget)
    """The limits of each run."""

    def __post_init__(self) -> None:
        if not (isinstance(self.agent, str) and self.agent):
            raise ConfigError(f"A chat takes its agent's name, unlike {self.agent!r}.")
        for name in _LISTS:
            names = getattr(self, name)
            is_list = isinstance(names, Collection) and not isinstance(names, str)
            if not (is_list and all(isinstance(each, str) for each in names)):
                raise ConfigError(f"{name} must be a list of names, unlike {names!r}.")
        if not set(self.edits) <= set(self.approvals):
            raise ConfigError("Each tool in edits must be in approvals too.")
        if not (self.label is None or (isinstance(self.label, str) and self.label)):
            raise ConfigError(f"label must be a text or None, unlike {self.label!r}.")

    def _shows(self, tool: str) -> bool:
        return self._may_ask(tool) or tool in (*self.steps, *self.arguments, *self.results)

    def _shows_arguments(self, tool: str) -> bool:
        return tool in self.arguments or tool in self.approvals

    def _may_ask(self, tool: str) -> bool:
        return tool in self.approvals or tool in self.questions

    def _lets_answer(self, request: Request) -> bool:
        """Whether the customer may answer. Errors and unknown outcomes are always for staff."""
        if request.kind == "approval":
            return request.tool in self.approvals
        is_question = request.kind in ("question", "input", "authorization")
        return is_question and request.tool in self.questions


Offered = Chat | Sequence[Chat] | None
ChatsFunction = Callable[[Identity], Offered | Awaitable[Offered]]


def listed(offered: Any) -> list[Chat]:
    chats = list(offered) if isinstance(offered, list | tuple) else [offered] if offered else []
    if not all(isinstance(each, Chat) for each in chats):
        raise ConfigError("chats takes a Chat, a list of them, or a function that returns these.")
    if len({each.agent for each in chats}) < len(chats):
        raise ConfigError("chats offers one agent twice.")
    return chats
