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
    # Half the default, so that a killed worker is noticed sooner.
    os.environ["BATONPASS_HEARTBEAT_TIMEOUT"] = "10"


def pytest_collection_finish():
    gc.freeze()
    gc.set_threshold(50_000, 1, 1)  # As in `batonpass worker`.
