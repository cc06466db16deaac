"""Checks several builds of one model against the CPU target, and times them side by side."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import onnx

import salicon
from bench.gpu_check.engines import ours
from bench.gpu_check.engines.driver import Driver
from bench.gpu_check.engines.timing import Clock, Engine, StandInClock
from bench.gpu_check.session import Session, run
from bench.measure import relative_error

REPEATS = 200
LIMIT = 3e-2


@dataclass(frozen=True)
class Contender:
    flags: Sequence[str] = ()
    kind: type[ours.TimedModel] = ours.TimedModel


@dataclass
class Bench:
    session: Session
    driver: Driver = field(default_factory=Driver)

    def _compile(self, name: str, target: str, flags: Sequence[str]) -> Path:
        library = self.session.folder / name / "libmodel.so"
        model = self.session.folder / "model.onnx"
        run("saliconc", model, "-o", library, "--target", target, *flags)
        return library

    def compare(
        self,
        model: onnx.ModelProto,
        flags: Sequence[str],
        runs: Sequence[ours.Arrays],
        contenders: Mapping[str, Contender],
    ) -> dict[str, ours.TimedModel]:
        """Each contender takes the runs in turn on tensors of their own, and times the last."""
        onnx.save(model, self.session.folder / "model.onnx")
        with salicon.load(self._compile("cpu", "cpu", flags), threads=1) as reference:
            expected = [reference.run(inputs)[0] for inputs in runs]
        stream = self.driver.create_stream()
        models: dict[str, ours.TimedModel] = {}
        timed: dict[str, Engine] = {}
        errors: dict[str, float] = {}
        for name, contender in contenders.items():
            library = self._compile(str(len(models)), "cuda", [*flags, *contender.flags])
            with self.session.alone():
                models[name] = contender.kind(library)
            engines = [models[name].engine(self.driver, stream, inputs, None) for inputs in runs]
            with self.session.first_run():
                results = [engine.checked_result() for engine in engines]
            errors[name] = max(map(relative_error, results, expected))
            self.session.record(differences=errors)
            if not errors[name] < LIMIT:
                raise AssertionError(f"{name} differs from the CPU target by {errors[name]:.1e}")
            with self.session.alone():
                for _ in range(1 if self.session.dry_run else REPEATS):
                    for engine, first in zip(engines, results, strict=True):
                        if engine.checked_result().tobytes() != first.tobytes():
                            raise AssertionError(f"{name} does not repeat its result")
            timed[name] = engines[-1]
        clock = (StandInClock if self.driver.is_simulator else Clock)(self.driver, stream)
        with self.session.alone():
            self.session.record(microseconds=clock.microseconds(timed))
        return models
