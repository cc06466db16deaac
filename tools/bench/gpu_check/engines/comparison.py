"""Checks a library against PyTorch in fp32, and times it beside PyTorch at its own precision."""

import contextlib
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.gpu_check.engines import ours
from bench.gpu_check.engines.driver import Driver
from bench.gpu_check.engines.pytorch import Function, Mode, Peer, PyTorch
from bench.gpu_check.engines.timing import Clock, Engine, StandInClock
from bench.gpu_check.page import OURS
from bench.gpu_check.record import LONGEST_TEXT
from bench.gpu_check.session import Built, Session
from bench.measure import relative_error

EAGER, COMPILED = "PyTorch, graph", "torch.compile, graph"


@dataclass(frozen=True)
class Subject:
    """One computation, as an ONNX file and as PyTorch code."""

    model: Path
    flags: Sequence[str]
    inputs: ours.Arrays
    peer: Callable[[Mode], Peer]
    precision: str
    # On the relative L2 error of the first output.
    limit: float
    # For a decoder: the run that fills its cache, and how many steps a burst then takes.
    prompt: ours.Arrays | None = None
    steps: int | None = None


class Comparison:
    """Making one checks the library. `copies` above 1 puts that many runs in each graph."""

    def __init__(self, session: Session, subject: Subject, built: Built, copies: int = 1) -> None:
        self._session, self._subject, self._copies = session, subject, copies
        driver = Driver()
        self._pytorch = PyTorch(driver)
        stream = self._pytorch.stream
        self._clock = (StandInClock if driver.is_simulator else Clock)(driver, stream)
        self._expected = self._pytorch.reference(subject.peer)
        self._engines: dict[str, Engine] = {}
        self._errors: dict[str, float] = {}
        self._failures: dict[str, str] = {}

        # A context times cuDNN's engines as it is created.
        with session.alone() if "--cudnn" in subject.flags else contextlib.nullcontext():
            self.model = ours.TimedModel(built.library)
        engine = self.model.engine(driver, stream, subject.inputs, subject.prompt)
        with session.first_run():
            engine.checked_result()
        self._admit(OURS, ours.captured(engine, driver, stream, copies) if copies > 1 else engine)

    def time_beside_eager(
        self, variants: Mapping[str, Callable[[Function], Function]] | None = None
    ) -> None:
        """Each variant is a further peer, whose function it wraps."""
        device, precision = self._pytorch.device, self._subject.precision
        with self._session.alone():
            self._add_peer(EAGER, Mode(device, precision))
            for name, wrap in (variants or {}).items():
                self._add_peer(name, Mode(device, precision, wrap))
            self._time()

    def time_beside_compiled(self) -> None:
        """Times the earlier engines again. If this hangs, their first times stand."""
        mode = Mode(self._pytorch.device, self._subject.precision, self._pytorch.compile)
        self._add_peer(COMPILED, mode)
        with self._session.alone():
            self._time()

    def _admit(self, name: str, engine: Engine) -> None:
        error = self._errors[name] = relative_error(engine.checked_result(), self._expected)
        self._session.record(errors=self._errors, limit=self._subject.limit)
        if error >= self._subject.limit:
            raise ValueError(f"the error, {error:.1e}, is over {self._subject.limit:.1e}")
        self._engines[name] = engine

    def _add_peer(self, name: str, mode: Mode) -> None:
        try:
            self._admit(name, self._pytorch.engine(self._subject.peer, mode, self._copies))
        except Exception as error:
            traceback.print_exc()
            self._failures[name] = f"{type(error).__name__}: {error}"[:LONGEST_TEXT]
            self._session.record(failed_peers=self._failures)

    def _time(self) -> None:
        times = self._clock.microseconds(self._engines, self._subject.steps)
        self.model.wait()
        self._session.record(microseconds=times)
