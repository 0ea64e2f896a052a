"""The probe for pytest-benchmark: a plugin that serves batches of each test's `benchmark` call.

It speaks the messages of protocol.rs.
"""

from __future__ import annotations

import fcntl
import gc
import itertools
import os
import random
import resource
import socket
import struct
import time
from enum import IntEnum
from pathlib import Path
from typing import Any, Callable, NamedTuple

import pytest

MESSAGE = struct.Struct("<I12Q")
PERF_ENABLE, PERF_DISABLE = 0x2400, 0x2401

Request = IntEnum("Request", "SKIP ONCE ENTER BATCH LEAVE SELECT PROVE", start=0)
Reply = IntEnum("Reply", "ARRIVED RAN BATCH STEADY", start=0)
Mode = IntEnum("Mode", "TIME USAGE BLANK", start=0)
Style = IntEnum("Style", "PLAIN BATCHED", start=0)


class Clocks(NamedTuple):
    """The measuring thread at one moment."""

    wall: int
    running: int
    others: int
    sleeps: int

    @staticmethod
    def read() -> Clocks:
        process, running = time.process_time_ns(), time.thread_time_ns()
        own = resource.getrusage(getattr(resource, "RUSAGE_THREAD", resource.RUSAGE_SELF))
        return Clocks(time.perf_counter_ns(), running, max(process - running, 0) + children_time(), own.ru_nvcsw)


def children_time() -> int:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return int((children.ru_utime + children.ru_stime) * 1e9)


def usage() -> list[int]:
    """CPU time, page faults and context switches so far."""
    both = [resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
    faults = sum(used.ru_minflt + used.ru_majflt for used in both)
    return [time.process_time_ns() + children_time(), faults, sum(used.ru_nvcsw + used.ru_nivcsw for used in both)]


class Regions:
    """Adds up the timed regions of one batch."""

    def __init__(self, mode: int, counters: list[int]) -> None:
        self.counted, self.counters = mode != Mode.TIME, counters
        self.timed, self.number, self.counts = 0, 0, [0, 0, 0]

    def run(self, call: Callable[..., Any], args: Any, kwargs: dict[str, Any], iterations: int) -> None:
        before = usage() if self.counted else []
        self.switch_counters(PERF_ENABLE)
        loops = itertools.repeat(None, iterations)
        started = time.perf_counter_ns()
        for _ in loops:
            call(*args, **kwargs)
        self.timed += time.perf_counter_ns() - started
        self.switch_counters(PERF_DISABLE)
        self.number += 1
        if self.counted:
            self.counts = [total + now - then for total, now, then in zip(self.counts, usage(), before)]

    def switch_counters(self, request: int) -> None:
        for counter in self.counters if self.counted else []:
            fcntl.ioctl(counter, request, 0)


class Work(NamedTuple):
    """What a test gave to `benchmark` or to `benchmark.pedantic`."""

    target: Callable[..., Any]
    args: Any
    kwargs: dict[str, Any]
    setup: Callable[[], Any] | None = None
    teardown: Callable[..., Any] | None = None

    def style(self) -> int:
        return Style.BATCHED if self.setup or self.teardown else Style.PLAIN

    def arguments(self) -> tuple[Any, dict[str, Any]]:
        return (self.setup() if self.setup else None) or (self.args, self.kwargs)

    def once(self) -> Any:
        args, kwargs = self.arguments()
        result = self.target(*args, **kwargs)
        if self.teardown:
            self.teardown(*args, **kwargs)
        return result

    def batch(self, regions: Regions, iterations: int) -> Regions:
        count, each = (1, iterations) if self.style() == Style.PLAIN else (iterations, 1)
        for _ in range(count if iterations else 0):
            args, kwargs = self.arguments()
            regions.run(self.target, args, kwargs, each)
            if self.teardown:
                self.teardown(*args, **kwargs)
        return regions


class Probe:
    """This process's end of the conversation with flagcost."""

    def __init__(self, settings: str) -> None:
        seed, descriptor, *self.counters = map(int, settings.split(","))
        for inherited in [descriptor, *self.counters]:
            os.set_inheritable(inherited, False)
        self.selected = self.counters
        self.socket = socket.socket(fileno=descriptor)
        # The heap is stirred as a compiled benchmark's is: chunks of many sizes, of which half stay.
        draw = random.Random(seed)
        self.stirred = [bytearray(int(2 ** draw.uniform(5, 16))) for _ in range(256 if seed else 0)][::2]

    def tell(self, *numbers: int, text: bytes = b"") -> None:
        padded = [*numbers, *[0] * (12 - len(numbers))]
        self.socket.sendall(MESSAGE.pack(MESSAGE.size - 4 + len(text), *padded) + text)

    def listen(self) -> tuple[int, ...]:
        message = self.socket.recv(MESSAGE.size, socket.MSG_WAITALL)
        if len(message) < MESSAGE.size:
            os._exit(2)
        return MESSAGE.unpack(message)[1:]

    def serve(self, name: str, work: Work, without_gc: bool, plain_run: tuple[int, int]) -> Any:
        """Does what flagcost asks, and returns the work's result for the test to check.

        The plugin itself would run it for the nanoseconds and the iterations of `plain_run`.
        """
        self.tell(Reply.ARRIVED, 1, os.getpid(), *plain_run, text=name.encode(errors="backslashreplace"))
        result = work.once()
        while (request := self.listen()[0]) in (Request.ONCE, Request.ENTER):
            collects = gc.isenabled()
            if without_gc:
                gc.disable()
            while request == Request.ENTER and (order := self.listen())[0] != Request.LEAVE:
                if order[0] == Request.SELECT:
                    self.selected = [counter for bit, counter in enumerate(self.counters) if order[1] >> bit & 1]
                elif order[0] == Request.PROVE:
                    self.tell(Reply.STEADY, False)
                else:
                    self.batch(work, *order[1:3])
            if collects:
                gc.enable()
            self.tell(Reply.RAN, 1, work.style())
        return result

    def batch(self, work: Work, mode: int, iterations: int) -> None:
        began, regions = Clocks.read(), Regions(mode, self.selected)
        if mode == Mode.BLANK:
            for _ in range(iterations):
                regions.run(work.target, (), {}, 0)
        else:
            work.batch(regions, iterations)
        now = Clocks.read()
        wall = now.wall - began.wall
        # If it never slept, all time off the core was the machine's doing.
        lost = max(wall - (now.running - began.running), 0) if now.sleeps == began.sleeps else 0
        self.tell(Reply.BATCH, regions.timed, wall, lost, now.others, regions.number, *regions.counts)


def pytest_configure(config: pytest.Config) -> None:
    settings = os.environ.pop("FLAGCOST_PROBE_2", None)
    if settings is None:
        return
    from pytest_benchmark.fixture import BenchmarkFixture

    probe = Probe(settings)

    def serve(fixture: BenchmarkFixture, work: Work, iterations: int = 0) -> Any:
        # Otherwise pytest-benchmark warns that the fixture was not used.
        fixture._mode = "flagcost"
        # Its calibration takes about as long again as its rounds, where they are slow or it warms up.
        plain_run = (int(2e9 * fixture._max_time), iterations or fixture._min_rounds)
        return probe.serve(fixture.fullname, work, fixture._disable_gc, plain_run)

    def call(fixture: BenchmarkFixture, function_to_benchmark: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        return serve(fixture, Work(function_to_benchmark, args, kwargs))

    def pedantic(
        fixture: BenchmarkFixture,
        target: Callable[..., Any],
        args: Any = (),
        kwargs: dict[str, Any] | None = None,
        setup: Callable[[], Any] | None = None,
        teardown: Callable[..., Any] | None = None,
        rounds: int = 1,
        warmup_rounds: int = 0,
        iterations: int = 1,
    ) -> Any:
        return serve(fixture, Work(target, args, kwargs or {}, setup, teardown), (rounds + warmup_rounds) * iterations)

    BenchmarkFixture.__call__, BenchmarkFixture.pedantic = call, pedantic


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    """Keeps only the benchmarks. Asked whether there are any, it answers with a file and runs nothing."""
    items[:] = [item for item in items if "benchmark" in getattr(item, "fixturenames", ())]
    if answer := os.environ.get("FLAGCOST_HAS_BENCHMARKS"):
        if items:
            Path(answer).touch()
        items.clear()
