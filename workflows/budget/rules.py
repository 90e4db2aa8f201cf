"""Budgets across a tree.

A parent lends each child a share of what it has left, so siblings can never overspend together
and no message passes per turn. A child that runs dry reports what it wants. One that can do
nothing, for want of a grant or of a person, gives back all that it has not spent. So a need is
refused only when the budget is really used up.

Messages may take any time, but each child's reports must arrive in the order in which they left.
"""

from collections.abc import Collection, Iterator
from typing import Literal, cast, get_args

from batonpass.types.budget import (
    Amounts,
    BorrowerState,
    Budget,
    BudgetState,
    Grant,
    Limit,
    Loan,
    Need,
    Proposal,
    Report,
    Resource,
    Scope,
    Share,
)
from batonpass.workflows.budget import limits
from batonpass.workflows.budget.limits import COUNTERS, Cap

DEFAULT_TURNS, DEFAULT_DEPTH, DEFAULT_CONCURRENT = 50, 5, 8
MAX_CONCURRENT = 128
"""More children than this could hand back more at once than a history holds."""

TAKES: dict[Need, tuple[Resource, ...]] = {
    "turn": ("turns", "tokens", "nanodollars"),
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
        return limits.budget_of(self.state, agent)

    def _read_caps(self) -> dict[str, Cap]:
        return limits.read_caps(self.state, self.depth)

    @property
    def caps_cost(self) -> bool:
        """Whether a `max_cost` covers this agent: its own, or an ancestor's."""
        return "nanodollars" in self._limited()

    def _limited(self) -> list[Resource]:
        share = self.state.share.amounts
        return [each for each in get_args(Resource) if each in self._caps or each in share]

    def _spent(self, resource: Resource) -> int:
        spent = limits.reading(self.state.usage, resource)
        return spent + (resource == "turns" and self.turn_in_flight)

    def _committed(self, resource: Resource) -> int:
        loans = self.state.loans.values()
        return self._spent(resource) + sum(loan.amounts.get(resource, 0) for loan in loans)

    def room(self, resource: Resource) -> float:
        own = self._caps[resource].total if resource in self._caps else float("inf")
        ceiling = min(own, self.state.share.amounts.get(resource, own))
        return ceiling if ceiling == float("inf") else ceiling - self._committed(resource)

    def _busy_loans(self) -> Iterator[Loan]:
        loans = self.state.loans.values()
        return (
            loan for loan in loans if not (loan.borrower.stalled or loan.borrower.waits_for_person)
        )

    def verdict(self, need: Need) -> Verdict:
        found = self._judge(need)
        if not isinstance(found, Cap):
            return found
        # Nobody is asked for more if an ancestor has none to give anyway.
        return self.state.refused.get(need) if found.step else found.limit

    def _judge(self, need: Need) -> Verdict | Cap:
        """As `verdict`, but with the cap where it is one of this agent's own that is used up."""
        lacking = [resource for resource in TAKES[need] if self.room(resource) <= 0]
        if not lacking:
            return True
        own = {resource: self._caps[resource] for resource in lacking if resource in self._caps}
        for resource, cap in own.items():
            if self._spent(resource) >= cap.total and not cap.step:
                return cap
        if any(loan.amounts.get(each, 0) > 0 for loan in self._busy_loans() for each in lacking):
            return None  # Some of it may come back.
        used_up = [cap for resource, cap in own.items() if self._committed(resource) >= cap.total]
        # A limit that stops the agent comes before one that would ask a person in vain.
        return min(used_up, key=lambda cap: bool(cap.step), default=self.state.refused.get(need))

    def default_turns_limit(self, agent: str) -> Limit | None:
        if "turns" in self._limited() or self.state.scopes[agent].own_turns < DEFAULT_TURNS:
            return None
        return Limit(name="max_turns", value=DEFAULT_TURNS, agent=agent, depth=self.depth)

    def renew_default_turns(self) -> None:
        """A long-lived agent gets the default number of turns for each message."""
        for scope in self.state.scopes.values():
            scope.own_turns = 0

    def _max_depth(self) -> Limit | None:
        own = self._caps["depth"].limit if "depth" in self._caps else None
        both = filter(None, [self.state.share.max_depth, own])
        return min(both, key=lambda limit: limit.depth + limit.value, default=None)

    def depth_limit(self) -> Limit | None:
        """The limit that forbids children here, if one does."""
        default = Limit(name="max_depth", value=DEFAULT_DEPTH, agent=self.root_agent)
        limit = self._max_depth() or default
        return limit if self.depth >= limit.depth + limit.value else None

    def _max_concurrent(self) -> int | None:
        own = int(self._caps["concurrent"].total) if "concurrent" in self._caps else None
        return min(filter(None, [self.state.share.max_concurrent, own]), default=None)

    @property
    def concurrency(self) -> int:
        return min(self._max_concurrent() or DEFAULT_CONCURRENT, MAX_CONCURRENT)

    @property
    def deadline(self) -> tuple[float, Limit] | None:
        """The reading of `state.seconds` at which time is up."""
        cap = self._caps.get("seconds")
        return (cap.total, cap.limit) if cap else None

    def owns(self, limit: Limit) -> bool:
        """Whether a limit that stopped a child is this agent's or an ancestor's."""
        return limit.depth <= self.depth

    # Asking a person for more.

    def _cap_to_raise(self, need: Need) -> Cap | None:
        if need in self.state.refused or not any(cap.step for cap in self._caps.values()):
            return None
        found = self._judge(need)
        return found if isinstance(found, Cap) and found.step else None

    def awaits_person(self, need: Need) -> bool:
        """Whether this need waits while this agent, or an ancestor, asks for more."""
        is_asked_above = need in self.state.asking and self.verdict(need) is None
        return is_asked_above or self._cap_to_raise(need) is not None

    def to_ask_about(self, own: Collection[Need]) -> Cap | None:
        """A limit of this agent's that asks, and that holds up its own steps or its children."""
        needs = sorted({*own, *(need for _, need in self._asked())})
        return next(filter(None, map(self._cap_to_raise, needs)), None)

    def propose(self, own: Collection[Need]) -> Proposal | None:
        if not (cap := self.to_ask_about(own)):
            return None
        resource = cast(Resource, COUNTERS[cap.limit.name])
        return limits.propose(self.state, cap, self._committed(resource))

    def settle(self, proposal: Proposal, allowed: int | None) -> None:
        """Take a person's decision: the new limit, or None for a no."""
        state, limit = self.state, proposal.limit
        if allowed is None:
            state.scopes[limit.agent].declined.append(limit.name)
        else:
            state.scopes[limit.agent].allowed[limit.name] = allowed
        self.close_proposal()
        self._caps = self._read_caps()

    def close_proposal(self, replacement: Proposal | None = None) -> None:
        """Any request after this is a new one."""
        self.state.proposal, self.state.decisions = replacement, self.state.decisions + 1

    # As a parent.

    def lend(self, number: int, among: int) -> Share:
        """Open a loan for one of `among` children that are about to start."""
        self.state.loans.pop(number, None)
        # Most children start no children of their own, and one that does can ask for a grant.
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
        return any(self.verdict(need) or self._must_tell(n, need) for n, need in self._asked())

    def _must_tell(self, number: int, need: Need) -> bool:
        """Whether a child has yet to hear that it waits for a person, which stops its clock."""
        return need not in self.state.loans[number].asking and self.awaits_person(need)

    def answer(self) -> None:
        """Grant or refuse what children want, as far as that can be decided."""
        for number, need in self._asked():
            loan = self.state.loans[number]
            if not loan.borrower.wants:
                continue
            if (verdict := self.verdict(need)) is True:
                halves = {
                    each: max(0, (int(self.room(each)) + 1) // 2)
                    for each in self._limited()
                    if each in loan.amounts and (each != "children" or need == "child")
                }
                grant = Grant(amounts=halves)
            elif verdict:
                grant = Grant(refused={need: verdict})
            elif self._must_tell(number, need):
                grant = Grant(asking=[*loan.asking, need])
            else:
                continue
            _add(loan.amounts, grant.amounts)
            loan.borrower, loan.grants, loan.unsent = BorrowerState(), loan.grants + 1, grant
            loan.asking = grant.asking

    def forfeit(self, number: int) -> None:
        """A child vanished, so all that it was lent counts as spent."""
        if loan := self.state.loans.get(number):
            loan.borrower = BorrowerState(stalled=True)

    # As a child.

    def _as_borrower(self, own: Collection[Need], waits_for_person: bool) -> BorrowerState:
        # The parent can do nothing for a need that waits while this agent asks for more.
        needs = {*own, *(need for _, need in self._asked())}
        needs = {need for need in needs if not self._cap_to_raise(need)}
        wants = sorted(need for need in needs if self.verdict(need) is None)
        stalled = bool(wants) and len(wants) == len(needs) and not any(self._busy_loans())
        # Asking is no use where this agent's own budget is what binds.
        wants = [need for need in wants if self._share_lacks(need)]
        return BorrowerState(
            wants=wants,
            stalled=stalled and bool(wants),
            waits_for_person=waits_for_person and all(map(self.awaits_person, needs)),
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
        state.asking = grant.asking
        state.reported, state.grants = BorrowerState(), state.grants + 1


def borrow(state: BudgetState, share: Share) -> None:
    """Each start of a child comes with a new share, which is on top of what it has spent."""
    ceilings = {each: limits.reading(state.usage, each) + n for each, n in share.amounts.items()}
    state.share = share.model_copy(update={"amounts": ceilings})
    state.refused, state.grants, state.reported, state.asking = {}, 0, BorrowerState(), []


def _add(amounts: Amounts, change: Amounts, sign: int = 1) -> None:
    for resource, count in change.items():
        if resource in amounts:
            amounts[resource] += sign * count
