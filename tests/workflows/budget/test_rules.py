"""A tree of real ledgers, in which anything that can happen next may: messages take any time."""

from collections import Counter
from dataclasses import dataclass
from functools import partial
from random import Random

from hypothesis import given
from hypothesis import strategies as st

from batonpass import Budget
from batonpass.types import Usage
from batonpass.types.budget import BudgetState, Limit
from batonpass.workflows.budget.limits import COUNTERS, to_count
from batonpass.workflows.budget.rules import BudgetRules, borrow

TOKENS_A_TURN = 10
COSTS = {
    "turn": Usage(turns=1, input_tokens=TOKENS_A_TURN, nanodollars=10**9),
    "tool_call": Usage(tool_calls=1),
    "child": Usage(children=1),
}


@dataclass
class Job:
    """An agent's turns, each with the steps that follow it: a tool, a person, or a child."""

    turns: list
    budget: Budget

    @property
    def cost(self):
        steps = [step for turn in self.turns for step in turn]
        children = [step.cost + COSTS["child"] for step in steps if isinstance(step, Job)]
        own = [COSTS["turn"]] * len(self.turns) + [COSTS["tool_call"]] * steps.count("tool_call")
        return sum(children + own, Usage())


class Node:
    """Uses its rules as the workflow does."""

    def __init__(self, job, parent=None, number=0):
        self.job, self.parent, self.number = job, parent, number
        self.path = [*parent.path, str(number)] if parent else ["root"]
        self.state = BudgetState()
        if parent:
            borrow(self.state, parent.rules.lend(number, among=len(parent.steps) + 1))
        self.rules = BudgetRules(self.state, self.path)
        self.rules.enter(self.path[-1], job.budget)
        self.turns, self.steps = list(job.turns), ["turn"]
        self.children, self.reports, self.limit = [], [], None
        self.really_spent, self.proposal = Usage(), None

    def tree(self):
        yield self
        for child in self.children:
            yield from child.tree()

    def spend(self, need):
        self.state.usage += COSTS[need]
        node = self
        while node:
            node.really_spent += COSTS[need]
            node = node.parent

    def moves(self):
        needs = [(step, "child" if isinstance(step, Job) else step) for step in self.steps]
        wants = Counter(need for _, need in needs if need != "person")
        for step, need in needs:
            if need != "person" and (verdict := self.rules.verdict(need)):
                yield partial(self.take, step, need, verdict)
        if not self.proposal and self.rules.to_ask_about(wants):
            yield partial(self.ask, wants)
        if self.rules.turn_in_flight:
            yield self.end_turn
        elif not (self.steps or self.children):
            if self.turns and not self.limit:
                yield partial(self.steps.append, "turn")
            elif self.parent and not self.reports:
                yield self.child_result
            if self.reports:
                yield self.deliver_report
            return
        if self.rules.can_answer():
            yield self.rules.answer
        borrowers = [self.state.loans[child.number].borrower for child in self.children]
        waits = (
            all(each.waits_for_person for each in borrowers)
            if borrowers
            else "person" in self.steps or bool(wants)
        )
        waits = (
            waits and not self.rules.turn_in_flight and all(map(self.rules.awaits_person, wants))
        )
        if self.reports:
            yield self.deliver_report
        elif report := self.rules.report(wants, waits):
            yield partial(self.send, report)
        if self.parent and self.parent.state.loans[self.number].unsent:
            yield self.deliver_grant

    def take(self, step, need, verdict):
        self.steps.remove(step)
        if isinstance(verdict, Limit):
            owner = self
            while len(owner.path) - 1 > verdict.depth:
                owner = owner.parent
            # A turn that is under way is paid for, though its tokens are not yet known.
            turns = sum(node.rules.turn_in_flight for node in owner.tree())
            spent = owner.really_spent + Usage(turns=turns)
            assert getattr(spent, COUNTERS[verdict.name]) >= owner.limits()[verdict.name]
            self.limit = verdict
        elif need == "turn":
            self.rules.turn_in_flight = True
        else:
            self.spend(need)
            if need == "child":
                self.children.append(Node(step, self, self.state.usage.children))

    def limits(self):
        """Its own, or what a person has raised them to."""
        stated = {name: getattr(self.job.budget, name) for name in COUNTERS}
        counts = {name: to_count(most) for name, most in stated.items() if most is not None}
        return counts | self.state.scopes[self.path[-1]].allowed

    def ask(self, wants):
        self.proposal = self.rules.propose(wants)

    def decide(self, ok):
        self.rules.settle(self.proposal, self.proposal.more if ok else None)
        self.proposal = None

    def end_turn(self):
        self.rules.turn_in_flight = False
        self.spend("turn")
        self.steps = list(self.turns.pop(0))

    def send(self, report):
        self.rules.sent(report)
        self.reports.append(report)

    def deliver_report(self):
        self.parent.rules.hear(self.number, self.reports.pop(0))

    def deliver_grant(self):
        loan = self.parent.state.loans[self.number]
        self.rules.receive(loan.unsent)
        loan.unsent = None

    def child_result(self):
        parent = self.parent
        parent.children.remove(self)
        del parent.state.loans[self.number]
        parent.state.usage += self.state.usage
        if self.limit and parent.rules.owns(self.limit):
            parent.limit = self.limit


def simulate(job, random, decisions=(True, False)):
    """People answer at any time, or only when nothing else can happen."""
    root, prompt, most_running = Node(job), random.random() < 0.5, 1
    for _ in range(20_000):
        nodes = list(root.tree())
        most_running = max(most_running, len(nodes))
        moves = [move for node in nodes for move in node.moves()]
        if prompt or not moves:
            moves += [partial(n.steps.remove, "person") for n in nodes if "person" in n.steps]
            moves += [partial(n.decide, ok) for n in nodes if n.proposal for ok in decisions]
        if not moves:
            break
        random.choice(moves)()
        for node in nodes:
            for name, most in node.limits().items():
                a_turn = getattr(COSTS["turn"], COUNTERS[name])
                slack = most_running * a_turn - 1 if name in ("max_tokens", "max_cost") else 0
                assert getattr(node.really_spent, COUNTERS[name]) <= most + slack
    assert not (root.steps or root.children or moves), "The tree is stuck"
    assert root.state.usage == root.really_spent
    return root


def jobs(budgets, depth=3):
    steps = st.sampled_from(["tool_call", "tool_call", "person"])
    if depth:
        steps = st.one_of(jobs(budgets, depth - 1), steps)
    turns = st.lists(st.lists(steps, min_size=1, max_size=3), min_size=1, max_size=2)
    return st.builds(Job, turns.map(lambda turns: [*turns, []]), budgets)


BUDGETS = st.builds(
    Budget,
    max_turns=st.none() | st.integers(1, 25),
    max_tool_calls=st.none() | st.integers(0, 12),
    max_children=st.none() | st.integers(0, 8),
    max_tokens=st.none() | st.integers(1, 250),
    max_cost=st.none() | st.decimals("0.5", 25, places=1),
    on_limit=st.sampled_from([None, "ask"]),
)
RANDOM = st.integers().map(Random)


@given(jobs(st.just(Budget()) | BUDGETS), BUDGETS, RANDOM)
def test_no_limit_is_exceeded_and_none_stops_an_agent_before_it_is_used_up(job, budget, random):
    simulate(Job(job.turns, budget), random)


@given(jobs(st.just(Budget()), depth=2), RANDOM)
def test_a_budget_that_is_exactly_enough_finishes_the_job(job, random):
    cost = job.cost
    budget = Budget(
        max_turns=cost.turns,
        max_tool_calls=cost.tool_calls,
        max_children=cost.children,
        max_tokens=cost.tokens,
        max_cost=cost.known_cost,
    )
    root = simulate(Job(job.turns, budget), random)
    assert (root.limit, root.state.usage) == (None, cost)


ASKS = Budget(max_turns=2, max_tool_calls=1, max_children=1, max_cost="1.5", on_limit="ask")


@given(jobs(st.sampled_from([Budget(), ASKS]), depth=2), RANDOM)
def test_a_job_is_finished_if_people_always_allow_more(job, random):
    root = simulate(Job(job.turns, ASKS), random, decisions=[True])
    assert (root.limit, root.state.usage) == (None, job.cost)


def test_an_agent_has_50_turns_unless_a_max_turns_applies():
    rules = BudgetRules(BudgetState(), ["A"])
    rules.enter("A")
    rules.state.scopes["A"].own_turns = 49
    assert rules.default_turns_limit("A") is None
    rules.state.scopes["A"].own_turns = 50
    assert str(rules.default_turns_limit("A")) == "A reached its limit of max_turns=50"
    rules.enter("A", Budget(max_turns=80))
    assert rules.default_turns_limit("A") is None


def test_a_turn_under_way_is_not_lent_to_an_agent_that_is_spawned_meanwhile():
    rules = BudgetRules(BudgetState(), ["A"])
    rules.enter("A", Budget(max_turns=1))
    rules.turn_in_flight = True
    assert rules.verdict("turn") == Limit(name="max_turns", value=1, agent="A")
