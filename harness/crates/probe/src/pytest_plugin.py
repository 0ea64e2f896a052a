"""The probe for pytest-benchmark: a plugin that serves batches of each test's `benchmark` call.

It speaks the messages of protocol.rs.
"""

from __future__ import annotations

import functools
import gc
import itertools
import os
import random
import shlex
import socket
import struct
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import IntEnum
from pathlib import Path
from typing import Any, NamedTuple

import pytest

if sys.platform == "win32":
    sys.exit("flagcost cannot measure pytest's benchmarks on Windows. Time the whole command with --harness program")

import fcntl
import resource

if "FLAGCOST_UNDER" in os.environ:
    own_arguments = Path("/proc/self/cmdline").read_bytes().split(b"\0")[1:-1]
    tool = shlex.split(os.environ.pop("FLAGCOST_UNDER"))
    os.execv(tool[0], [*tool, sys.executable, *map(os.fsdecode, own_arguments)])

MESSAGE = struct.Struct("<I12Q")
PERF_ENABLE, PERF_DISABLE = 0x2400, 0x2401
NO_BENCHMARKS = (
    "No test ran pytest-benchmark's `benchmark`. Check that it is installed, and that neither the command nor `addopts`"
    " deselects or skips them. To time the whole command, add --harness program."
)

Request = IntEnum("Request", "SKIP ONCE ENTER BATCH LEAVE SELECT PROVE CUT", start=0)
Reply = IntEnum("Reply", "ARRIVED RAN BATCH STEADY", start=0)
Mode = IntEnum("Mode", "TIME USAGE BLANK CALLGRIND HEAP HEAP_SITES", start=0)
Order = IntEnum("Order", "STOP START START_WITH_SITES DUMP_SITES ASK", start=0)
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


@contextmanager
def undisturbed(without_gc: bool) -> Iterator[None]:
    """Pauses what pytest-benchmark pauses around its rounds."""
    tracer, profiler, collects = sys.gettrace(), sys.getprofile(), gc.isenabled()
    sys.settrace(None)
    sys.setprofile(None)
    if without_gc:
        gc.disable()
    try:
        yield
    finally:
        if collects:
            gc.enable()
        sys.setprofile(profiler)
        sys.settrace(tracer)


@functools.lru_cache(maxsize=None)
def requests() -> Any:
    """The library that tells Callgrind what to count."""
    import ctypes

    return ctypes.PyDLL(os.path.join(os.path.dirname(__file__), "requests.so"))


@functools.lru_cache(maxsize=None)
def heap(order: int) -> Callable[[], float]:
    """A function that gives the heap library this order. Calling it allocates nothing, and it returns a small number."""
    import ctypes

    hook = ctypes.PyDLL(None).flagcost_heap
    hook.restype = ctypes.c_bool
    return functools.partial(hook, int(order))


def edges(mode: int, timer: Callable[[], float]) -> tuple[Callable[[], float], Callable[[], float]]:
    """What is called before a region and after it. Only the timer's results mean anything."""
    if mode == Mode.CALLGRIND:
        return requests().begin_count, requests().end_count
    if mode in (Mode.HEAP, Mode.HEAP_SITES):
        return heap(Order.START if mode == Mode.HEAP else Order.START_WITH_SITES), heap(Order.STOP)
    return timer, timer


class Regions:
    """Adds up the timed regions of one batch."""

    def __init__(self, timer: Callable[[], float], mode: int, counters: list[int]) -> None:
        self.timer, self.counted, self.counters = timer, mode in (Mode.USAGE, Mode.BLANK), counters
        self.edges = edges(mode, timer)
        self.seconds: list[float] = []
        self.counts = [0, 0, 0]

    def run(self, call: Callable[..., Any], args: Any, kwargs: dict[str, Any], iterations: int) -> Any:
        """Returns the result of a single iteration, which is then not freed inside the region."""
        before = usage() if self.counted else []
        self.switch_counters(PERF_ENABLE)
        loops, (begin, end), result = itertools.repeat(None, iterations), self.edges, None
        started = begin()
        if iterations == 1:
            result = call(*args, **kwargs)
        else:
            for _ in loops:
                call(*args, **kwargs)
        ended = end()
        self.switch_counters(PERF_DISABLE)
        self.seconds.append(ended - started)
        if self.counted:
            self.counts = [total + now - then for total, now, then in zip(self.counts, usage(), before)]
        return result

    def switch_counters(self, request: int) -> None:
        for counter in self.counters if self.counted else []:
            fcntl.ioctl(counter, request, 0)


class Work(NamedTuple):
    """What a test gave to `benchmark` or to `benchmark.pedantic`, in the order of the latter's parameters."""

    target: Callable[..., Any]
    args: Any = ()
    kwargs: dict[str, Any] | None = None
    setup: Callable[[], Any] | None = None
    teardown: Callable[..., Any] | None = None
    #: With 0, pytest-benchmark would choose them, and their iterations too.
    rounds: int = 1
    warmup_rounds: int = 0
    iterations: int = 1

    def round(self, regions: Regions, iterations: int) -> Any:
        args, kwargs = (self.setup() if self.setup else None) or (self.args, self.kwargs or {})
        result = regions.run(self.target, args, kwargs, iterations)
        if self.teardown:
            self.teardown(*args, **kwargs)
        return result


class Benchmark:
    """One test's use of the fixture."""

    def __init__(self, fixture: Any, work: Work) -> None:
        self.fixture, self.work, self.result = fixture, work, None
        self.warmups_left = work.warmup_rounds
        # Otherwise pytest-benchmark warns that the fixture was not used.
        fixture._mode = "flagcost"
        # The test may read them. They stay out of the session, which could save them among the user's own runs.
        fixture._add_stats = lambda _: None
        self.stats = fixture._make_stats(work.iterations).stats

    def plain_run(self) -> list[int]:
        # Its calibration takes about as long again as its rounds, where they are slow or it warms up.
        nanoseconds = int(2e9 * self.fixture._max_time)
        return [nanoseconds, self.fixture._min_rounds, 0, self.work.rounds, self.work.iterations]

    def untimed(self, iterations: int) -> Any:
        return self.work.round(Regions(self.fixture._timer, Mode.TIME, []), iterations)

    def warm_up(self) -> None:
        while self.warmups_left > 0:
            self.warmups_left -= 1
            self.untimed(self.work.iterations)

    def batch(self, regions: Regions, iterations: int) -> None:
        size = self.work.iterations if self.work.rounds else max(iterations, 1)
        for _ in range(0, iterations, size):
            self.result = self.work.round(regions, size)
        for seconds in regions.seconds if regions.edges[0] is regions.timer else []:
            self.stats.update(seconds / size)

    def end(self) -> Any:
        """The result for the test to check. One that has not had its rounds is not run to its end."""
        if self.stats.rounds < max(self.work.rounds, 1):
            pytest.skip("flagcost does not measure it in this launch")
        return self.result if self.work.rounds and self.work.iterations == 1 else self.untimed(1)


class Probe:
    """This process's end of the conversation with flagcost, and the hooks that choose what pytest runs."""

    def __init__(self, settings: str, plain_tests: Path) -> None:
        seed, descriptor, *self.counters = map(int, settings.split(","))
        for inherited in [descriptor, *self.counters]:
            os.set_inheritable(inherited, False)
        self.selected = self.counters
        self.socket = socket.socket(fileno=descriptor)
        # The heap is stirred as a compiled benchmark's is: chunks of many sizes, of which half stay.
        draw = random.Random(seed)
        self.stirred = [bytearray(int(2 ** draw.uniform(5, 16))) for _ in range(256 if seed else 0)][::2]
        self.plain_tests = plain_tests
        self.served: set[str] = set()
        self.is_serving = self.is_trying = False

    def tell(self, *numbers: int, text: bytes = b"") -> None:
        padded = [*(min(max(number, 0), sys.maxsize) for number in numbers), *[0] * (12 - len(numbers))]
        self.socket.sendall(MESSAGE.pack(MESSAGE.size - 4 + len(text), *padded) + text)

    def listen(self) -> tuple[int, ...]:
        message = self.socket.recv(MESSAGE.size, socket.MSG_WAITALL)
        if len(message) < MESSAGE.size:
            os._exit(2)
        return MESSAGE.unpack(message)[1:]

    def serve(self, fixture: Any, work: Work) -> Any:
        """Does what flagcost asks, and returns the work's result."""
        benchmark, self.is_serving = Benchmark(fixture, work), True
        self.served.add(fixture.fullname)
        name = fixture.fullname.encode(errors="backslashreplace")
        self.tell(Reply.ARRIVED, 1, os.getpid(), *benchmark.plain_run(), text=name)
        while (request := self.listen()[0]) != Request.SKIP:
            self.is_trying = request == Request.ONCE
            with undisturbed(fixture._disable_gc):
                if request == Request.ONCE:
                    benchmark.batch(Regions(fixture._timer, Mode.TIME, []), 1)
                while request == Request.ENTER and (order := self.listen())[0] != Request.LEAVE:
                    if order[0] == Request.SELECT:
                        self.selected = [counter for bit, counter in enumerate(self.counters) if order[1] >> bit & 1]
                    elif order[0] == Request.PROVE:
                        self.tell(Reply.STEADY, False)
                    elif order[0] == Request.BATCH:
                        self.batch(benchmark, *order[1:3])
            self.tell(Reply.RAN, 1, Style.BATCHED if work.setup or work.teardown else Style.PLAIN)
        self.is_serving = False
        return benchmark.end()

    def batch(self, benchmark: Benchmark, mode: int, iterations: int) -> None:
        benchmark.warm_up()
        began, regions = Clocks.read(), Regions(benchmark.fixture._timer, mode, self.selected)
        if mode == Mode.BLANK:
            for _ in range(iterations):
                regions.run(benchmark.work.target, (), {}, 0)
        else:
            benchmark.batch(regions, iterations)
        if mode in (Mode.HEAP, Mode.HEAP_SITES):
            # What only waits for the collector is not retained, and nor are the probe's list or cached names.
            getattr(sys, "_clear_internal_caches", sys._clear_type_cache)()
            regions.seconds.clear()
            gc.collect()
            heap(Order.ASK if mode == Mode.HEAP else Order.DUMP_SITES)()
        now = Clocks.read()
        wall = now.wall - began.wall
        # If it never slept, all time off the core was the machine's doing. Another timer may not have counted that.
        knows_loss = now.sleeps == began.sleeps and regions.timer is time.perf_counter
        lost = wall - (now.running - began.running) if knows_loss else 0
        timed = round(sum(regions.seconds) * 1e9)
        self.tell(Reply.BATCH, timed, wall, lost, now.others, len(regions.seconds), *regions.counts)

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        """Keeps each file's tests up to its last benchmark, which may rely on what those before it leave.

        One that could ask for the fixture counts as a benchmark until a launch has shown otherwise.
        """
        plain = set(self.plain_tests.read_text("utf-8").splitlines())
        last = {it.path: at for at, it in enumerate(items) if may_benchmark(it) and ascii(it.nodeid) not in plain}
        items[:] = [item for at, item in enumerate(items) if at <= last.get(item.path, -1)]

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        # The test expects the exception of its first call, so pytest-benchmark would have no time for it.
        if self.is_serving and self.is_trying and report.when == "call" and not report.failed:
            self.tell(Reply.RAN, 0, Style.PLAIN)
            self.is_serving = self.listen()[0] != Request.SKIP

    def pytest_runtest_teardown(self, item: pytest.Item) -> None:
        # An exception has ended the conversation. Stopping here shows flagcost its traceback.
        if self.is_serving:
            item.session.shouldstop = "the benchmark raised an exception"
        if item.nodeid not in self.served and "benchmark" not in getattr(item, "fixturenames", ()):
            with self.plain_tests.open("a", encoding="utf-8") as file:
                print(ascii(item.nodeid), file=file)

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if requests.cache_info().currsize:
            requests().stop_counting()
        if not self.served and session.exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED):
            session.exitstatus = pytest.ExitCode.NO_TESTS_COLLECTED
            print(f"\n{NO_BENCHMARKS}", file=sys.stderr)

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_timeout_set_timer(self) -> bool:
        """A test lasts as long as flagcost keeps it, which has its own --timeout."""
        return True


def may_benchmark(item: pytest.Item) -> bool:
    """Whether a test has the fixture, or it or a fixture from outside pytest has a `request` to get it with."""
    needs = getattr(item, "_fixtureinfo", None)
    if needs is None:
        return False
    fixtures = itertools.chain.from_iterable(needs.name2fixturedefs.values())
    askers = [needs, *(fixture for fixture in fixtures if not fixture.func.__module__.startswith("_pytest."))]
    return "benchmark" in needs.names_closure or any("request" in asker.argnames for asker in askers)


def take_out(variable: str, item: str, separator: str) -> None:
    """Takes what flagcost has added out of a list in the environment, so that children get the user's own."""
    rest = [other for other in os.environ.pop(variable, "").split(separator) if other != item]
    if any(rest):
        os.environ[variable] = separator.join(rest)


@pytest.hookimpl(hookwrapper=True)
def pytest_load_initial_conftests(early_config: pytest.Config, args: list[str]) -> Iterator[None]:
    # Both sides would write pytest-cov's files at once, and its report could fail a launch that runs only some tests.
    if hasattr(early_config.known_args_namespace, "no_cov"):
        early_config.known_args_namespace.no_cov = True
        args.insert(0, "--no-cov")
    yield


@pytest.hookimpl(hookwrapper=True)
def pytest_cmdline_main(config: pytest.Config) -> Iterator[None]:
    # xdist would run the tests in other processes, where pytest-benchmark measures nothing.
    if hasattr(config.option, "numprocesses"):
        config.option.numprocesses, config.option.dist, config.option.tx = 0, "no", []
    # A test may fail on the statistics of a launch that only passes through it.
    config.option.maxfail = 0
    yield


def pytest_configure(config: pytest.Config) -> None:
    take_out("PYTEST_PLUGINS", __name__, ",")
    take_out("PYTHONPATH", os.path.dirname(__file__), os.pathsep)
    settings = os.environ.pop("FLAGCOST_PROBE_2", None)
    if settings is None:
        return
    try:
        from pytest_benchmark.fixture import BenchmarkFixture
    except ImportError as error:
        raise pytest.UsageError(NO_BENCHMARKS) from error

    probe = Probe(settings, Path(os.environ["FLAGCOST_PLAIN_TESTS"]))
    config.pluginmanager.register(probe)

    def call(fixture: BenchmarkFixture, function_to_benchmark: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        return probe.serve(fixture, Work(function_to_benchmark, args, kwargs, rounds=0))

    def pedantic(fixture: BenchmarkFixture, *args: Any, **kwargs: Any) -> Any:
        return probe.serve(fixture, Work(*args, **kwargs))

    BenchmarkFixture.__call__, BenchmarkFixture.pedantic = call, pedantic  # type: ignore[method-assign, assignment]
