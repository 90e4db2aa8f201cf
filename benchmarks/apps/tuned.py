"""Serve the app that is named, with the settings of `batonpass worker` and nothing else of ours."""

import sys

from batonpass.worker.process import run_as_worker
from batonpass.worker.serving import CONNECTION, SETTINGS
from benchmarks.apps.__main__ import main

if __name__ == "__main__":
    run_as_worker(main(sys.argv[1], CONNECTION, SETTINGS))
