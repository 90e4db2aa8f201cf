"""Budgets, and the shares of them that pass between a parent and its children."""

from datetime import timedelta
from decimal import Decimal
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import ConfigDict, Field

from batonpass.types.approvers import Approvers, Quorum
from batonpass.types.base import Strict, Wire, stored_as
from batonpass.types.money import Dollars
from batonpass.types.usage import Usage

Resource = Literal["turns", "tool_calls", "tokens", "children", "nanodollars"]
Need = Literal["turn", "tool_call", "child"]
OnLimit = Literal["stop", "ask"]
Amounts = dict[Resource, int]
"""A resource that is left out is unlimited."""

BUDGET_REQUEST = "batonpass.budget"
"""The `tool` of a request for more budget. No real tool has a dot in its name."""


class Budget(Strict):
    """Caps an agent and everything under it."""

    model_config = ConfigDict(frozen=True)

    max_turns: int | None = Field(default=None, ge=1, strict=True)
    """The most model turns. Where no limit applies, each agent gets 50 of its own."""
    max_tool_calls: int | None = Field(default=None, ge=0, strict=True)
    """The most tool calls that may start. Handoffs and delegations do not count."""
    max_tokens: int | None = Field(default=None, ge=1, strict=True)
    """The most tokens, in and out. Each running agent may overshoot it by one model call."""
    max_seconds: float | None = Field(default=None, gt=0, le=1e9, strict=True)
    """The most time. Time spent idle or waiting for a person does not count."""
    max_children: int | None = Field(default=None, ge=0, strict=True)
    """The most tasks that may be given to other agents, at any depth."""
    max_depth: int | None = Field(default=None, ge=0, le=30, strict=True)
    """Levels of children below this agent. Where none applies, 5."""
    max_concurrent: int | None = Field(default=None, ge=1, strict=True)
    """Children at once for each parent. Where none applies, 8."""
    max_cost: Dollars | None = Field(default=None, gt=0, le=10**6, decimal_places=9)
    """The most US dollars, such as "0.50". Each running agent may overshoot it by one turn."""
    on_limit: OnLimit | None = None
    """With "ask", a person is asked for more turns, tool calls, tokens, children or money."""
    expires_in: timedelta | None = Field(default=None, gt=timedelta(0), le=timedelta(days=30_000))
    """How long a request for more stays open. Then it counts as a no."""
    approvers: Approvers | None = None
    """Who may allow more. With them, `on_limit` is "ask" by default. Without them, anybody may."""

    if TYPE_CHECKING:
        # Type checkers would otherwise take only a Decimal for `max_cost`.
        def __init__(
            self,
            *,
            max_turns: int | None = None,
            max_tool_calls: int | None = None,
            max_tokens: int | None = None,
            max_seconds: float | None = None,
            max_children: int | None = None,
            max_depth: int | None = None,
            max_concurrent: int | None = None,
            max_cost: Decimal | str | float | None = None,
            on_limit: OnLimit | None = None,
            expires_in: timedelta | float | None = None,
            approvers: Approvers | None = None,
        ) -> None: ...

    def updated(self, other: "Budget") -> "Budget":
        given = {name: value for name, value in vars(other).items() if value is not None}
        return self.model_copy(update=given) if given else self


class Limit(Wire):
    """A limit, and whose it is."""

    name: str
    """The field of `Budget`, such as `max_turns`."""
    value: int | float
    agent: str
    depth: int = 0
    """How far below the root that agent is."""

    def __str__(self) -> str:
        return f"{self.agent} reached its limit of {self.name}={self.value:.15g}"


class Share(Wire):
    """What a child may use of its ancestors' budgets."""

    amounts: Amounts = {}
    max_depth: Limit | None = None
    max_concurrent: int | None = None
    metered: bool = False
    """Some ancestor counts resources or time, so it wants reports."""


class BorrowerState(Wire):
    """What a child waits for, as its parent needs to know it."""

    wants: list[Need] = []
    stalled: bool = False
    """It has given back all that it has not spent, and waits for a grant."""
    waits_for_person: Annotated[bool, stored_as("paused")] = False
    """It has given back all that it has not spent, and waits for a person."""


class Report(Wire):
    """From a child to its parent."""

    borrower: Annotated[BorrowerState, stored_as("standing")] = BorrowerState()
    returned: Amounts = {}
    """Negative where a model call overshot the share."""
    grants: int = 0
    """How many it had received. A report sent before the latest has an outdated `borrower`."""


class Grant(Wire):
    """From a parent to its child."""

    amounts: Amounts = {}
    refused: dict[Need, Limit] = {}
    asking: list[Need] = []
    """The child's wants that must wait while an ancestor asks a person for more."""


class Loan(Wire):
    amounts: Amounts = {}
    borrower: Annotated[BorrowerState, stored_as("standing")] = BorrowerState()
    grants: int = 0
    unsent: Grant | None = None
    """Held here, so that it can reach no later start of the same child."""
    asking: list[Need] = []
    """As in the latest grant."""


class Scope(Wire):
    """An agent's budget, counted from the moment at which it first had the conversation."""

    budget: Budget = Budget()
    usage_before: Usage = Usage()
    seconds_before: float = 0
    own_turns: int = 0
    allowed: dict[str, int] = {}
    """By name, the limits that a person has raised, each in its counter's unit."""
    declined: list[str] = []
    """The limits at which a request for more ended in a no."""


class Proposal(Wire):
    """What a person is being asked to allow, in the unit of the limit's counter."""

    limit: Limit
    spent: int
    more: int
    """The new limit."""
    edit: Quorum | None = None
    """If one of the budget's approvers has chosen `more`: the count that their yes begins."""


class BudgetState(Wire):
    usage: Usage = Usage()
    """Includes what children have handed back."""
    seconds: float = 0
    scopes: dict[str, Scope] = {}
    of_run: Annotated[Budget, stored_as("given")] = Budget()
    """The run's own budget: its fields replace the first agent's."""
    of_retry: Annotated[Budget, stored_as("raised")] = Budget()
    """A retry's budget: its fields replace every scope's."""
    share: Share = Share()
    """`amounts` is the ceiling for usage and loans together."""
    refused: dict[Need, Limit] = {}
    grants: int = 0
    reported: BorrowerState = BorrowerState()
    loans: dict[int, Loan] = {}
    asking: list[Need] = []
    """As in the latest grant from the parent."""
    proposal: Proposal | None = None
    """Kept, so that the next execution asks the very request that is open."""
    decisions: int = 0
    """How many of this agent's requests for more have been decided."""
