"""Times engines alternately, between CUDA events on one stream."""

from collections.abc import Callable, Mapping
from ctypes import c_void_p
from dataclasses import dataclass
from functools import partial
from typing import Any

from numpy.typing import NDArray

from bench.gpu_check.engines.driver import Driver
from bench.measure import interleaved_medians

BURST_MILLISECONDS = 15.0
# Enough to show that state and weights are carried from run to run.
CHECKED_RUNS = 3


@dataclass(frozen=True)
class Engine:
    # Starts this many launches on the stream, and does not wait for them.
    launch: Callable[[int], None]
    # Waits, and returns the last run's first output.
    result: Callable[[], NDArray[Any]]
    # Puts back what runs change: a cache, or trained weights.
    rewind: Callable[[], None]
    runs_in_a_launch: int = 1

    def checked_result(self) -> NDArray[Any]:
        self.rewind()
        self.launch(CHECKED_RUNS)
        return self.result()


class Clock:
    rounds = 15

    def __init__(self, driver: Driver, stream: int) -> None:
        self._driver, self._stream = driver, c_void_p(stream)
        self._start, self._end = (driver.create("cuEventCreate", 0) for _ in range(2))

    def microseconds(
        self, engines: Mapping[str, Engine], launches: int | None = None
    ) -> dict[str, float]:
        """The median time of a run. `launches` fixes a burst's length, where runs differ."""
        bursts = {
            name: partial(self._burst, engine, launches or self._launches_in_a_burst(engine))
            for name, engine in engines.items()
        }
        return {
            name: 1e3 * milliseconds / engines[name].runs_in_a_launch
            for name, milliseconds in interleaved_medians(bursts, self.rounds).items()
        }

    def _launches_in_a_burst(self, engine: Engine) -> int:
        (milliseconds,) = self._burst(engine, 1)
        return max(1, round(BURST_MILLISECONDS / milliseconds))

    def _burst(self, engine: Engine, launches: int) -> list[float]:
        engine.rewind()
        engine.launch(1)  # The GPU is then busy when the clock starts.
        self._driver.call("cuEventRecord", self._start, self._stream)
        engine.launch(launches)
        self._driver.call("cuEventRecord", self._end, self._stream)
        self._driver.call("cuEventSynchronize", self._end)
        return [self._elapsed() / launches]

    def _elapsed(self) -> float:
        return self._driver.elapsed_milliseconds(self._start, self._end)


class StandInClock(Clock):
    """For the simulator, whose events order work and have no time."""

    rounds = 1

    def _elapsed(self) -> float:
        return BURST_MILLISECONDS
