"""Budgets across a tree.

A parent lends each child a share of what it has left, so siblings can never overspend together
and no message passes per turn. A child that runs dry reports what it wants. One that can do
nothing, for want of a grant or of a person, gives back all that it has not spent. So a need is
refused only when the budget is really used up.

Messages may take any time, but each child's reports must arrive in the order in which they left.
"""

from collections.abc import Collection, Iterator
from typing import Literal, get_args

from batonpass.types.budget import (
    Amounts,
    BorrowerState,
    Budget,
    BudgetState,
    Grant,
    Limit,
    Loan,
    Need,
    Report,
    Resource,
    Scope,
    Share,
)

DEFAULT_TURNS, DEFAULT_DEPTH, DEFAULT_CONCURRENT = 50, 5, 8
MAX_CONCURRENT = 128
"""More children than this could hand back more at once than a history holds."""

TAKES: dict[Need, tuple[Resource, ...]] = {
    "turn": ("turns", "tokens"),
    "tool_call": ("tool_calls",),
    "child": ("children",),
}

Verdict = Literal[True] | Limit | None
"""Go ahead, stop at this limit, or wait."""


class BudgetRules:
    def __init__(self, state: BudgetState, path: list[str]) -> None:
        self.state = state
        self.root_agent = path[0]
        self.depth = len(path) - 1
        self.turn_in_flight = False
        self._caps = self._read_caps()

    def enter(self, agent: str, budget: Budget | None = None) -> None:
        """Note that an agent has the conversation, and its budget if that is known."""
        state = self.state
        if agent not in state.scopes:
            state.scopes[agent] = Scope(usage_before=state.usage, seconds_before=state.seconds)
        elif budget is None or budget == state.scopes[agent].budget:
            return
        state.scopes[agent].budget = budget or Budget()
        self._caps = self._read_caps()

    def budget_of(self, agent: str) -> Budget:
        """The agent's own budget as far as it is known, overridden by the run's and a retry's."""
        state = self.state
        budget = state.scopes[agent].budget
        if agent == next(iter(state.scopes)):
            budget = budget.updated(state.of_run)
        return budget.updated(state.of_retry)

    def _read_caps(self) -> dict[str, tuple[float, Limit]]:
        """For each field, the tightest limit and the total at which it is reached."""
        caps: dict[str, tuple[float, Limit]] = {}
        for agent, scope in self.state.scopes.items():
            before = {"seconds": scope.seconds_before, "depth": self.depth}
            for name, value in self.budget_of(agent).model_dump(exclude_none=True).items():
                counter = name.removeprefix("max_")
                total = value + before.get(counter, getattr(scope.usage_before, counter, 0))
                if counter not in caps or total < caps[counter][0]:
                    caps[counter] = (
                        total,
                        Limit(name=name, value=value, agent=agent, depth=self.depth),
                    )
        return caps

    def _limited(self) -> list[Resource]:
        share = self.state.share.amounts
        return [each for each in get_args(Resource) if each in self._caps or each in share]

    def _spent(self, resource: Resource) -> int:
        spent: int = getattr(self.state.usage, resource)
        return spent + (resource == "turns" and self.turn_in_flight)

    def _committed(self, resource: Resource) -> int:
        loans = self.state.loans.values()
        return self._spent(resource) + sum(loan.amounts.get(resource, 0) for loan in loans)

    def room(self, resource: Resource) -> float:
        own = self._caps[resource][0] if resource in self._caps else float("inf")
        ceiling = min(own, self.state.share.amounts.get(resource, own))
        return ceiling if ceiling == float("inf") else ceiling - self._committed(resource)

    def _busy_loans(self) -> Iterator[Loan]:
        loans = self.state.loans.values()
        return (
            loan for loan in loans if not (loan.borrower.stalled or loan.borrower.waits_for_person)
        )

    def verdict(self, need: Need) -> Verdict:
        lacking = [resource for resource in TAKES[need] if self.room(resource) <= 0]
        if not lacking:
            return True
        own = [resource for resource in lacking if resource in self._caps]
        for resource in own:
            if self._spent(resource) >= self._caps[resource][0]:
                return self._caps[resource][1]
        if any(loan.amounts.get(each, 0) > 0 for loan in self._busy_loans() for each in lacking):
            return None  # Some of it may come back.
        for resource in own:
            if self._committed(resource) >= self._caps[resource][0]:
                return self._caps[resource][1]
        return self.state.refused.get(need)

    def default_turns_limit(self, agent: str) -> Limit | None:
        if "turns" in self._limited() or self.state.scopes[agent].own_turns < DEFAULT_TURNS:
            return None
        return Limit(name="max_turns", value=DEFAULT_TURNS, agent=agent, depth=self.depth)

    def renew_default_turns(self) -> None:
        """A long-lived agent gets the default number of turns for each message."""
        for scope in self.state.scopes.values():
            scope.own_turns = 0

    def _max_depth(self) -> Limit | None:
        own = self._caps["depth"][1] if "depth" in self._caps else None
        limits = filter(None, [self.state.share.max_depth, own])
        return min(limits, key=lambda limit: limit.depth + limit.value, default=None)

    def depth_limit(self) -> Limit | None:
        """The limit that forbids children here, if one does."""
        default = Limit(name="max_depth", value=DEFAULT_DEPTH, agent=self.root_agent)
        limit = self._max_depth() or default
        return limit if self.depth >= limit.depth + limit.value else None

    def _max_concurrent(self) -> int | None:
        own = int(self._caps["concurrent"][0]) if "concurrent" in self._caps else None
        return min(filter(None, [self.state.share.max_concurrent, own]), default=None)

    @property
    def concurrency(self) -> int:
        return min(self._max_concurrent() or DEFAULT_CONCURRENT, MAX_CONCURRENT)

    @property
    def deadline(self) -> tuple[float, Limit] | None:
        """The reading of `state.seconds` at which time is up."""
        return self._caps.get("seconds")

    def owns(self, limit: Limit) -> bool:
        """Whether a limit that stopped a child is this agent's or an ancestor's."""
        return limit.depth <= self.depth

    # As a parent.

    def lend(self, number: int, among: int) -> Share:
        """Open a loan for one of `among` children that are about to start."""
        self.state.loans.pop(number, None)
        # Most children have none of their own, and one that does can ask.
        amounts = {
            each: 0 if each == "children" else max(0, int(self.room(each)) // (among + 1))
            for each in self._limited()
        }
        self.state.loans[number] = Loan(amounts=dict(amounts))
        return Share(
            amounts=amounts,
            max_depth=self._max_depth(),
            max_concurrent=self._max_concurrent(),
            metered=bool(amounts or self.deadline or self.state.share.metered),
        )

    def hear(self, number: int, report: Report) -> None:
        if loan := self.state.loans.get(number):
            _add(loan.amounts, report.returned, -1)
            if report.grants == loan.grants:
                loan.borrower = report.borrower

    def _asked(self) -> list[tuple[int, Need]]:
        loans = self.state.loans.items()
        return [(number, need) for number, loan in loans for need in loan.borrower.wants]

    def can_answer(self) -> bool:
        return any(self.verdict(need) for _, need in self._asked())

    def answer(self) -> None:
        """Grant or refuse what children want, as far as that can be decided."""
        for number, need in self._asked():
            loan = self.state.loans[number]
            if not loan.borrower.wants or not (verdict := self.verdict(need)):
                continue
            if verdict is True:
                halves = {
                    each: max(0, (int(self.room(each)) + 1) // 2)
                    for each in self._limited()
                    if each in loan.amounts and (each != "children" or need == "child")
                }
                grant = Grant(amounts=halves)
            else:
                grant = Grant(refused={need: verdict})
            _add(loan.amounts, grant.amounts)
            loan.borrower, loan.grants, loan.unsent = BorrowerState(), loan.grants + 1, grant

    def forfeit(self, number: int) -> None:
        """A child vanished, so all that it was lent counts as spent."""
        if loan := self.state.loans.get(number):
            loan.borrower = BorrowerState(stalled=True)

    # As a child.

    def _as_borrower(self, own: Collection[Need], waits_for_person: bool) -> BorrowerState:
        needs = {*own, *(need for _, need in self._asked())}
        wants = sorted(need for need in needs if self.verdict(need) is None)
        stalled = bool(wants) and len(wants) == len(needs) and not any(self._busy_loans())
        # Asking is no use where this agent's own budget is what binds.
        wants = [need for need in wants if self._share_lacks(need)]
        return BorrowerState(
            wants=wants,
            stalled=stalled and bool(wants),
            waits_for_person=waits_for_person and not needs,
        )

    def _share_lacks(self, need: Need) -> bool:
        share = self.state.share.amounts
        return need not in self.state.refused and any(
            share[each] <= self._committed(each) for each in TAKES[need] if each in share
        )

    def report(self, own: Collection[Need], waits_for_person: bool) -> Report | None:
        """What the parent has yet to hear, given what this agent's own steps wait for."""
        state = self.state
        if not state.share.metered:
            return None
        borrower = self._as_borrower(own, waits_for_person)
        at_rest = borrower.stalled or borrower.waits_for_person
        spare = {each: most - self._committed(each) for each, most in state.share.amounts.items()}
        # An overshoot is reported at once, so that the parent does not lend what is gone.
        returned = {each: n for each, n in spare.items() if n < 0 or (n and at_rest)}
        if borrower == state.reported and not returned:
            return None
        return Report(borrower=borrower, returned=returned, grants=state.grants)

    def sent(self, report: Report) -> None:
        _add(self.state.share.amounts, report.returned, -1)
        self.state.reported = report.borrower

    def receive(self, grant: Grant) -> None:
        state = self.state
        _add(state.share.amounts, grant.amounts)
        state.refused.update(grant.refused)
        state.reported, state.grants = BorrowerState(), state.grants + 1


def borrow(state: BudgetState, share: Share) -> None:
    """Each start of a child comes with a new share, which is on top of what it has spent."""
    ceilings = {each: getattr(state.usage, each) + n for each, n in share.amounts.items()}
    state.share = share.model_copy(update={"amounts": ceilings})
    state.refused, state.grants, state.reported = {}, 0, BorrowerState()


def _add(amounts: Amounts, change: Amounts, sign: int = 1) -> None:
    for resource, count in change.items():
        if resource in amounts:
            amounts[resource] += sign * count
