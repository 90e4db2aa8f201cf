import signal
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

from tests.releases.code import ROOT
from tests.waiting import eventually


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGHUP], ids=lambda stop: stop.name)
async def test_a_benchmark_that_is_stopped_leaves_no_process_behind(stop):
    command = [sys.executable, "-m", "benchmarks", "single", "-c", "batonpass", "--repeats=1000"]
    benchmark, started = psutil.Popen(command, cwd=ROOT, stdout=subprocess.DEVNULL), []

    def has_a_worker():
        assert benchmark.poll() is None
        started[:] = benchmark.children(recursive=True)
        with suppress(psutil.NoSuchProcess):
            return any("benchmarks.apps.ours" in each.cmdline() for each in started)

    try:
        await eventually(has_a_worker, timeout=90)
        benchmark.send_signal(stop)
        assert benchmark.wait(30) != 0
        assert [each.cmdline() for each in started if each.is_running()] == []
    finally:
        for each in [benchmark, *started]:
            with suppress(psutil.NoSuchProcess):
                each.kill()
