"""The parts of a query of Temporal's search index. Users' text enters one only through here."""

from collections.abc import Iterable, Mapping
from typing import Any

from temporalio.client import WorkflowExecutionStatus
from temporalio.common import SearchAttributeKey

from batonpass.store import Keys
from batonpass.types import attributes
from batonpass.types.errors import Refused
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


def equal(texts: Mapping[SearchAttributeKey[str], str | None], keys: Keys | None) -> list[str]:
    """A clause for each attribute that has a text to match."""
    return [
        among(key, _stored_forms(text, keys if key in attributes.PRIVATE else None))
        for key, text in texts.items()
        if text is not None
    ]


def labels_in(label: object) -> list[str] | None:
    """The labels that a filter names, or None if it is left out."""
    labels = [label] if isinstance(label, str) else label
    if labels is None:
        return None
    if isinstance(labels, list | tuple) and labels and all(isinstance(x, str) for x in labels):
        return list(labels)
    raise Refused(f"label must be a str, or a list of at least one, unlike {label!r}.")


def labelled(label: object, keys: Keys | None) -> list[str]:
    """A clause for the runs that have this label or one of these, unless `label` is None."""
    forms = [form for each in labels_in(label) or () for form in _stored_forms(each, keys)]
    return [among(attributes.LABEL, forms)] if forms else []


def _stored_forms(text: str, keys: Keys | None) -> list[str]:
    if keys is None:
        return [attributes.keyword(text)]
    digest = attributes.keyword(text, private=True)
    return [*keys.keyed(digest), digest]  # 0.1.0 wrote the digest with no key.


def among(key: SearchAttributeKey[Any], texts: Iterable[str]) -> str:
    return f"{key.name} IN ({', '.join(map(_quoted, texts))})"


def _quoted(text: str) -> str:
    return "'" + text.replace("'", "\\'") + "'"
