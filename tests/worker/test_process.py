import subprocess
import sys

SCRIPT = """
import resource
from batonpass.worker.process import run_as_worker

async def main():
    print(resource.getrlimit(resource.RLIMIT_NOFILE)[0])

resource.setrlimit(resource.RLIMIT_NOFILE, (256, 1000))
run_as_worker(main())
"""


def test_a_worker_raises_its_limit_on_open_files_as_far_as_it_may():
    assert subprocess.check_output([sys.executable, "-c", SCRIPT], text=True) == "1000\n"
