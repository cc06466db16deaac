"""Runs the CUDA tests of one file."""

import re
import subprocess
import sys
from xml.etree import ElementTree

from bench.gpu_check.host import ROOT
from bench.gpu_check.session import Session, Skipped

NO_TESTS = 5


def _pytest(*arguments: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", *arguments],
        cwd=ROOT,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )


def check(session: Session, name: str, marks: str, shard: int = 0, shards: int = 1) -> None:
    results, marked = session.folder / "results.xml", ("-m", f"cuda and {marks}")
    tests = [name]
    if shards > 1:
        listed = _pytest(name, *marked, "--collect-only", "--verbosity=-1").stdout.splitlines()
        # A file that cannot be collected is run whole, to say why.
        tests = [line for line in listed if line.startswith(f"{name}::")][shard::shards] or tests
    # If a test ends the process, the last line that was printed names it.
    outputs = "--verbosity=1", f"--basetemp={session.folder / 'pytest'}", f"--junitxml={results}"
    process = _pytest(*tests, *marked, *outputs)
    printed = process.stdout + process.stderr
    print(printed, file=sys.stderr)
    cases = list(ElementTree.parse(results).iter("testcase")) if results.exists() else []
    failed = [
        f"{case.get('name')}: {problem.get('message')}"
        for case in cases
        for problem in case.findall("failure") + case.findall("error")
    ]
    passed = sum(len(case) == 0 for case in cases)
    session.record(cases_passed=passed, cases_failed=len(failed))
    if process.returncode in (0, NO_TESTS):
        return
    missing = re.search(r"ModuleNotFoundError: No module named '(\w+)", printed)
    if missing and re.search("ImportError while (importing|loading)", printed):
        raise Skipped(f"{missing[1]} is not installed")
    raise AssertionError("; ".join(line[:200] for line in failed) or printed[-400:])
