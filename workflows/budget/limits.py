"""Which limits apply to an agent now: its own, the run's, a retry's, and what people allowed."""

from dataclasses import dataclass
from decimal import Decimal
from typing import get_args

from batonpass.types.budget import Budget, BudgetState, Limit, Proposal, Resource
from batonpass.types.money import to_dollars, to_nanodollars
from batonpass.types.usage import Usage

COUNTERS = {name: name.removeprefix("max_") for name in Budget.model_fields if "max_" in name}
COUNTERS["max_cost"] = "nanodollars"
"""What each of a budget's limits counts."""


@dataclass(frozen=True)
class Cap:
    """The tightest limit on one counter."""

    total: float
    """The reading of the counter at which the limit is reached."""
    limit: Limit
    step: int = 0
    """How much more a person is asked for at this limit. If 0, nobody is asked."""


def budget_of(state: BudgetState, agent: str) -> Budget:
    """The agent's own budget as far as it is known, overridden by the run's and a retry's."""
    budget = state.scopes[agent].budget
    if agent == next(iter(state.scopes)):
        budget = budget.updated(state.of_run)
    return budget.updated(state.of_retry)


def read_caps(state: BudgetState, depth: int) -> dict[str, Cap]:
    """By counter, the tightest limit among the agents that have had the conversation."""
    caps: dict[str, Cap] = {}
    for agent, scope in state.scopes.items():
        budget, before = budget_of(state, agent), {"seconds": scope.seconds_before, "depth": depth}
        for name, counter in COUNTERS.items():
            if (value := getattr(budget, name)) is None:
                continue
            stated = to_count(value)
            most = max(stated, scope.allowed.get(name, 0))
            total = most + before.get(counter, reading(scope.usage_before, counter))
            if counter not in caps or total < caps[counter].total:
                shown = float(to_dollars(most)) if name == "max_cost" else most
                limit = Limit(name=name, value=shown, agent=agent, depth=depth)
                on_limit = budget.on_limit or ("ask" if budget.approvers else "stop")
                asks = on_limit == "ask" and counter in get_args(Resource)
                is_open = asks and name not in scope.declined
                caps[counter] = Cap(total, limit, step=stated if is_open else 0)
    return caps


def reading(usage: Usage, counter: str) -> int:
    """How much of this usage counts against a limit."""
    if counter == "nanodollars":
        return usage.nanodollars + usage.estimated_nanodollars
    return getattr(usage, counter, 0)


def to_count(value: Decimal | int) -> int:
    """A limit in its counter's unit. Only `max_cost` is a Decimal."""
    return to_nanodollars(value) if isinstance(value, Decimal) else value


def propose(state: BudgetState, cap: Cap, committed: int) -> Proposal:
    """The same amount again, or as many times that as it takes to cover an overshoot."""
    if not (state.proposal and state.proposal.limit == cap.limit):
        before = reading(state.scopes[cap.limit.agent].usage_before, COUNTERS[cap.limit.name])
        most, spent = int(cap.total) - before, committed - before
        steps = 1 + (spent - most) // cap.step
        state.proposal = Proposal(limit=cap.limit, spent=spent, more=most + steps * cap.step)
    return state.proposal


def override(state: BudgetState, budget: Budget) -> None:
    """Apply a retry's budget. Each limit that it sets also replaces what people have allowed."""
    state.of_retry = state.of_retry.updated(budget)
    for scope in state.scopes.values():
        scope.allowed = {k: n for k, n in scope.allowed.items() if getattr(budget, k) is None}


def forget_refusals(state: BudgetState) -> None:
    """For a retry, which asks again where nobody has allowed more."""
    for scope in state.scopes.values():
        scope.declined = []
