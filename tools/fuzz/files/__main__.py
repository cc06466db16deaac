"""Runs each libFuzzer program on its seeds, and on what earlier runs added to them."""

import argparse
import subprocess
import sys
from pathlib import Path

from fuzz.files.seeds import SEEDS


def fuzz(programs: Path, name: str, seconds: int) -> bool:
    corpus = programs / "corpus" / name
    corpus.mkdir(parents=True, exist_ok=True)
    for index, seed in enumerate(SEEDS[name]()):
        (corpus / f"seed{index}").write_bytes(seed)
    log = programs / f"{name}.log"
    flags = [f"-max_total_time={seconds}", "-timeout=30", f"-artifact_prefix={programs}/{name}-"]
    with log.open("w") as stream:
        command = [str(programs / name), str(corpus), *flags]
        passed = subprocess.run(command, stderr=stream, check=False).returncode == 0
    print(f"{name}: {'no finding' if passed else 'a finding'}; see {log}", flush=True)
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", type=Path, help="the sanitised build's folder fuzz/")
    parser.add_argument("--minutes", type=float, default=20, help="for each (default: 20)")
    parser.add_argument("--only", choices=SEEDS, action="append", help="may be repeated")
    arguments = parser.parse_args()
    seconds = max(round(60 * arguments.minutes), 1)
    verdicts = [fuzz(arguments.programs, name, seconds) for name in arguments.only or SEEDS]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
