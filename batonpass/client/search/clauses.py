"""The parts of a query of Temporal's search index. Users' text enters one only through here."""

from collections.abc import Iterable, Mapping
from typing import Any

from temporalio.client import WorkflowExecutionStatus
from temporalio.common import SearchAttributeKey

from batonpass.types import attributes
from batonpass.types.listing import RunStatus

STATUSES: dict[RunStatus, WorkflowExecutionStatus] = {
    "running": WorkflowExecutionStatus.RUNNING,
    "completed": WorkflowExecutionStatus.COMPLETED,
    "failed": WorkflowExecutionStatus.FAILED,
    "cancelled": WorkflowExecutionStatus.CANCELED,
    "terminated": WorkflowExecutionStatus.TERMINATED,
    "timed_out": WorkflowExecutionStatus.TIMED_OUT,
}


def status_is(status: RunStatus) -> str:
    return f"ExecutionStatus = '{STATUSES[status].name.title().replace('_', '')}'"


def equal(
    texts: Mapping[SearchAttributeKey[str], str | None], *, private: bool = False
) -> list[str]:
    return [
        f"{key.name} = {_quoted(attributes.keyword(text, private=private))}"
        for key, text in texts.items()
        if text is not None
    ]


def among(key: SearchAttributeKey[Any], texts: Iterable[str]) -> str:
    return f"{key.name} IN ({', '.join(map(_quoted, texts))})"


def _quoted(text: str) -> str:
    return "'" + text.replace("'", "\\'") + "'"
