"""Drives `window.mjs`, and reads either protocol's messages as the same lines of text."""

import asyncio
import fcntl
import json
import subprocess
from contextlib import asynccontextmanager
from pathlib import Path

from tests.waiting import eventually
from tests.web.serving import headers_of

HERE = Path(__file__).parent
ENDS = {"output-available": "done", "output-error": "failed", "output-denied": "denied"}


def install():
    """Install the clients, unless they are there in the versions that package.json names."""
    with (HERE / "package.json").open() as package:
        fcntl.flock(package, fcntl.LOCK_EX)
        for name, version in json.load(package)["dependencies"].items():
            found = HERE / "node_modules" / name / "package.json"
            if not found.exists() or json.loads(found.read_text())["version"] != version:
                options = ["--ignore-scripts", "--no-audit", "--no-fund", "--no-package-lock"]
                subprocess.run(["npm", "install", *options], cwd=HERE, check=True)


class Window:
    def __init__(self, process, protocol, site, agent, person):
        self.process, self.protocol, self.site, self.person = process, protocol, site, person
        self.path = f"/api/chat/{agent}/{protocol}"
        self.state, self.commands = {"done": 0}, 0
        self.ever_held = ""

    async def read(self):
        while line := await self.process.stdout.readline():
            self.state = json.loads(line)
            self.ever_held += line.decode()

    def begin(self, command, **fields):
        self.commands += 1
        self.process.stdin.write(json.dumps({"do": command, **fields}).encode() + b"\n")

    async def rests(self):
        await eventually(lambda: self.state["done"] == self.commands and not self.state["busy"])
        assert self.state["warnings"] == []
        return self.lines

    async def do(self, command, **fields):
        self.begin(command, **fields)
        return await self.rests()

    async def say(self, text, **fields):
        return await self.do("say", text=text, **fields)

    async def answer(self, *given):
        return await self.do("answer", answers=dict(zip(self.asked, given, strict=True)))

    async def open(self, id="one"):
        """Like a new page: it leaves the stream, and has no messages."""
        url, headers = self.site.url + self.path, headers_of(self.person)
        await self.do("open", protocol=self.protocol, url=url, id=id, headers=headers)

    async def stop(self):
        reply = await self.site.as_(self.person).post(f"{self.path}/one/stop")
        assert reply.status_code == 204

    async def shows(self, *lines):
        try:
            await eventually(lambda: self.lines == list(lines))
        except TimeoutError:
            assert (self.lines, self.state) == (list(lines), None)

    @property
    def asked(self):
        """The prompts of the requests that wait for the customer, by their ids."""
        if self.protocol == "ag-ui":
            return {each["id"]: each["message"] for each in self.state["interrupts"]}
        parts = (part for message in self.state["messages"] for part in message["parts"])
        approvals = (
            part["approval"] for part in parts if part.get("state") == "approval-requested"
        )
        return {each["id"]: each["requestReason"] for each in approvals}

    @property
    def lines(self):
        read = ag_ui_lines if self.protocol == "ag-ui" else ai_sdk_lines
        return list(read(self.state["messages"]))


def step_line(tool, arguments, end):
    return f"{tool}({', '.join(f'{k}={v}' for k, v in arguments.items())}): {end or '...'}"


def ai_sdk_lines(messages):
    for message in messages:
        for part in message["parts"]:
            if part["type"] == "text":
                yield ("> " if message["role"] == "user" else "") + part["text"]
            elif part["type"].startswith("tool-"):
                end = not part.get("preliminary") and (
                    part.get("output") or ENDS.get(part["state"])
                )
                yield step_line(part["type"].removeprefix("tool-"), part["input"], end)


def ag_ui_lines(messages):
    results = {each["toolCallId"]: each["content"] for each in messages if each["role"] == "tool"}
    for message in messages:
        if message["role"] != "tool" and message.get("content"):
            yield ("> " if message["role"] == "user" else "") + str(message["content"])
        for call in message.get("toolCalls", []):
            arguments = json.loads(call["function"]["arguments"] or "{}")
            yield step_line(call["function"]["name"], arguments, results.get(call["id"]))


@asynccontextmanager
async def window_on(protocol, site, agent="Shop", person="kim"):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    process = await asyncio.create_subprocess_exec("node", HERE / "window.mjs", **pipes)
    window = Window(process, protocol, site, agent, person)
    reading = asyncio.create_task(window.read())
    try:
        await window.open()
        yield window
    finally:
        process.kill()
        await process.wait()
        await reading
