"""The values that batonpass gives to users' code.

The modules below hold all that crosses Temporal, so changing a field or a default in one of them
changes stored data.
"""

from batonpass.types.approvers import Quorum, Vote
from batonpass.types.artifacts import Artifact
from batonpass.types.audit import AuditEntry
from batonpass.types.budget import Limit
from batonpass.types.control import Receipt
from batonpass.types.events import Event
from batonpass.types.files import Attachment
from batonpass.types.jobs import Deferred
from batonpass.types.listing import Page, RunInfo, RunOrigin
from batonpass.types.messages import (
    AssistantMessage,
    Call,
    Entry,
    Message,
    Summary,
    ToolResult,
    UserMessage,
)
from batonpass.types.prompts import Prompt
from batonpass.types.requests import Decision, Request
from batonpass.types.result import Result, Status, TaskInfo
from batonpass.types.suspended import Suspended
from batonpass.types.usage import Usage, UsageReport, UsageRow

__all__ = [
    "Artifact",
    "AssistantMessage",
    "Attachment",
    "AuditEntry",
    "Call",
    "Decision",
    "Deferred",
    "Entry",
    "Event",
    "Limit",
    "Message",
    "Page",
    "Prompt",
    "Quorum",
    "Receipt",
    "Request",
    "Result",
    "RunInfo",
    "RunOrigin",
    "Status",
    "Summary",
    "Suspended",
    "TaskInfo",
    "ToolResult",
    "Usage",
    "UsageReport",
    "UsageRow",
    "UserMessage",
    "Vote",
]
