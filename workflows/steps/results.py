"""What a model reads of a step that ran."""

from collections.abc import Sequence
from dataclasses import dataclass

from batonpass.types.artifacts import as_text
from batonpass.types.files import Attachment
from batonpass.types.steps import BaseStep, StepResult
from batonpass.workflows.artifacts.rules import ArtifactRules


@dataclass
class Results:
    artifacts: ArtifactRules

    def record(
        self, step: BaseStep, text: str, is_error: bool = False, files: Sequence[Attachment] = ()
    ) -> None:
        """Finish the step. A long result is cut for the model, and kept whole as an artifact."""
        limit = self.artifacts.state.profile.max_result_chars
        text = self.artifacts.cap(text, limit, f"{step.name}-{step.id}")
        if any(decision.edited for decision in step.decisions):
            text = f"A person changed the arguments to {as_text(step.arguments)}.\n\n{text}"
        step.result = StepResult(text=text, is_error=is_error, files=list(files))
