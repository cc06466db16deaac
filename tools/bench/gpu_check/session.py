"""A job's side of its talk with the runner."""

import contextlib
import importlib
import json
import os
import pickle
import subprocess
import sys
import traceback
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

JOB_FILE = "job.pickle"
FIRST_RUN_SECONDS = 5


@dataclass(frozen=True)
class Job:
    """A call of `check` in a module of `jobs`. It has a process to itself, which may hang."""

    name: str
    module: str
    arguments: tuple[object, ...] = ()
    # What its CUDA libraries are for, if not `native`.
    arch: str | None = None


class Skipped(Exception):
    """The machine lacks what the job needs."""


@dataclass(frozen=True)
class Built:
    library: Path
    report: dict[str, Any]


class Session:
    """In a dry run the driver is the simulator, sizes are small, and PyTorch uses the CPU."""

    def __init__(
        self, folder: Path, dry_run: bool, channel: TextIO, arch: str | None = None
    ) -> None:
        self.folder, self.dry_run, self._channel = folder, dry_run, channel
        self.arch_flags = [f"--arch={arch}"] if arch else []

    def record(self, **fields: object) -> None:
        """Adds to the job's results at once. Any time goes under `microseconds`."""
        self._send({"record": fields})

    @contextlib.contextmanager
    def alone(self, seconds: float = 60) -> Iterator[None]:
        """Every other job is stopped meanwhile. This one is killed if it takes longer."""
        self._send({"alone": seconds})
        sys.stdin.readline()
        try:
            yield
        finally:
            self._send({"alone": 0})

    def first_run(self) -> contextlib.AbstractContextManager[None]:
        """A deadlocked kernel spins until its process dies, and would slow all that is timed."""
        return self.alone(FIRST_RUN_SECONDS)

    def compile(self, model: Path, flags: Sequence[str], target: str = "cuda") -> Built:
        """For this machine, unless the job names an architecture."""
        library, report = self.folder / f"lib{target}.so", self.folder / f"{target}.json"
        flags = [*flags, *self.arch_flags] if target == "cuda" else flags
        run("saliconc", model, "-o", library, "--report", report, "--target", target, *flags)
        return Built(library, json.loads(report.read_text()))

    def _send(self, message: object) -> None:
        print(json.dumps(message), file=self._channel, flush=True)


def run(*command: str | Path) -> str:
    """Returns what the command printed, or raises that."""
    process = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
    )
    if process.returncode:
        printed = process.stderr or process.stdout
        raise RuntimeError(f"{command[0]} ended with status {process.returncode}: {printed}")
    return process.stdout


def main(folder: Path) -> None:
    job, dry_run = pickle.loads((folder / JOB_FILE).read_bytes())
    # Libraries print too, so standard output is kept for the runner and theirs goes to the log.
    session = Session(folder, dry_run, os.fdopen(os.dup(1), "w"), job.arch)
    os.dup2(2, 1)
    try:
        importlib.import_module(f"bench.gpu_check.jobs.{job.module}").check(session, *job.arguments)
        session.record(status="passed")
    except Skipped as reason:
        session.record(status="skipped", why=str(reason))
    except Exception as error:
        traceback.print_exc()
        session.record(status="failed", why=f"{type(error).__name__}: {error}")
