"""A step of any kind waits for a person: for an approval, or for the answer to a question."""

from dataclasses import dataclass, field
from datetime import timedelta

from temporalio import workflow

from batonpass.types.activities import APPLY_EDIT, RECHECK, EditInput, RecheckInput
from batonpass.types.approvers import NEEDS_NEWER_WORKER, Quorum
from batonpass.types.artifacts import as_text
from batonpass.types.requests import HAPPENED, Ask, Decision, OpenRequest, Question, Request
from batonpass.types.steps import HandOff, RunTasks, Step
from batonpass.workflows.approvals.component import Approvals
from batonpass.workflows.approvals.rules import answerers
from batonpass.workflows.kernel.execution import Execution
from batonpass.workflows.steps.results import Results
from batonpass.workflows.ui import summaries

ANSWERER_DECISIONS = 5
"""For one call. Then people are asked, since a yes to each failure would loop for ever."""


@dataclass
class AskPerson:
    execution: Execution
    approvals: Approvals
    results: Results
    _rechecked: set[str] = field(default_factory=set)
    """The ids of the steps whose bindings a worker has allowed in this execution."""

    async def __call__(self, step: Step, ask: Ask) -> Step:
        """The step as the decision leaves it: finished, free to run, or replaced by an edit."""
        if ask.approvers and not self.approvals.knows_approvers():
            step.ask = None
            step.fail(NEEDS_NEWER_WORKER)
            return step
        decision = await self.approvals.ask(self._request(step, ask))
        if ask.approvers and decision.ok and not decision.votes:
            # The root was on a 0.1.0 worker, which took anybody's yes. So it is asked again.
            unsigned = {"ok": False, "arguments": decision.request.arguments}
            step.decisions.append(decision.model_copy(update=unsigned))
            return step
        if decision.edited:
            edited = await self._apply_edit(step, decision)
            if ask.approvers and not edited.result:
                await self.recheck(edited)
            return edited
        step.ask = None
        step.decisions.append(decision)
        if not decision.ok:
            self.results.record(step, _refusal(decision), is_error=True)
        elif ask.kind == "unknown_outcome" and decision.data == HAPPENED:
            text = "The call's result was lost, but a person confirms that it took effect."
            reason = f" They say: {decision.reason}" if decision.reason else ""
            self.results.record(step, text + reason)
        return step

    def may_have_approvers(self, step: Step) -> bool:
        """Whether the step uses a binding, and that or another of the agent's has approvers."""
        has_any = self.execution.state.profile.binding_approvers or bool(step.approvers)
        is_binding = isinstance(step, RunTasks | HandOff)
        return has_any and is_binding and self.approvals.knows_approvers()

    def must_recheck(self, step: Step) -> bool:
        """Whether a worker must first check a binding, as the tool activity does for a tool."""
        return step.id not in self._rechecked and self.may_have_approvers(step)

    async def recheck(self, step: Step) -> None:
        """Give the step the request that today's code still asks for, if there is one."""
        execution = self.execution
        call = RecheckInput(
            caller=execution.caller(),
            tool=step.name,
            arguments=step.arguments,
            shown=step.shown,
            scope=execution.scope(step.id),
            decisions=step.decisions,
        )
        summary = summaries.check_quorum(execution.state, step)
        today = await execution.activities.call(
            RECHECK, call, summary, abort=lambda: execution.aborted
        )
        step.ask = today.ask
        if today.error:
            step.fail(today.error)

    async def recheck_binding(self, step: Step) -> bool:
        """True if the step may go on, which is then not checked again."""
        await self.recheck(step)
        if is_allowed := not (step.ask or step.result):
            self._rechecked.add(step.id)
        return is_allowed

    async def _apply_edit(self, step: Step, decision: Decision) -> Step:
        execution = self.execution
        # A value that was shown and left alone has been validated, so it starts as it was written.
        kept = {k: v for k, v in step.shown.items() if decision.arguments.get(k) == v}
        arguments = {k: v for k, v in decision.arguments.items() if k not in kept}
        arguments |= {k: v for k, v in step.arguments.items() if k in kept}
        edit = EditInput(caller=execution.caller(), tool=step.name, arguments=arguments)
        summary = summaries.apply_edit(execution.state, step)
        edited = (await execution.activities.call(APPLY_EDIT, edit, summary)).step
        edited.id, edited.decisions = step.id, [*step.decisions, decision]
        edited.shown |= kept
        # If the edit brings in another agent, nobody has seen that agent's own approval prompt.
        if _agents_started_by(edited) <= _agents_started_by(step):
            edited.ask = None
        return edited

    def _request(self, step: Step, ask: Ask) -> OpenRequest:
        execution, state, now = self.execution, self.execution.state, workflow.now()
        # These go into the request's id, so that a yes fits nothing but what that person saw.
        # `step.shown` changes only after a decision, and those are counted.
        parts = step.name, step.arguments, ask.kind, ask.prompt, ask.data
        request = Request(
            id=execution.key(step.id, len(step.decisions), *parts, length=12),
            agent=state.agent,
            path=state.path,
            root_id=state.origin.root_id,
            run_id=execution.id,
            position=state.position,
            task_id=state.place.task_id if state.place else None,
            tool=step.name,
            arguments=step.arguments | step.shown,
            allow_always=ask.always_key is not None and not ask.approvers,
            argument_types=ask.argument_types or _argument_types(step),
            opened_at=now,
            expires_at=now + timedelta(seconds=ask.expires_in) if ask.expires_in else None,
            **{name: getattr(ask, name) for name in Question.model_fields},
        )
        if ask.approvers:
            request.quorum = _quorum(step, ask, request, state.origin.user)
            request.quorum.seed = execution.key(step.id, len(step.decisions))
            request.id = request.signed_id()
        answered = sum(decision.how == "answerer" for decision in step.decisions)
        return OpenRequest(
            request=request,
            answer_type=ask.answer_type,
            # A child that was reset has a salt, so that no "always" from before covers its calls.
            always_key=ask.always_key and ask.always_key + state.salt,
            answerers=answerers(state) if answered < ANSWERER_DECISIONS else [],
            notify=state.profile.on_request,
            written=step.arguments if step.shown else None,
        )


def _quorum(step: Step, ask: Ask, request: Request, user: str | None) -> Quorum:
    """If an edit has replaced the last request with this one, the editor's yes is its first."""
    last = step.decisions[-1] if step.decisions else None
    is_edit = last and last.edited and not last.ok and last.arguments == request.arguments
    if last and is_edit and last.request.quorum and last.votes:
        return last.request.quorum.afresh(ask.approvers, last.votes[-1])
    return Quorum(approvers=ask.approvers, user=user)


def _argument_types(step: Step) -> dict[str, object]:
    """For a request that the workflow raises itself, which knows no tool's types."""
    return step.decisions[-1].request.argument_types if step.decisions else {}


def _agents_started_by(step: Step) -> set[str]:
    assignments = step.assignments if isinstance(step, RunTasks) else []
    return {each.agent for first in assignments for each in (first, first.then) if each}


def _refusal(decision: Decision) -> str:
    request = decision.request
    how = {"expired": "expired", "withdrawn": "was withdrawn"}.get(decision.how, "was rejected")
    reason = f": {decision.reason}" if decision.reason else "."
    match request.kind:
        case "approval":
            return f"This call did not run. The request to approve it {how}{reason}"
        case "error":
            return f"{as_text(request.data)}\nThe request to try again {how}{reason}"
        case "unknown_outcome":
            return (
                "It is unknown whether this call took effect. "
                f"The request to settle that {how}{reason}"
            )
    return f"The request ({request.prompt}) {how}{reason}"
