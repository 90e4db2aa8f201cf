"""All that the client takes from the workflow's code. No other module of the client imports it.

The client replays histories through `AgentRun`, and reads the checkpoints that come out with the
same rules as the workflow does.
"""

from batonpass.workflows.approvals.answers import decided_by, how_it_ended
from batonpass.workflows.approvals.rules import ApprovalRules
from batonpass.workflows.audit.rules import AuditRules
from batonpass.workflows.children.reports import as_left
from batonpass.workflows.children.rules import MAX_ID_BYTES, TaskRules
from batonpass.workflows.jobs.rules import JobRules
from batonpass.workflows.lifecycle.copies import branch, rename
from batonpass.workflows.lifecycle.rules import (
    child_result,
    conversation_key,
    family,
    origin_of,
    requeue,
    result_of,
    unaccounted,
)
from batonpass.workflows.run import AgentRun
from batonpass.workflows.transcript.rules import TranscriptRules
from batonpass.workflows.ui.markdown import text

__all__ = [
    "MAX_ID_BYTES", "AgentRun", "ApprovalRules", "AuditRules", "JobRules", "TaskRules",
    "TranscriptRules", "as_left", "branch", "child_result", "conversation_key", "decided_by",
    "family", "how_it_ended", "origin_of", "rename", "requeue", "result_of", "text", "unaccounted",
]  # fmt: skip
