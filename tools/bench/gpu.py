"""Checks the reference models on this machine's GPU, and times them beside PyTorch.

Exits with 1 if a result is wrong or could not be checked. See docs/gpu-check.md.
"""

import argparse
import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "tools"))

from bench.gpu_steps import report  # noqa: E402
from bench.gpu_steps.case import Case  # noqa: E402

# The models that need no download, the ones that matter most first.
MODELS = (
    "resnet50_untrained",
    "resnet18_untrained",
    "mobilenet_v2",
    "generator",
    "discriminator",
    "sentence",
)
PRECISIONS = ("fp16", "fp32")
# Of the time that is left when each starts. What a phase does not use goes to the later ones.
CHECKING_SHARE = 0.5
CACHE_FILLING_SHARE = 0.35
CLOSING_SECONDS = 10


def environment(work: Path) -> dict[str, str]:
    folders = {
        "PATH": [ROOT / "build/bin"],
        "PYTHONPATH": [ROOT / "tools", ROOT / "runtime/python"],
        "LD_LIBRARY_PATH": [ROOT / "build/lib/bundled"],
    }
    paths = {
        name: os.pathsep.join(filter(None, [*map(str, ours), os.environ.get(name)]))
        for name, ours in folders.items()
    }
    # The parallelism is across cases.
    threads = {"OMP_NUM_THREADS": "2", "TORCHINDUCTOR_COMPILE_THREADS": "1"}
    return os.environ | paths | threads | {"TORCHINDUCTOR_CACHE_DIR": str(work / "inductor")}


def attempt(step: str, case: Case, deadline: float) -> str | None:
    """Runs a module of gpu_steps until the deadline at most. Returns why it failed, if it did."""
    seconds = deadline - time.monotonic()
    if seconds <= 0:
        return "no time was left for it"
    print(f"{step}: {case.model} in {case.precision}", file=sys.stderr)
    command = [sys.executable, "-m", f"bench.gpu_steps.{step}", case.to_argument()]
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        process = subprocess.Popen(
            command, stdout=log, stderr=log, env=environment(case.work), start_new_session=True
        )
        try:
            status = process.wait(seconds)
        except subprocess.TimeoutExpired:
            return f"it was stopped after {seconds:.0f} s"
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # With the compilers that it started.
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(1)  # A process that is stuck in the driver does not die.
        log.seek(0)
        last_lines = "\n".join(log.read().splitlines()[-4:])
    return f"exit status {status}: {last_lines}" if status else None


def run(step: str, case: Case, deadline: float) -> None:
    if why := attempt(step, case, deadline):
        case.record_failure(step, why)


def share(fraction: float, deadline: float) -> float:
    """The moment when that fraction of the time until the deadline has gone."""
    now = time.monotonic()
    return now + min(fraction, 1.0) * (deadline - now)


def check_all(cases: Sequence[Case], pool: ThreadPoolExecutor, deadline: float) -> None:
    one_each = {case.model: case for case in cases}
    whys = pool.map(lambda case: attempt("export", case, deadline), one_each.values())
    failed = {model: why for model, why in zip(one_each, whys, strict=True) if why}
    for case in cases:
        if case.model in failed:
            case.record_failure("export", failed[case.model])
    exported = [case for case in cases if case.model not in failed]
    list(pool.map(lambda case: run("check", case, deadline), exported))


def time_all(cases: Sequence[Case], pool: ThreadPoolExecutor, deadline: float) -> None:
    # A failure to fill the cache matters only if it comes again in the timing, which records it.
    filled = share(CACHE_FILLING_SHARE, deadline)
    list(pool.map(lambda case: attempt("peers", case, filled), cases))
    for index, case in enumerate(cases):
        # A case has the GPU to itself, and may take half as much again as an even share.
        run("timing", case, share(1.5 / (len(cases) - index), deadline))


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--precisions", nargs="+", choices=PRECISIONS, default=PRECISIONS)
    parser.add_argument("--batch", type=int, default=1, help="default: 1")
    parser.add_argument("--budget", type=float, default=570, help="in seconds; default: 570")
    parser.add_argument("--output", type=Path, default=Path("build/gpu-results"), metavar="DIR")
    parser.add_argument("--simulate", action="store_true", help="only check, on the simulator")
    options = parser.parse_args()
    if options.batch < 1:
        parser.error("--batch must be at least 1")
    return options


def main() -> int:
    options = parse()
    deadline = time.monotonic() + options.budget - CLOSING_SECONDS
    options.output.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(prefix="salicon-gpu-", ignore_cleanup_errors=True) as work,
        ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool,
    ):
        cases = [
            Case(Path(work), model, precision, options.batch, options.simulate)
            for model in dict.fromkeys(options.models)
            for precision in dict.fromkeys(options.precisions)
        ]
        check_all(cases, pool, deadline if options.simulate else share(CHECKING_SHARE, deadline))
        correct = [case for case in cases if case.read().get("correct")]
        if not options.simulate:
            report.write(cases, options.output)  # In case the machine is taken away.
            time_all(correct, pool, deadline)
        print(report.write(cases, options.output), end="")
    return 0 if correct == cases else 1


if __name__ == "__main__":
    sys.exit(main())
