"""Runs each libFuzzer program on its seeds, and on what earlier runs added to them."""

import argparse
import math
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from fuzz.files.seeds import SEEDS


def write_seeds(programs: Path, name: str) -> Path:
    corpus = programs / "corpus" / name
    corpus.mkdir(parents=True, exist_ok=True)
    for index, seed in enumerate(SEEDS[name]()):
        (corpus / f"seed{index}").write_bytes(seed)
    return corpus


def fuzz(program: Path, corpus: Path, seconds: float) -> bool:
    """libFuzzer counts the wall clock, so on a busy machine it is run again for the remainder."""
    log = program.with_suffix(".log")
    command = [str(program), str(corpus), "-timeout=30", "-print_funcs=0"]
    command.append(f"-artifact_prefix={program}-")
    spent, status = 0.0, 0
    with log.open("w") as stream:
        while spent < seconds and status == 0:
            remainder = f"-max_total_time={math.ceil(seconds - spent)}"
            with subprocess.Popen([*command, remainder], stderr=stream) as process:
                _, status, usage = os.wait4(process.pid, 0)
            spent += usage.ru_utime + usage.ru_stime
    runs = sum(map(int, re.findall(r"^Done (\d+) runs", log.read_text(errors="replace"), re.M)))
    verdict = f"a finding, in {log}" if status else f"no finding in {runs:,} runs"
    print(f"{program.name}: {verdict}, after {spent / 60:.1f} processor minutes", flush=True)
    return status == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", type=Path, help="the sanitised build's folder fuzz/")
    parser.add_argument(
        "--minutes", type=float, default=20, help="of processor time for each (default: 20)"
    )
    parser.add_argument("--only", choices=SEEDS, action="append", help="may be repeated")
    parser.add_argument("--jobs", type=int, default=1, help="programs to run at once")
    arguments = parser.parse_args()
    corpora = {name: write_seeds(arguments.programs, name) for name in arguments.only or SEEDS}
    with ThreadPoolExecutor(arguments.jobs) as pool:
        verdicts = [
            pool.submit(fuzz, arguments.programs / name, corpus, 60 * arguments.minutes)
            for name, corpus in corpora.items()
        ]
    return 0 if all(verdict.result() for verdict in verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
