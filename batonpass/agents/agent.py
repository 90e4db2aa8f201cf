"""`Agent`: a description, in plain Python, of who does what."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, overload

from batonpass.agents.base_tool import ToolSource
from batonpass.agents.bindings import Binding
from batonpass.agents.context import RunContext
from batonpass.agents.delegation import Delegate
from batonpass.agents.hooks import Hooks
from batonpass.agents.model import Model, ModelFunction, ModelSettings
from batonpass.agents.tool import Tool
from batonpass.types.budget import Budget
from batonpass.types.errors import BatonpassError, ConfigError
from batonpass.types.requests import Answer, Request
from batonpass.types.result import Result
from batonpass.types.suspended import Suspended

if TYPE_CHECKING:
    from batonpass.client.client import Client
    from batonpass.client.function import AgentFunction

Answerer = Callable[[Request, RunContext], Answer | bool | Awaitable[Answer | bool | None] | None]


@dataclass(eq=False, repr=False)
class Agent:
    """A model with instructions, tools and other agents that it can use.

    An agent holds no state. Runs and workers know it by its name, which is unique in an app.
    """

    name: str
    """Unique in the app, and 1 to 200 characters long. Runs find their agent by it."""
    _: KW_ONLY
    description: str = ""
    """What a delegating model reads."""
    instructions: str | Path | Callable[[RunContext], str | Awaitable[str]] = ""
    """Text, a UTF-8 file that is read at start-up, or a function that is called in each turn."""
    tools: list[Tool[..., Any] | ToolSource] = field(default_factory=list)
    """The functions made with `@tool`, and the MCP servers, that its model may call."""
    subagents: "list[Agent | Binding[Agent]]" = field(default_factory=list)
    """A bare agent is bound as both `handoff` and `delegate`. For a cycle, append to this later."""
    team: "list[Agent | Binding[Agent]]" = field(default_factory=list)
    """Agents that it gives tasks to through one tool, `task`."""
    planner: bool = False
    """Adds the tool `plan`. The tasks go to the team, or without one, to this agent itself."""
    model: str | Model | ModelFunction | None = None
    """By default the run's model, else the worker's. A function of the context is called in each
    turn, and returns a name or a model object."""
    fallback_models: Sequence[str | Model | ModelFunction] = ()
    """Tried in order while the model is unavailable."""
    model_settings: ModelSettings = field(default_factory=ModelSettings)
    """How its model is called, such as the temperature."""
    output_type: Any = None
    """A type, such as a pydantic model, that the final answer must fit. By default it is text."""
    budget: Budget = field(default_factory=Budget)
    """Limits for this agent and everything under it."""
    hooks: Hooks | Sequence[Hooks] | None = None
    """A list runs in order, before the worker's hooks. See `Hooks`."""
    answerer: Answerer | None = None
    """Answers requests from this agent and those under it, or passes them up by returning None."""
    serial: bool = False
    """One parent's calls to this agent run one at a time, in order."""
    startable: bool = True
    """If false, only another agent can reach it."""
    compact_at: int | None = None
    """The size of context, in tokens, at which older turns are summarised."""
    max_result_chars: int = 50_000
    """How much of one result the model is shown."""
    stream: bool | None = None
    """Whether a streamed run shows this agent's text while the model writes it.

    By default it does, unless an `after_turn` hook applies, which may be there to stop a reply.
    """

    def __post_init__(self) -> None:
        if not (isinstance(self.name, str) and self.name.strip() and len(self.name) <= 200):
            raise ConfigError(f"An agent's name has 1 to 200 characters, unlike {self.name!r}.")
        for name in ("tools", "subagents", "team", "fallback_models"):
            if not isinstance(getattr(self, name), list | tuple):
                raise ConfigError(f"{name} of {self.name} must be a list.")
        if not isinstance(self.stream, bool | None):
            raise ConfigError(f"stream of {self.name} must be True, False or None.")
        for name in ("compact_at", "max_result_chars"):
            size = getattr(self, name)
            if not ((type(size) is int and size > 0) or (name, size) == ("compact_at", None)):
                raise ConfigError(f"{name} of {self.name} must be a positive whole number.")

    def __repr__(self) -> str:
        return f"Agent({self.name!r})"

    @property
    def handoff(self) -> "Binding[Agent]":
        """This agent takes over the conversation."""
        return Binding(self, "handoff")

    @property
    def delegate(self) -> "Binding[Agent]":
        """This agent gets one input in a child workflow, and gives one answer."""
        return Binding(self, "delegate")

    @property
    def bidirectional(self) -> "Binding[Agent]":
        """This agent gets a task with artifacts in a child workflow, and may ask back."""
        return Binding(self, "bidirectional")

    @overload
    async def run(
        self,
        input: str | None = None,
        *,
        wait: Literal[True] = True,
        answers: Sequence[Answer] = (),
        **options: Any,
    ) -> Result[Any]: ...

    @overload
    async def run(
        self,
        input: str | None = None,
        *,
        wait: bool,
        answers: Sequence[Answer] = (),
        **options: Any,
    ) -> Result[Any] | Suspended: ...

    async def run(
        self,
        input: str | None = None,
        *,
        wait: bool = True,
        answers: Sequence[Answer] = (),
        **options: Any,
    ) -> Result[Any] | Suspended:
        """Run to the end, for a script. `options` are those of `Client.start`.

        This brings its own worker, and the embedded server where none is set or running.

        With `wait=False`, a run that needs a person returns `Suspended`, with its open requests. To
        go on, in this process or a later one, pass its `run_id` as `id`, with the `answers`.
        """
        from batonpass.worker.script import run_script

        try:
            return await run_script(self, input, wait, answers, options)
        except BatonpassError as error:
            # The message names the mistake. Our frames would only bury it, and the caller's line.
            raise error.with_traceback(None) from None

    def as_function(
        self, client: "Client", *, wait: bool = True, text: bool = False, **options: Any
    ) -> "AgentFunction":
        """This agent as an async function with a JSON Schema, for another framework's tools.

        Each call is a run, started with these `options` of `Client.start`. It gives a dictionary
        or, with `text`, a string. With `wait=False`, it returns as soon as the run needs a person.
        """
        from batonpass.client.function import agent_function

        spec = Delegate(self.delegate).spec
        function = agent_function(self, client, options, wait=wait, text=text)
        # Frameworks read a function's own name and docstring.
        function.__name__ = function.__qualname__ = spec.name
        function.__doc__, function.schema = spec.description, spec.parameters
        return function
