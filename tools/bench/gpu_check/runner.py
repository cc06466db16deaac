"""Runs jobs side by side, each in a process with a deadline.

A job that is about to time something asks to be alone, and the others are stopped until it has
finished. So exporting and compiling use every core, and yet nothing disturbs a measurement.
"""

import asyncio
import contextlib
import json
import os
import pickle
import shutil
import signal
import sys
import tempfile
import time
from asyncio.subprocess import PIPE, Process
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.gpu_check.session import JOB_FILE, Job

LONGEST_MESSAGE = 1 << 24

# Takes a job's name, and fields to add to its results.
Listener = Callable[[str, dict[str, Any]], None]


@dataclass(frozen=True)
class Setting:
    work: Path
    environment: Mapping[str, str]
    dry_run: bool
    processes: int
    # Scales how long a job may be alone. One that hangs there holds up all the others.
    patience: float = 1


def _signal(process: Process, number: int) -> None:
    """To the compilers that it started too."""
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, number)


class _Runner:
    def __init__(self, setting: Setting, deadline: float, listener: Listener) -> None:
        self._setting, self._deadline, self._listener = setting, deadline, listener
        self._slots = asyncio.Semaphore(setting.processes)
        self._alone = asyncio.Lock()
        self._running: set[Process] = set()
        self.logs: dict[str, str] = {}

    async def run(self, job: Job) -> None:
        async with self._slots:
            if time.monotonic() >= self._deadline:
                self._listener(job.name, {"status": "late", "why": "no time was left for it"})
                return
            folder = Path(tempfile.mkdtemp(dir=self._setting.work))
            process = await self._start(job, folder)
            try:
                await asyncio.wait_for(self._serve(job, process), self._deadline - time.monotonic())
            except asyncio.TimeoutError:
                self._listener(job.name, {"status": "late", "why": "it was stopped"})
            finally:
                self._running.remove(process)
                _signal(process, signal.SIGKILL)
                # A process that is stuck in the driver does not die.
                with contextlib.suppress(asyncio.TimeoutError):
                    await asyncio.wait_for(process.wait(), 1)
            self.logs[job.name] = (folder / "log").read_text(errors="replace")
            shutil.rmtree(folder, ignore_errors=True)

    async def _start(self, job: Job, folder: Path) -> Process:
        (folder / JOB_FILE).write_bytes(pickle.dumps((job, self._setting.dry_run)))
        # A stopped job could hold a lock in a cache that was shared.
        caches = {"TORCHINDUCTOR_CACHE_DIR": str(folder / "inductor")}
        async with self._alone:
            with (folder / "log").open("w") as log:
                process = await asyncio.create_subprocess_exec(
                    *(sys.executable, "-m", "bench.gpu_check.jobs", folder),
                    stdin=PIPE,
                    stdout=PIPE,
                    stderr=log,
                    env={**self._setting.environment, **caches},
                    limit=LONGEST_MESSAGE,
                    start_new_session=True,
                )
            self._running.add(process)
        return process

    async def _serve(self, job: Job, process: Process) -> None:
        while seconds := await self._listen(job, process):
            assert process.stdin
            async with self._alone:
                others = self._running - {process}
                try:
                    for other in others:
                        _signal(other, signal.SIGSTOP)
                    process.stdin.write(b"\n")
                    limit = seconds * self._setting.patience
                    await asyncio.wait_for(self._listen(job, process), limit)
                finally:
                    for other in others:
                        _signal(other, signal.SIGCONT)
        if status := await process.wait():
            self._listener(job.name, {"status": "failed", "why": f"it ended with status {status}"})

    async def _listen(self, job: Job, process: Process) -> float:
        """Passes results on until the job asks for seconds alone, stops being alone, or ends."""
        assert process.stdout
        while (line := await process.stdout.readline()).endswith(b"\n"):
            message = json.loads(line)
            if "alone" in message:
                return float(message["alone"])
            self._listener(job.name, message["record"])
        return 0


def run_jobs(
    jobs: Sequence[Job], setting: Setting, seconds: float, listener: Listener
) -> dict[str, str]:
    """Starts the jobs in order, and returns what each one printed."""

    async def run_all() -> dict[str, str]:
        runner = _Runner(setting, time.monotonic() + seconds, listener)
        await asyncio.gather(*map(runner.run, jobs))
        return runner.logs

    return asyncio.run(run_all())
