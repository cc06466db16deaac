"""Makes a GPU's results the project's record, and writes their page of the manual."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from bench.gpu_check import page
from bench.gpu_check.host import ROOT
from bench.gpu_check.record import Record

RECORD = ROOT / "docs/gpu-record.json"
PAGE = ROOT / "docs/gpu-results.md"


def merged(paths: Sequence[Path]) -> Record:
    """A job's last results replace its earlier ones."""
    records = [Record.read(path) for path in paths]
    for path, record in zip(paths, records, strict=True):
        if record.simulated:
            raise ValueError(f"{path} is from the simulator, and only a GPU's results are kept")
        if record.machine["card"] != records[0].machine["card"]:
            raise ValueError(f"{path} is from another card than {paths[0]}")
        records[0].merge(record)
    return records[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", nargs="+", type=Path, help="each run's results.json, in order")
    try:
        record = merged(parser.parse_args().results)
    except (OSError, ValueError) as error:
        sys.exit(f"error: {error}")
    record.write(RECORD)
    PAGE.write_text(page.markdown(record), encoding="utf-8")
    print(f"wrote {RECORD.relative_to(ROOT)} and {PAGE.relative_to(ROOT)}")


if __name__ == "__main__":
    main()
