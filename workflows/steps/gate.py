"""A step waits for a person."""

from datetime import timedelta

from temporalio import workflow

from batonpass.types.activities import APPLY_EDIT, EditInput
from batonpass.types.artifacts import as_text
from batonpass.types.requests import HAPPENED, Ask, Decision, OpenRequest, Question, Request
from batonpass.types.steps import RunTasks, Step
from batonpass.workflows import desk
from batonpass.workflows.execution import Execution
from batonpass.workflows.steps.outcome import conclude
from batonpass.workflows.ui import summaries

ANSWERER_DECISIONS = 5
"""For one call. Then people are asked, or a yes to each failure would run a tool for ever."""


async def pass_gate(run: Execution, step: Step, ask: Ask) -> Step:
    """The step as the decision leaves it: finished, free to run, or planned anew."""
    decision = await desk.decide(run, _ticket(run, step, ask))
    if decision.edited:
        return await _replan(run, step, decision)
    step.ask = None
    step.decisions.append(decision)
    if not decision.ok:
        conclude(run, step, _refusal(decision), is_error=True)
    elif ask.kind == "unknown_outcome" and decision.data == HAPPENED:
        text = "The call's result was lost, but a person confirms that it took effect."
        conclude(run, step, f"{text} They say: {decision.reason}" if decision.reason else text)
    return step


async def _replan(run: Execution, step: Step, decision: Decision) -> Step:
    given = EditInput(caller=run.caller(), tool=step.name, arguments=decision.arguments)
    edited = (await run.call(APPLY_EDIT, given, summaries.apply_edit(run.state, step))).step
    edited.id, edited.decisions = step.id, [*step.decisions, decision]
    # A yes for some agents is no yes for another, whose own prompt nobody has seen.
    if _reach(edited) <= _reach(step):
        edited.ask = None
    return edited


def _reach(step: Step) -> set[str]:
    """The agents that a step would start."""
    assignments = step.assignments if isinstance(step, RunTasks) else []
    return {each.agent for first in assignments for each in (first, first.then) if each}


def _ticket(run: Execution, step: Step, ask: Ask) -> OpenRequest:
    state, now = run.state, workflow.now()
    # With these in its id, a yes fits nothing but what that person saw.
    seen = step.name, step.arguments, ask.kind, ask.prompt, ask.data
    request = Request(
        id=run.key(step.id, len(step.decisions), *seen, length=12),
        agent=state.agent,
        path=state.path,
        root_id=state.origin.root_id,
        run_id=run.id,
        position=state.position,
        task_id=state.place.task_id if state.place else None,
        tool=step.name,
        arguments=step.arguments,
        allow_always=ask.always_key is not None,
        opened_at=now,
        expires_at=now + timedelta(seconds=ask.expires_in) if ask.expires_in else None,
        **{name: getattr(ask, name) for name in Question.model_fields},
    )
    answered = sum(decision.how == "answerer" for decision in step.decisions)
    return OpenRequest(
        request=request,
        answer_type=ask.answer_type,
        always_key=ask.always_key,
        answerers=desk.answerers(state) if answered < ANSWERER_DECISIONS else [],
        notify=state.profile.on_request,
    )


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
