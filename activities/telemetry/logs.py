"""Log records that say which run and agent they are from, whoever's logger makes them."""

import logging
from collections.abc import Callable
from contextvars import ContextVar
from functools import cache
from typing import Any

from temporalio.exceptions import ApplicationError

FORMAT = "%(asctime)s %(levelname)s %(name)s: %(batonpass_prefix)s%(message)s"

run_and_agent: ContextVar[Callable[[], tuple[str, str]]] = ContextVar("batonpass_run_and_agent")
"""Gives the run id and the agent, which a handoff changes."""


@cache
def label_records() -> None:
    """Give every record the fields `batonpass_run_id`, `batonpass_agent` and `batonpass_prefix`."""
    make = logging.getLogRecordFactory()

    def labelled(*args: Any, **kwargs: Any) -> logging.LogRecord:
        record = make(*args, **kwargs)
        run_id, agent = run_and_agent.get(lambda: ("", ""))()
        record.batonpass_run_id, record.batonpass_agent = run_id, agent
        # Quoted, so that an id with a line break in it cannot pass for another line.
        record.batonpass_prefix = f"[run={run_id!r} agent={agent!r}] " if run_id else ""
        return record

    logging.setLogRecordFactory(labelled)


def to_stderr(level: int | str = logging.WARNING) -> None:
    """For our own processes. An application that has set up logging is left alone."""
    label_records()
    logging.basicConfig(level=level, format=FORMAT)
    logging.getLogger("temporalio.activity").addFilter(_in_one_line)


def _in_one_line(record: logging.LogRecord) -> bool:
    """An attempt that we fail on purpose, as in an outage, has a cause and no use for a stack."""
    if record.exc_info and isinstance(error := record.exc_info[1], ApplicationError):
        record.msg, record.args, record.exc_info = "An attempt failed: %r", (error.message,), None
    return True
