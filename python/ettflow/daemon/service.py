"""Starts the parts, watches over them, reloads and stops."""

import asyncio
import math
import os
import signal
import sqlite3
import sys
import time
from collections.abc import Callable, Coroutine
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any

from ettflow.daemon import config
from ettflow.daemon.engine import checkup
from ettflow.daemon.engine.host import Host
from ettflow.daemon.engine.worker import Worker
from ettflow.daemon.mqtt.connection import Broker
from ettflow.daemon.settings import credentials
from ettflow.daemon.settings.values import SECOND
from ettflow.daemon.sinks.base import Sink
from ettflow.daemon.sinks.courier import Courier, Surroundings
from ettflow.daemon.sinks.kinds import courier_for
from ettflow.daemon.sources.intake import Intake
from ettflow.daemon.sources.mqtt import MqttSource
from ettflow.daemon.state import reserve
from ettflow.daemon.state.database import STORAGE_ERRORS, is_full, owning
from ettflow.daemon.state.journal import Journal
from ettflow.daemon.state.ledger import Ledger
from ettflow.daemon.state.places import place_name
from ettflow.daemon.system import logs, memory, systemd
from ettflow.daemon.system.logs import log
from ettflow.daemon.web.server import serving
from ettflow.errors import Error, OptionError

# How long a stop waits for the engine, and then for the sinks. What is left over waits on disk.
_ENGINE_GRACE, _SINK_GRACE = 3.0, 2.0
# A hook is given up on after so many times its `hook_timeout`, and at least so many seconds.
_TIMEOUTS_TO_RESTART, _SOONEST_RESTART = 6, 10.0


def check(path: Path) -> tuple[config.Config, list[str]]:
    """Reads all that the daemon would, without touching its state or the network. Gives warnings too."""
    with credentials.excusing() as unread:
        options = config.read(path)
        if options.mqtt and not list(filter(credentials.is_excused, options.mqtt.tls_files)):
            Broker(options.mqtt, "")
    pipeline = Host(path.absolute().parent).build(options.spec)
    if dead_ends := [*pipeline.dead_ends(), *checkup.deaf_sinks(options, pipeline.summaries())]:
        raise OptionError(f"{path}: {'; '.join(dead_ends)}")
    unchecked = [f"{file} is not checked, as only the running service can read it" for file in unread]
    return options, [*pipeline.warnings(), *checkup.unfed_streams(options), *unchecked]


def serve(path: Path) -> None:
    """As `run`, with the log on standard error."""
    logs.start()
    run(path)


def run(path: Path, companion: "Companion | None" = None) -> None:
    """Runs the daemon until SIGTERM or SIGINT, or until a companion returns."""
    options = config.read(path)
    # The loop, the journal's writer and the engine hand work to each other far more often than every 5 ms.
    sys.setswitchinterval(0.0005)
    memory.prepare()
    try:
        with ExitStack() as stack:
            stack.enter_context(owning(folder := options.state_dir))
            reserve.give_up_if_full(folder)
            # The ledger first: if it cannot be migrated, the release before can still open both.
            ledger = stack.enter_context(closing(Ledger(folder)))
            journal = stack.enter_context(
                closing(Journal(folder, ledger.checkpointed.seq, ledger.handled.seq))
            )
            try:
                asyncio.run(Service(path, options, journal, ledger).run(companion))
            except BaseExceptionGroup as group:
                raise group.exceptions[0] from group.exceptions[0].__cause__
    except sqlite3.Error as error:
        raise Error(f"the state in {options.state_dir} cannot be used: {error}") from error


class Service:
    def __init__(self, path: Path, options: config.Config, journal: Journal, ledger: Ledger) -> None:
        self.path, self.options, self.ledger = path, options, ledger
        self._host = Host(path.absolute().parent, options.state_dir)
        self.worker = Worker(journal, ledger, options, self._host)
        self.intake = Intake(journal, self.worker, options)
        self.source = MqttSource(self.intake, ledger, journal)
        self.deliveries: dict[str, Courier[Sink]] = {}
        self.expired_dead_letters = 0
        self.url = ""
        self.stopping = asyncio.Event()
        self._broker = Broker(options.mqtt, ledger.instance) if options.mqtt else None
        self._reload, self._silencing = asyncio.Event(), asyncio.Lock()
        self._field_log = checkup.FieldLog()
        self._group = asyncio.TaskGroup()
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._ended: str | None = None

    def hung(self, after: float | None = None) -> str | None:
        """Why the daemon is not healthy."""
        hook, since = self._host.watch.running or ("", time.monotonic())
        if (seconds := time.monotonic() - since) > (after or self.options.limits.hook_timeout / SECOND):
            return f"the hook {hook} hangs: it has not returned for {seconds:.0f} s"
        return None

    def faults(self) -> list[str]:
        """Why events are not flowing."""
        faults = [
            self.hung(),
            self.intake.fault,
            "the disk has not finished a write for ten seconds" if self.intake.is_disk_stuck else None,
            self.worker.recorder.fault,
            self._host.watch.fault,
            self.source.fault if self._broker else None,
            "catching up with the broker's backlog" if self.source.is_far_behind else None,
            "overloaded: the backlog has reached max_backlog" if self.intake.overloaded else None,
            None if self.worker.recovered.done() else "recovering",
            "stopping" if self.stopping.is_set() else None,
        ]
        return list(filter(None, faults))

    def warnings(self) -> list[str]:
        """Why it may say less than it should, though events flow."""
        deaf = checkup.deaf_sinks(self.options, self.worker.summaries)
        return [*self.worker.warnings, *deaf, *checkup.unfed_streams(self.options)]

    async def follow_silences(self) -> None:
        async with self._silencing:
            await asyncio.to_thread(self.ledger.alarms.follow_silences, self.worker.steady)
        self._wake_deliveries()

    async def run(self, companion: "Companion | None") -> None:
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGHUP, self._reload.set)
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, self.stopping.set)
        self.worker.recorder.on_alerts = lambda: loop.call_soon_threadsafe(self._wake_deliveries)
        self.worker.on_request = lambda *request: loop.call_soon_threadsafe(self.source.ask, *request)
        self._enrol(self.options)
        async with self._group:
            self._start("intake", self.intake.run())
            await self._connect(self._broker)
            async with serving(self) as self.url:
                self.worker.start()
                self._start("engine", self._follow_worker(companion))
                self._start("reloads", self._reloads())
                self._start("watch", self._watch())
                await self.stopping.wait()
                systemd.notify("STOPPING=1")
                await self._cancel("reloads")
                self.intake.hurry()
            self.intake.stop()
            await asyncio.wait([self._tasks["intake"]])
            await self._cancel("mqtt")
            self.worker.stop(_ENGINE_GRACE)
            await _until(lambda: self.worker.stopped.done() or bool(self.hung()), 4 * _ENGINE_GRACE)
            await _until(lambda: all(d.fault or not d.depth for d in self.deliveries.values()), _SINK_GRACE)
            await self._cancel(*self._tasks)
        self._host.watch.renew_fuse(None)
        if not self.worker.stopped.done():
            why = self.hung() or self._host.watch.fault or "the engine is still busy"
            log.warning("stopped with no checkpoint, as %s", why)
            # All is on disk, and Python cannot safely end around a thread that is in native code.
            os._exit(bool(self._ended))
        if self._ended:
            raise Error(f"stopped, as its task {self._ended!r} has ended")
        log.info("stopped")

    def _start(self, name: str, work: Coroutine[Any, Any, None]) -> None:
        """A task that raises ends the group. One that is cancelled or returns would go unnoticed."""

        def on_end(task: asyncio.Task[None]) -> None:
            if self._tasks.get(name) is task and not self.stopping.is_set():
                self._ended = name
                self.stopping.set()

        self._tasks[name] = self._group.create_task(work, name=name)
        self._tasks[name].add_done_callback(on_end)

    def _enrol(self, *configurations: config.Config) -> None:
        names = [
            place_name(name, sink.gets_alarms) for each in configurations for name, sink in each.sinks.items()
        ]
        self.ledger.places.enrol(names, self.ledger.last_alert, self.ledger.alarms.last_notice)

    async def _cancel(self, *names: str) -> None:
        tasks = [self._tasks.pop(name) for name in names if name in self._tasks]
        while tasks:
            # Again until it takes: before Python 3.12, a wait_for in aiomqtt may swallow a cancellation.
            for task in tasks:
                task.cancel()
            tasks = list((await asyncio.wait(tasks, timeout=1))[1])

    async def _follow_worker(self, companion: "Companion | None") -> None:
        await _until(lambda: self.worker.recovered.done() or self.worker.stopped.done())
        if not self.worker.stopped.done():
            self._log_warnings()
            log.info("running at %s", self.url)
            systemd.notify("READY=1")
            if companion:
                self._start("companion", companion(self))
        await asyncio.shield(asyncio.wrap_future(self.worker.stopped))

    def _log_warnings(self) -> None:
        for warning in self.warnings():
            log.warning("%s", warning)

    def _wake_deliveries(self) -> None:
        for delivery in self.deliveries.values():
            delivery.wake()

    async def _connect(self, broker: Broker | None) -> None:
        """Brings the source and the sinks in line with the configuration, leaving alone those that are."""
        self.source.route(self.options.streams)
        if broker is not self._broker:
            await self._cancel("mqtt")
        self._broker, self.intake.source = broker, self.source if broker else None
        if broker and "mqtt" not in self._tasks:
            self._start("mqtt", self.source.run(broker))
        for name, delivery in list(self.deliveries.items()):
            if self.options.sinks.get(name) != delivery.options or delivery.broker is not broker:
                await self._cancel(f"sink {name}")
                del self.deliveries[name]
        around = Surroundings(
            self.ledger, broker, lambda: [*self.options.detectors, *self.options.rules], self.worker.reached
        )
        for name in self.options.sinks.keys() - self.deliveries.keys():
            self.deliveries[name] = courier_for(name, self.options.sinks[name], around)
            self._start(f"sink {name}", self.deliveries[name].run())

    async def _reloads(self) -> None:
        while await self._reload.wait():
            self._reload.clear()
            systemd.notify("RELOADING=1", f"MONOTONIC_USEC={time.monotonic_ns() // 1000}")
            try:
                await self._reconfigure()
            except Exception as error:  # no file or hook, however wrong, may stop a running daemon
                log.error("the reload failed, and the old configuration goes on: %s", error)
            else:
                self._log_warnings()
                log.info("reloaded %s", self.path)
            systemd.notify("READY=1")

    async def _reconfigure(self) -> None:
        options, broker = await asyncio.to_thread(config.read, self.path), self._broker
        if (options.state_dir, options.http.listen) != (self.options.state_dir, self.options.http.listen):
            raise OptionError("a change of state_dir or http.listen needs a restart")
        # Certificates get renewed.
        tls_files = options.mqtt.tls_files if options.mqtt else []
        may_be_renewed = (
            options.mqtt and options.mqtt.tls and not any(map(credentials.is_out_of_reach, tls_files))
        )
        if options.mqtt != self.options.mqtt or may_be_renewed:
            broker = Broker(options.mqtt, self.ledger.instance) if options.mqtt else None
        await asyncio.to_thread(self._enrol, self.options, options)
        try:
            await self.worker.call(lambda: self.worker.reconfigure(options))
            self.options = self.intake.config = options
            await self._connect(broker)
        finally:
            with suppress(sqlite3.Error):
                await asyncio.to_thread(self._enrol, self.options)

    async def _watch(self) -> None:
        """Keeps systemd informed, reports a hook that hangs, and applies the retention."""
        period = min((systemd.watchdog_seconds() or 4) / 4, 1)
        while True:
            longest = max(_TIMEOUTS_TO_RESTART * self.options.limits.hook_timeout / SECOND, _SOONEST_RESTART)
            self._host.watch.renew_fuse(longest + 2 * period)
            if hung := self.hung(longest):
                log.error("starting again, as %s", hung)
                os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])  # nothing else ends a thread
            if hung := self.hung():
                log.error("events wait in the journal, as %s", hung)
            status = f"STATUS={'; '.join(self.faults()) or 'running'}"
            systemd.notify(status, *([] if hung else ["WATCHDOG=1"]))
            self._field_log.look(self.worker.missing_fields)
            await asyncio.to_thread(self._tend_ledger)
            with suppress(*STORAGE_ERRORS):
                await self.follow_silences()
            await asyncio.sleep(period)

    def _tend_ledger(self) -> None:
        try:
            if expired := self.ledger.expire(self.options.limits, self.worker.recorder.position):
                self.expired_dead_letters += expired
                log.warning("%d dead letters have passed their retention", expired, extra={"subject": ()})
            self.ledger.settle()
            self.worker.recorder.reserve.top_up()
        except STORAGE_ERRORS as error:
            if is_full(error):
                self.worker.recorder.make_room()


Companion = Callable[[Service], Coroutine[Any, Any, None]]


async def _until(condition: Callable[[], bool], seconds: float = math.inf) -> bool:
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:  # noqa: ASYNC110 (other threads set the conditions)
        await asyncio.sleep(0.01)
    return condition()
