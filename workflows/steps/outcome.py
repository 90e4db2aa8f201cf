"""What a model reads of a step that ran."""

from batonpass.types.artifacts import as_text
from batonpass.types.steps import BaseStep, StepResult
from batonpass.workflows.execution import Execution


def conclude(run: Execution, step: BaseStep, text: str, is_error: bool = False) -> None:
    text = run.shelf.cap(text, run.state.profile.max_result_chars, f"{step.name}-{step.id}")
    if any(decision.edited for decision in step.decisions):
        text = f"A person changed the arguments to {as_text(step.arguments)}.\n\n{text}"
    step.result = StepResult(text=text, is_error=is_error)
