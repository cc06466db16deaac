"""Runs the CUDA tests of one file."""

import re
import subprocess
import sys
from xml.etree import ElementTree

from bench.gpu_check.host import ROOT
from bench.gpu_check.session import Session, Skipped

NO_TESTS = 5


def check(session: Session, name: str, marks: str) -> None:
    results = session.folder / "results.xml"
    command = [sys.executable, "-m", "pytest", name, "-q", "-m", f"cuda and {marks}"]
    command += ["-p", "no:cacheprovider", f"--basetemp={session.folder / 'pytest'}"]
    command += [f"--junitxml={results}"]
    process = subprocess.run(
        command,
        cwd=ROOT,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )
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
