"""`Backtest`: reads each past run, tries today's agents on it, and gathers the findings."""

import asyncio
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Any

from batonpass.activities.runtime import LoadedAgent
from batonpass.agents.agent import Agent
from batonpass.agents.base_tool import BaseTool
from batonpass.agents.model import Model
from batonpass.agents.signature import name_of
from batonpass.agents.tool import Tool
from batonpass.backtest import judging
from batonpass.backtest.original import histories
from batonpass.backtest.original.run import Original
from batonpass.backtest.progress import ProgressFile
from batonpass.backtest.results import Report, RunReport
from batonpass.backtest.sandbox.activities import TrialActivities
from batonpass.backtest.sandbox.recorded_model import RECORDED, RecordedModel
from batonpass.backtest.sandbox.state import Spending
from batonpass.backtest.sandbox.trial import run_trial
from batonpass.backtest.sandbox.worker import HOOKS, load_agents, scratch_store, serving_trials
from batonpass.client.client import Client
from batonpass.client.core.commands import build
from batonpass.client.core.connection import connect
from batonpass.client.recovery import archive
from batonpass.store import Store
from batonpass.store.settings import setting
from batonpass.types.base import digest
from batonpass.types.budget import Budget
from batonpass.types.errors import BatonpassError, ConfigError, Refused
from batonpass.worker.plugin import Plugin


@dataclass
class Backtest:
    """How an app is backtested. `batonpass backtest` uses the one at the app's top level."""

    app: Plugin | Sequence[Agent] = ()
    """Today's agents. The command fills this in."""
    _: KW_ONLY
    live: Sequence[Tool[..., Any] | str] = ()
    """Tools that only read. They run for real where the record has no result."""
    stand_ins: Mapping[Any, Callable[..., Any]] = field(default_factory=dict)
    """By tool or by name, a function of its arguments, for where the record has no result."""
    checks: Sequence[judging.Check] = ()
    """Functions of `(original, today)`, two `Conduct`s. One that returns False or raises fails the
    run, and a number is a score."""
    after_turn: bool = False
    """Whether `after_turn` hooks run. Set it if yours guard replies, and have no other effect."""

    async def run(
        self,
        runs: Iterable[str | os.PathLike[str]],
        *,
        client: Client | None = None,
        model: str | Model | None = None,
        at: int | None = None,
        repeat: int = 1,
        concurrency: int = 16,
        max_cost: Decimal | str | float | None = None,
        progress_file: str | os.PathLike[str] | None = None,
        on_run: Callable[[RunReport], object] | None = None,
    ) -> Report:
        """Try today's agents on each run. The real server and store are only read.

        Args:
            runs: Ids of runs, and paths of exported files.
            client: Where the ids are looked up. By default, the environment's server.
            model: For every agent. "recorded" gives each turn the original's reply.
            at: Keep the root's turns before this one.
            repeat: How many trials each run gets.
            concurrency: How many runs are tried at once.
            max_cost: In US dollars. Once this call has spent it, no further turn begins.
            progress_file: Keeps the finished runs, so that the same call goes on after an
                interruption. It is deleted once every run is finished.
            on_run: Called with each run as it is finished.
        """
        if isinstance(runs, str):
            raise Refused(f"runs must be a list, such as [{runs!r}].")
        if at is not None:
            _require_positive("at", at)
        _require_positive("repeat", repeat)
        _require_positive("concurrency", concurrency)
        spending = Spending(build(Budget, max_cost=max_cost).max_cost)
        sources = list(dict.fromkeys(os.fspath(each) for each in runs))
        app = self.app if isinstance(self.app, Plugin) else Plugin(self.app)
        agents = load_agents(app, [*HOOKS, *["after_turn"] * self.after_turn])
        live, stand_ins = self._tools(agents)

        real = client.store if client else app.store
        path = Path(progress_file) if progress_file else None
        models = model or app.model_override, app.model or setting("BATONPASS_MODEL")
        settings = self._digest(agents, models, at, repeat, live, list(stand_ins), self.after_turn)
        progress = ProgressFile(path, settings, real.keys)
        finished = progress.open()

        def note(run: RunReport) -> None:
            finished[run.source] = run
            if on_run:
                on_run(run)

        for source in [each for each in sources if each in finished]:
            note(finished[source])
        waiting = [each for each in sources if each not in finished]
        is_own_store = client is None
        if not (client or all(map(archive.is_file, waiting))):
            client = Client(await connect(None, real), None, real)

        async def work(trials: _Trials) -> None:
            while waiting and not spending.is_used_up:
                if run := await trials.of(waiting.pop(0)):
                    note(run)
                    if not run.error:
                        progress.add(run)

        try:
            async with scratch_store(real) as store:
                activities = TrialActivities(store, live, stand_ins, spending)
                chosen = RecordedModel(activities.trials) if model == RECORDED else model
                async with serving_trials(app, agents, chosen, activities) as sandbox:
                    trials = _Trials(client, real, sandbox, activities, at, repeat, self.checks)
                    await _together([work(trials) for _ in range(min(concurrency, len(waiting)))])
        finally:
            if is_own_store:
                await real.close()
        done = [finished[source] for source in sources if source in finished]
        report = Report(
            runs=sorted(done, key=lambda run: run.severity, reverse=True),
            unfinished=[source for source in sources if source not in finished],
        )
        if not report.unfinished:
            progress.delete()
        return report

    def _tools(
        self, agents: Mapping[str, LoadedAgent]
    ) -> tuple[list[str], dict[str, Callable[..., Any]]]:
        """The names of the live tools, and the stand-ins by name. Mistakes are raised here."""
        if not agents:
            raise ConfigError("A backtest needs today's agents: Backtest([agent]).")
        if isinstance(self.live, str):
            raise ConfigError(f"live must be a list, such as [{self.live!r}].")
        live = [getattr(each, "name", str(each)) for each in self.live]
        stand_ins = {getattr(each, "name", each): f for each, f in self.stand_ins.items()}
        actions = (action for each in agents.values() for action in each.actions.values())
        tools = [action for action in actions if isinstance(action, BaseTool)]
        names = sorted({tool.name for tool in tools})
        # An MCP server's tools are not known yet.
        if not any(each.sources for each in agents.values()):
            for name in {*live, *stand_ins} - {*names}:
                raise ConfigError(
                    f"There is no tool named {name!r}. There are: {', '.join(names)}."
                )
        for tool in tools:
            if tool.name in live and tool.policy.needs_approval:
                raise ConfigError(
                    f"{tool.name} can need approval, so it cannot run live. Give it a stand-in."
                )
        listed = [each for each in self.live if isinstance(each, BaseTool)]
        for name in live:
            bodies = _bodies(tools, name)
            if len(bodies) > 1 and bodies - _bodies(listed, name):
                raise ConfigError(
                    f"{len(bodies)} different tools are named {name}, and all would run live. "
                    "If they all only read, list each as an object. Otherwise rename one."
                )
        for each in (*stand_ins.values(), *self.checks):
            if isinstance(each, Tool) or not callable(each):
                raise ConfigError(f"A stand-in or a check is a plain function, unlike {each!r}.")
        return live, stand_ins

    def _digest(
        self, agents: Mapping[str, LoadedAgent], models: Sequence[object], *options: object
    ) -> str:
        """A digest of the agents and options, so that a backtest resumes only with the same."""

        def named(value: object) -> object:
            return value if isinstance(value, str | None) else getattr(value, "name", "")

        def specs(agent: LoadedAgent) -> list[object]:
            return [vars(action.spec) for action in agent.actions.values()]

        prompts = [
            (name, named(each.instructions), named(each.agent.model), specs(each))
            for name, each in agents.items()
        ]
        return digest(prompts, [*map(named, models)], options, [*map(name_of, self.checks)])


@dataclass
class _Trials:
    """Takes one run from its source to its report."""

    client: Client | None
    real: Store
    sandbox: Client
    activities: TrialActivities
    at: int | None
    repeat: int
    checks: Sequence[judging.Check]
    _ids: dict[str, asyncio.Lock] = field(default_factory=lambda: defaultdict(asyncio.Lock))
    """Two files may hold runs with one id, and a trial has the id of its original."""

    async def of(self, source: str) -> RunReport | None:
        """None if the money ran out."""
        try:
            original = await self._read(source)
            async with self._ids[original.id]:
                return await self._try(source, original)
        except BatonpassError as error:
            return RunReport(source=source, id=source, error=str(error))

    async def _read(self, source: str) -> Original:
        if self.client and not archive.is_file(source):
            found = await histories.from_server(self.client, source)
        else:
            found = await histories.from_file(Path(source), self.real)
        for blob in found.files:
            await self.activities.store.blobs.put(blob)
        return await Original.read(found, self.at)

    async def _try(self, source: str, original: Original) -> RunReport | None:
        conduct, trials = original.conduct(), []
        for _ in range(self.repeat):
            state, today = await run_trial(self.sandbox, self.activities, original)
            if state.ran_out_of_money:
                return None
            trials.append(trial := judging.judge(state, conduct, today))
            trial.prompt_changes = await judging.prompt_changes(state, self.activities.store)
            await judging.score(trial, conduct, self.checks)
        trials.sort(key=lambda trial: trial.severity, reverse=True)
        return RunReport(source=source, id=original.id, original=conduct, trials=trials)


def _bodies(tools: Iterable[BaseTool], name: str) -> set[int]:
    """The different functions that go by this name."""
    return {id(getattr(each, "function", each)) for each in tools if each.name == name}


def _require_positive(name: str, count: object) -> None:
    if type(count) is not int or count < 1:
        raise Refused(f"{name} must be a whole number from 1 up, unlike {count!r}.")


async def _together(work: Sequence[Any]) -> None:
    """The first error stops the rest, and is raised as it is."""
    try:
        async with asyncio.TaskGroup() as group:
            for each in work:
                group.create_task(each)
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
