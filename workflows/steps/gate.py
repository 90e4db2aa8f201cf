"""A step waits for a person."""

from datetime import timedelta

from temporalio import workflow

from batonpass.types.activities import PLAN, PlanInput
from batonpass.types.artifacts import as_text
from batonpass.types.requests import HAPPENED, Ask, Decision, Question, Request, Ticket
from batonpass.types.steps import RunTasks, Step, StepResult
from batonpass.workflows import desk, summaries
from batonpass.workflows.execution import Execution


async def pass_gate(run: Execution, step: Step, ask: Ask) -> Step:
    """The step as the decision leaves it: finished, free to run, or planned anew."""
    decision = await desk.decide(run, _ticket(run, step, ask))
    decisions, again = [*step.decisions, decision], None
    if not decision.ok:
        step.fail(_refusal(decision))
    elif ask.kind == "unknown_outcome" and decision.data == HAPPENED:
        note = f" They say: {decision.reason}" if decision.reason else ""
        step.result = StepResult(
            text=f"The call's result was lost, but a person confirms that it took effect.{note}"
        )
    elif decision.edited:
        given = PlanInput(caller=run.caller(), tool=step.name, arguments=decision.arguments)
        planned = await run.call(PLAN, given, summaries.replan(run.state, step))
        # A yes for some agents is no yes for another, whose own prompt nobody has seen.
        again = planned.step.ask if _reach(planned.step) - _reach(step) else None
        step = planned.step.model_copy(update={"id": step.id})
    step.ask, step.decisions = again, decisions
    return step


def _reach(step: Step) -> set[str]:
    """The agents that a step would start."""
    assignments = step.assignments if isinstance(step, RunTasks) else []
    return {each.agent for first in assignments for each in (first, first.then) if each}


def _ticket(run: Execution, step: Step, ask: Ask) -> Ticket:
    state, now = run.state, workflow.now()
    request = Request(
        # With the arguments in it, a yes fits nothing but what that person saw.
        id=run.key(step.id, step.name, step.arguments, len(step.decisions), ask.kind, length=12),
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
    return Ticket(
        request=request,
        answer_type=ask.answer_type,
        always_key=ask.always_key,
        answerers=desk.answerers(state),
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
