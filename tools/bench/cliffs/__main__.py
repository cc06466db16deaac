"""Looks for operators that are far slower than they need be. docs/performance.md has the method."""

import argparse
import re
import sys
from collections.abc import Sequence

import salicon
from bench.cliffs.floors import print_floors
from bench.cliffs.subject import CASES
from bench.cliffs.times import print_times
from bench.floors.gpus import known_gpus


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.cliffs", description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for names")
    parser.add_argument("--list", action="store_true", help="prints the names, and runs nothing")
    parser.add_argument("--gpu", help="prints floors on a GPU such as H100, and not CPU times")
    options = parser.parse_args(arguments)
    try:
        names = [name for name in CASES if re.search(options.pattern, name)]
    except re.error as error:
        parser.error(f"the pattern is no regular expression: {error}")
    if not names:
        parser.error("no case matches the pattern; --list prints their names")
    if options.gpu and options.gpu not in known_gpus():
        parser.error(f"unknown GPU: {options.gpu}; there are {', '.join(known_gpus())}")
    try:
        if options.list:
            print(*names, sep="\n")
        elif options.gpu:
            print_floors(names, known_gpus()[options.gpu])
        else:
            print_times(names)
    except salicon.Error as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
