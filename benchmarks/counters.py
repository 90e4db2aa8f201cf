"""What Temporal's server says that it has been asked, read from its own metrics."""

import asyncio
import re
from collections import Counter
from dataclasses import dataclass

import httpx

FLUSH_SECONDS = 1.2
"""The server publishes its counters once a second."""
_SAMPLE = re.compile(r"^(service_requests|action)\{(.*)\} (\S+)$", re.MULTILINE)


@dataclass
class Counters:
    requests: Counter[str]
    """From clients and workers, by method. Polls count."""
    actions: float
    """The server's own count of what Temporal Cloud bills."""

    def __sub__(self, earlier: "Counters") -> "Counters":
        return Counters(self.requests - earlier.requests, self.actions - earlier.actions)

    @property
    def heartbeats(self) -> int:
        return self.requests["RecordActivityTaskHeartbeat"]


async def read_counters(url: str) -> Counters:
    await asyncio.sleep(FLUSH_SECONDS)
    async with httpx.AsyncClient(trust_env=False, timeout=30) as http:
        text = (await http.get(url)).raise_for_status().text
    counters = Counters(Counter(), 0)
    for name, labels, value in _SAMPLE.findall(text):
        if 'service_name="frontend"' in labels and 'namespace="default"' in labels:
            if name == "action":
                counters.actions += float(value)
            else:
                counters.requests[re.findall(r'\boperation="(\w+)"', labels)[0]] += int(
                    float(value)
                )
    if not counters.requests:
        raise RuntimeError(f"{url} has no counts of requests. Has the server renamed its metrics?")
    return counters
