"""Our agents, on a worker that has been told of the model's rate limit."""

import os

from batonpass import Plugin, RateLimit
from benchmarks.apps.ours import looker

limit = RateLimit(requests_per_minute=int(os.environ["BENCH_REQUESTS_PER_MINUTE"]))
plugin = Plugin([looker], rate_limits={looker.model: limit})
