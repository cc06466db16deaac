"""Measures the named sections into docs/results.json, and writes the pages that quote it."""

import argparse
import importlib.metadata
import os
import platform
import re
import subprocess
import sys
from pathlib import Path

from bench.engines import ROOT
from bench.results import page
from bench.results.record import Record, Table, rows_in
from bench.results.sections import SECTIONS, Benchmark

RECORD = ROOT / "docs/results.json"
PAGE = ROOT / "docs/results.md"
CHART = ROOT / "docs/speed.svg"
README = ROOT / "README.md"
BENCHMARKS = {name: each.benchmark for name, each in SECTIONS.items() if each.benchmark}


def describe_processor(cpuinfo: str) -> tuple[str, str]:
    """Its description, and its widest vectors."""
    facts = dict(re.findall(r"^(.*?)\s*: (.*)", cpuinfo, re.MULTILINE))
    flags = facts.get("flags", "").split()
    vectors = "AVX-512" if "avx512f" in flags else "AVX2" if "avx2" in flags else platform.machine()
    name = "virtual " * ("hypervisor" in flags) + facts.get("model name", "processor")
    return f"{len(os.sched_getaffinity(0))} cores of a {name} with {vectors}", vectors


def measure(section: str, benchmark: Benchmark, exports: Path) -> Table:
    """Each benchmark has a process of its own, so that none inherits another's threads."""
    versions = {peer: importlib.metadata.version(peer) for peer in benchmark.peers}
    hardware, vectors = describe_processor(Path("/proc/cpuinfo").read_text())
    script = f"tools/bench/{benchmark.arguments}"
    command = [sys.executable, *script.split()]
    if benchmark.takes_exports:
        command.append(f"--exports={exports.absolute()}")
    if (section, vectors) == ("speed", page.HEADLINE_VECTORS):
        command.append(f"--chart={CHART}")
    print(f"python {script}", flush=True)
    output = subprocess.check_output(command, cwd=ROOT, text=True)
    print(output)
    commit = subprocess.check_output(["git", "rev-parse", "--short", "HEAD"], cwd=ROOT, text=True)
    rows = rows_in(output)
    return Table(section, f"python {script}", hardware, vectors, rows, versions, commit.strip())


def write_pages(record: Record) -> None:
    PAGE.write_text(page.results(record))
    README.write_text(page.with_headlines(README.read_text(), record))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.results", description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"all, or any of {', '.join(BENCHMARKS)}")
    parser.add_argument(
        "--exports", type=Path, default=ROOT / "build/exports", help="keeps the ONNX files"
    )
    options = parser.parse_args()
    sections = list(BENCHMARKS) if options.sections == ["all"] else options.sections
    if unknown := [name for name in sections if name not in BENCHMARKS]:
        parser.error(f"unknown sections: {', '.join(unknown)}; there are {', '.join(BENCHMARKS)}")
    record = Record.read(RECORD)
    write_pages(record)
    for name in sections:
        try:
            record.add(measure(name, BENCHMARKS[name], options.exports))
        except importlib.metadata.PackageNotFoundError as error:
            sys.exit(f"error: {error.name} is not installed\n  try: tools/setup.sh bench")
        except subprocess.CalledProcessError:
            sys.exit(f"error: the benchmark failed, and the section '{name}' is as it was")
        record.write(RECORD)
        write_pages(record)


if __name__ == "__main__":
    main()
