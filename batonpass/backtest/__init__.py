"""Try today's agents on past runs, with no effect on the world.

The past run is called the original. A trial is one try of today's agents on it, in which each
tool call gets the result that the original recorded.
"""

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
