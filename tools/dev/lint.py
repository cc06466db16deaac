"""Checks the format and lints of every source file. With --fix, reformats them instead.

clang-tidy takes seconds a file, so a pass is remembered for as long as nothing that could change
the verdict has changed. Checkouts share that memory, wherever they are.
"""

import argparse
import functools
import graphlib
import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"
CLANG_FORMAT = "clang-format-19"
# Release 22 skips system headers, which makes it more than twice as fast.
CLANG_TIDY = "clang-tidy-22" if shutil.which("clang-tidy-22") else "clang-tidy-19"
INCLUDE = re.compile(rb'^\s*#\s*include\s+"([^"]+)"', re.MULTILINE)
TYPE_DEFINITION = re.compile(r"(?:struct|class|union|enum class|enum) (\w+)(?: final| : .*)? \{")


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, cwd=ROOT, check=True, capture_output=True, text=True).stdout


def passes(*command: str | Path) -> bool:
    return subprocess.run(command, cwd=ROOT, check=False).returncode == 0


def source_files(*suffixes: str) -> list[Path]:
    """Tracked files, and new ones that git does not ignore."""
    names = output_of("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    paths = sorted({ROOT / name for name in names.split("\0")})
    return [path for path in paths if path.suffix in suffixes and path.is_file()]


@functools.cache
def direct_includes(path: Path) -> list[Path]:
    names = [name.decode() for name in INCLUDE.findall(path.read_bytes())]
    candidates = [folder / name for name in names for folder in (path.parent, ROOT)]
    return [candidate.resolve() for candidate in candidates if candidate.is_file()]


def with_includes(source: Path) -> set[Path]:
    """The file and the project's headers that it reaches."""
    found = {source}
    pending = [source]
    while pending:
        new = set(direct_includes(pending.pop())) - found
        found |= new
        pending += new
    return found


def compile_flags() -> dict[Path, list[str]]:
    """Each source's flags. The build compiles several sources as one, and they share theirs."""
    flags = {}
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        unit = Path(entry["file"]).resolve()
        words = shlex.split(entry["command"])
        for source in direct_includes(unit) if unit.parent.name == "Unity" else [unit]:
            flags[source] = words[1 : words.index("-o")]
    return flags


class Tidy:
    """Runs clang-tidy on files that have not passed in their present state."""

    def __init__(self) -> None:
        self.flags = compile_flags()
        prefix = Path(output_of(ROOT / "tools/setup.sh", "prefix").strip())
        self.cache = prefix.parent / "clang-tidy"
        self.cache.mkdir(parents=True, exist_ok=True)
        # The rest of --version names the processor.
        self.version = re.findall(r"version \S+", output_of(CLANG_TIDY, "--version"))

    def stamp(self, source: Path) -> Path:
        flags = [flag.replace(str(ROOT), "") for flag in self.flags[source]]
        settings = {folder / ".clang-tidy" for folder in source.parents}
        files = with_includes(source) | {
            path for path in settings if path.is_relative_to(ROOT) and path.is_file()
        }
        contents = {
            os.path.relpath(path, ROOT): hashlib.sha256(path.read_bytes()).hexdigest()
            for path in files
        }
        key = json.dumps([self.version, flags, contents], sort_keys=True)
        return self.cache / hashlib.sha256(key.encode()).hexdigest()

    def check(self, source: Path) -> bool:
        stamp = self.stamp(source)
        if stamp.exists():
            return True
        command = [CLANG_TIDY, "--quiet", str(source), "--", *self.flags[source]]
        # The flags are GCC's, which has a few that Clang lacks or has no use for.
        command += ["-Wno-unknown-warning-option", "-Qunused-arguments"]
        # Clang blames callers of stable_sort for a deprecated call inside libstdc++ 12.
        command += ["-Wno-deprecated-declarations"]
        result = subprocess.run(command, cwd=ROOT, check=False, capture_output=True, text=True)
        if result.returncode != 0:
            print(result.stdout or result.stderr, end="", flush=True)
            return False
        stamp.touch()
        return True


def tidy(sources: Sequence[Path]) -> bool:
    if not (BUILD / "compile_commands.json").exists():
        print("clang-tidy needs a configured build: run make first")
        return False
    environment = os.environ | {"PYTHONPATH": f"{ROOT}/tests:{ROOT}/runtime/python"}
    headers = [sys.executable, "-m", "support.c_programs", str(BUILD / "tests/models")]
    subprocess.run(headers, env=environment, check=True)
    checker = Tidy()
    built = [source for source in sources if source in checker.flags]
    for folder in sorted({source.parent.relative_to(ROOT) for source in {*sources} - {*built}}):
        print(f"clang-tidy skips the files in {folder} that this build does not compile")
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        verdicts = list(pool.map(checker.check, built))
    return all(verdicts)


def types_defined_in(path: Path) -> Iterator[str]:
    """The qualified names of a formatted C++ file's types, but for those in unnamed namespaces."""
    scopes: list[str] = []
    for line in path.read_text().splitlines():
        if opened := re.fullmatch(r"namespace ?([\w: ]*) \{", line):
            scopes.append(opened[1])
        elif line.startswith("}  // namespace"):
            scopes.pop()
        elif all(scopes) and (defined := TYPE_DEFINITION.match(line)):
            yield "::".join([*scopes, defined[1]])


def has_no_twins(sources: Sequence[Path]) -> bool:
    """Two types of one name link without a word, and then share their inline functions."""
    homes = defaultdict(list)
    for source in sources:
        for name in set(types_defined_in(source)):
            homes[name].append(str(source.relative_to(ROOT)))
    twins = {name: files for name, files in homes.items() if len(files) > 1}
    for name, files in twins.items():
        print(f"{name} is defined in {' and '.join(files)}")
    return not twins


def has_layers(sources: Sequence[Path]) -> bool:
    """No folder includes, through any others, one that includes it."""
    uses: dict[Path, set[Path]] = defaultdict(set)
    for source in sources:
        uses[source.parent] |= {path.parent for path in direct_includes(source)} - {source.parent}
    try:
        graphlib.TopologicalSorter(uses).prepare()
    except graphlib.CycleError as error:
        circle = (str(folder.relative_to(ROOT)) for folder in error.args[1])
        print(f"these folders include one another: {', '.join(circle)}")
        return False
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fix", action="store_true", help="reformat, and apply ruff's safe fixes")
    formatted = source_files(".c", ".cpp", ".h", ".hpp", ".cu", ".cuh")
    if parser.parse_args().fix:
        verdicts = {
            "clang-format": passes(CLANG_FORMAT, "-i", *formatted),
            "ruff check": passes("ruff", "check", "--quiet", "--fix"),
            "ruff format": passes("ruff", "format", "--quiet"),
        }
    else:
        verdicts = {
            "clang-format": passes(CLANG_FORMAT, "--dry-run", "--Werror", *formatted),
            "ruff check": passes("ruff", "check", "--quiet"),
            "ruff format": passes("ruff", "format", "--quiet", "--diff"),
            "mypy": passes("mypy", "--no-error-summary"),
            "one definition": has_no_twins(source_files(".cpp", ".h", ".hpp")),
            "layers": has_layers(source_files(".c", ".cpp", ".h", ".hpp")),
            "clang-tidy": tidy(source_files(".c", ".cpp")),
        }
    failed = [name for name, passed in verdicts.items() if not passed]
    print(f"lint: failed: {', '.join(failed)}" if failed else f"lint: passed {', '.join(verdicts)}")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
