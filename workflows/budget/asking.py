"""At a limit whose budget has `on_limit="ask"`, its agent asks a person for more."""

from collections.abc import Collection
from dataclasses import dataclass

from temporalio import workflow

from batonpass.types.approvers import Approvers, Quorum
from batonpass.types.budget import BUDGET_REQUEST, Budget, Need, Proposal
from batonpass.types.money import show_dollars, to_dollars
from batonpass.types.requests import OpenRequest, Request, Withdrawal
from batonpass.workflows.approvals.component import Approvals
from batonpass.workflows.budget.limits import to_count
from batonpass.workflows.budget.rules import BudgetRules
from batonpass.workflows.kernel.execution import Execution
from batonpass.workflows.kernel.waiting import Halted, wait

ARGUMENT_TYPES = {"max_cost": "decimal"}


@dataclass
class AskForMore:
    execution: Execution
    approvals: Approvals
    rules: BudgetRules
    wants: Collection[Need]
    """What this agent's own steps wait for."""

    async def run(self) -> None:
        """One request at a time, however many steps and children wait for it."""

        def is_due() -> bool:
            return not self.execution.halted and bool(self.rules.to_ask_about(self.wants))

        while True:
            await wait(is_due)
            if not self.execution.halted and (proposal := self.rules.propose(self.wants)):
                try:
                    await self._ask(proposal)
                except Halted:
                    await self._withdraw()

    async def _ask(self, proposal: Proposal) -> None:
        decision = await self.approvals.ask(self._request(proposal))
        name, allowed = proposal.limit.name, proposal.more
        if decision.edited:
            allowed = to_count(getattr(Budget.model_validate(decision.arguments), name))
        quorum = decision.request.quorum
        if decision.how == "withdrawn" and decision.edited and quorum:
            # The others have yet to say yes to the amount that one of them has chosen.
            edit = quorum.afresh(quorum.approvers, decision.votes[-1])
            edit.seed = self._seed(quorum.approvers, self.rules.state.decisions + 1)
            self.rules.close_proposal(proposal.model_copy(update={"more": allowed, "edit": edit}))
        elif decision.how == "withdrawn":
            # A message withdrew it. That is not a no, and the agent can only go on with more.
            self.rules.close_proposal()
        else:
            self.rules.settle(proposal, allowed if decision.ok else None)
        self.execution.progressed = True

    async def _withdraw(self) -> None:
        """The request stays open only if the next execution is about to ask it again."""
        execution, state = self.execution, self.execution.state
        if execution.ending and execution.ending.status in ("continue", "paused"):
            return
        reason = f"{state.agent} no longer waits for more"
        withdrawal = Withdrawal(position=state.position, below=False, reason=reason)
        if execution.ending:
            withdrawing = self.approvals.withdraw(withdrawal)
            execution.background.start_required(withdrawing, "withdrawing its request")
        else:
            await self.approvals.withdraw(withdrawal)

    def _request(self, proposal: Proposal) -> OpenRequest:
        execution, state, now = self.execution, self.execution.state, workflow.now()
        limit, budget = proposal.limit, self.rules.budget_of(proposal.limit.agent)
        more: int | str
        spent: int | str
        if limit.name == "max_cost":
            more, spent = f"{to_dollars(proposal.more):f}", f"{to_dollars(proposal.spent):f}"
            prompt = f"{limit}, having spent {show_dollars(proposal.spent)}. Raise it to ${more}?"
        else:
            more, spent = proposal.more, proposal.spent
            prompt = f"{limit}, having used {spent:,}. Raise it to {more:,}?"
        request = Request(
            id=execution.key(BUDGET_REQUEST, self.rules.state.decisions, prompt, length=12),
            kind="approval",
            prompt=prompt,
            agent=state.agent,
            path=state.path,
            root_id=state.origin.root_id,
            run_id=execution.id,
            position=state.position,
            task_id=state.place.task_id if state.place else None,
            tool=BUDGET_REQUEST,
            arguments={limit.name: more},
            argument_types=ARGUMENT_TYPES if limit.name == "max_cost" else {},
            data={"spent": spent},
            opened_at=now,
            expires_at=now + budget.expires_in if budget.expires_in else None,
        )
        if budget.approvers:
            request.quorum = self._quorum(proposal, [budget.approvers])
            request.id = request.signed_id()
        # No answerer is asked: one that approves every call would take away the limit.
        return OpenRequest(request=request, notify=state.profile.on_request)

    def _quorum(self, proposal: Proposal, approvers: list[Approvers]) -> Quorum:
        seed = self._seed(approvers, self.rules.state.decisions)
        if proposal.edit and proposal.edit.seed == seed:
            return proposal.edit
        return Quorum(approvers=approvers, user=self.execution.state.origin.user, seed=seed)

    def _seed(self, approvers: list[Approvers], number: int) -> str:
        """No vote carries over to a copy of the run, or to approvers that have changed."""
        root_id = self.execution.state.origin.root_id
        named = [each.model_dump(mode="json", exclude_defaults=True) for each in approvers]
        return self.execution.key(BUDGET_REQUEST, number, root_id, named)
