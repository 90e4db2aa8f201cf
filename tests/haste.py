"""A pytest plugin that takes waits and waste out of the suite. `make chaos` runs without it."""

import gc
import os

from batonpass.worker.devserver.server import DYNAMIC_CONFIG

# By default, a timer or a workflow id's next execution comes no sooner than after a second.
SERVER_SETTINGS = {
    "history.timerProcessorMaxTimeShift": "50ms",
    "history.workflowIdReuseMinimalInterval": "0s",
}


def pytest_configure():
    DYNAMIC_CONFIG.update(SERVER_SETTINGS)
    # The server is most of the tests' work, and with more memory it collects less garbage.
    os.environ.setdefault("GOGC", "400")


def pytest_collection_finish():
    gc.freeze()
