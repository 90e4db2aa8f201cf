"""Try today's agents on past runs, with no effect on the world."""

from batonpass.backtest.page import write_report
from batonpass.backtest.results import (
    CallMade,
    Conduct,
    Difference,
    PromptChange,
    Report,
    RunReport,
    Trial,
)
from batonpass.backtest.runner import Backtest

__all__ = [
    "Backtest", "CallMade", "Conduct", "Difference", "PromptChange", "Report", "RunReport",
    "Trial", "write_report",
]  # fmt: skip
