"""Checks and times Salicon on this machine's GPU, in stages. See docs/gpu-check.md.

Exits with 1 if a job failed or ran out of time.
"""

import argparse
import dataclasses
import os
import re
import signal
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "tools"))

from bench.command_line import count  # noqa: E402
from bench.gpu_check import host, page  # noqa: E402
from bench.gpu_check.record import Fields, Record  # noqa: E402
from bench.gpu_check.runner import Setting, run_jobs  # noqa: E402
from bench.gpu_check.session import Job  # noqa: E402
from bench.gpu_check.stages import STAGES, Selection  # noqa: E402
from bench.gpu_check.workloads import cases  # noqa: E402

BUDGET = 1200
# Of the budget, unless that is smaller than the default.
LONGEST_STAGE = 470 / BUDGET
DRY_RUN_BUDGET = 6 * BUDGET
DRY_RUN_PATIENCE = 200
CLOSING_SECONDS = 5


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("stages", nargs="*", help=f"any of {', '.join(STAGES)}; default: all")
    add("--only", default="", metavar="REGEX", help="the jobs whose names have a match")
    add("--models", nargs="+", default=[], choices=[*cases.MODELS, *cases.REFERENCE_MODELS])
    add("--precisions", nargs="+", default=[], choices=cases.PRECISIONS)
    add("--batch", nargs="+", default=[], type=count, help="default: 1 32")
    add("--weights", type=Path, metavar="FILE", help="salicon-gpu-weights.npz")
    add("--budget", type=float, help=f"in seconds; default: {BUDGET}")
    add("--output", type=Path, default=Path("build/gpu-results"), metavar="DIR")
    add("--simulate", action="store_true", help="a dry run on a simulated H100")
    options = parser.parse_args()
    if unknown := set(options.stages) - set(STAGES):
        parser.error(f"there is no stage {', '.join(unknown)}; there are {', '.join(STAGES)}")
    if options.weights and not options.weights.is_file():
        parser.error(f"there is no file {options.weights}")
    try:
        options.only = re.compile(options.only)
    except re.error as error:
        parser.error(f"--only is not a regular expression: {error}")
    return options


def choose_jobs(options: argparse.Namespace, capability: int) -> dict[str, list[Job]]:
    weights = options.weights and options.weights.resolve()
    selection = Selection(options.models, options.precisions, options.batch, weights, capability)
    wanted = options.stages or (["models"] if options.models else STAGES)
    chosen = {
        name: [job for job in stage.jobs(selection) if options.only.search(job.name)]
        for name, stage in STAGES.items()
        if name in wanted
    }
    if not any(chosen.values()):
        sys.exit(f"error: no job's name matches '{options.only.pattern}'")
    return {name: jobs for name, jobs in chosen.items() if jobs}


def describe_machine(setting: Setting) -> Fields:
    machine: Fields = {}
    run_jobs([Job("machine", "machine")], setting, 60, lambda _, fields: machine.update(fields))
    if machine.pop("status") != "passed":
        sys.exit(f"error: this machine cannot be checked: {machine['why']}\n  try: --simulate")
    return machine


class Results:
    """The output folder, which is up to date after each thing that a job finds."""

    def __init__(self, folder: Path, machine: Fields, work: Path) -> None:
        self.record, self._folder, self._work = Record(machine), folder, work
        folder.mkdir(parents=True, exist_ok=True)
        self._all = Record(machine)
        # Stages that are run one by one add to one record.
        try:
            earlier = Record.read(folder / "results.json")
        except (FileNotFoundError, ValueError):
            return
        if earlier.can_merge(self.record):
            self._all = earlier

    def add(self, stage: str, job: str, fields: Fields) -> None:
        if "why" in fields:
            fields["why"] = fields["why"].replace(f"{self._work}/", "").replace(f"{ROOT}/", "")
        if fields.get("status", "late") != "late":
            print(f"{stage}: {job}: {fields['status']}", file=sys.stderr, flush=True)
        self.record.add(stage, job, fields)
        self._all.merge(self.record)
        self._all.write(self._folder / "results.json")
        (self._folder / "results.md").write_text(page.markdown(self._all), encoding="utf-8")

    def keep_logs(self, stage: str, logs: dict[str, str]) -> None:
        text = "".join(f"==== {job}\n{log}\n" for job, log in logs.items() if log.strip())
        (self._folder / f"{stage}.log").write_text(text, encoding="utf-8")


def run_stage(name: str, jobs: list[Job], setting: Setting, seconds: float, out: Results) -> None:
    for job in jobs:
        out.record.add(name, job.name, {"status": "late", "why": "the script was stopped"})
    start = time.monotonic()
    out.keep_logs(name, run_jobs(jobs, setting, seconds, partial(out.add, name)))
    print(f"{name}: took {time.monotonic() - start:.0f} of {seconds:.0f} s", file=sys.stderr)


def main() -> int:
    start, options = time.monotonic(), parse()
    # So that the jobs, some of which may be stopped, are killed on the way out.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("stopped"))
    with tempfile.TemporaryDirectory(prefix="salicon-gpu-", ignore_cleanup_errors=True) as folder:
        work, cores = Path(folder), len(os.sched_getaffinity(0))
        # More than the cores, since jobs wait for the GPU and for the others to pause.
        setting = Setting(work, host.environment(work, options.simulate), False, cores * 3 // 2)
        machine = describe_machine(setting)
        chosen = choose_jobs(options, machine["capability"])
        results = Results(options.output, machine, work)
        budget = options.budget or (DRY_RUN_BUDGET if results.record.simulated else BUDGET)
        if results.record.simulated:
            setting = dataclasses.replace(setting, dry_run=True, patience=DRY_RUN_PATIENCE)
        shares = [STAGES[name].seconds for name in chosen]
        for index, (name, jobs) in enumerate(chosen.items()):
            left = start + budget - CLOSING_SECONDS - time.monotonic()
            seconds = left * shares[index] / sum(shares[index:])
            run_stage(
                name, jobs, setting, min(seconds, LONGEST_STAGE * max(budget, BUDGET)), results
            )
    print(page.digest(results.record))
    statuses = {job["status"] for jobs in results.record.stages.values() for job in jobs.values()}
    return 0 if statuses <= {"passed", "skipped"} else 1


if __name__ == "__main__":
    sys.exit(main())
