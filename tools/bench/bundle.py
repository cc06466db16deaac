"""Packs what gpu.py needs into one archive, laid out as a built checkout is."""

import argparse
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(ROOT / "tools"), str(ROOT / "runtime/python")]

from bench.gpu_check.jobs import machine  # noqa: E402

PROGRAMS = (
    "build/bin/saliconc",
    "build/lib/gpusim/libcuda.so.1",
    "build/lib/libsalicon_ort.so",
    "runtime/python/salicon/_call.abi3.so",
)
SOURCES = (
    "pyproject.toml",
    "examples",
    "runtime",
    "tests",
    "tools/bench",
    "tools/fuzz",
    "tools/gpusim/gpusim.h",
    "tools/model_zoo",
)
# A machine with a C++ compiler has these, and its PyTorch must go on using its own copies.
SYSTEM_LIBRARY = re.compile(r"lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+|z|zstd)\.so")


def other_libraries(program: Path) -> dict[str, Path]:
    listing = subprocess.check_output(["ldd", program], text=True)
    found = re.findall(r"(\S+) => (/.*) \(0x", listing)
    return {name: Path(path) for name, path in found if not SYSTEM_LIBRARY.match(name)}


def copy_stripped(source: Path, destination: Path) -> None:
    destination.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run(["strip", "--strip-unneeded", source, "-o", destination], check=True)


def copy_sources(folder: Path) -> None:
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", *SOURCES]
    for name in subprocess.check_output(command, cwd=ROOT, text=True).split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    (folder / machine.BUNDLED_COMMIT).write_text(machine.commit())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("archive", type=Path, help="the .tar.gz file to write")
    path = parser.parse_args().archive
    if missing := [name for name in PROGRAMS if not (ROOT / name).exists()]:
        sys.exit(f"error: there is no {missing[0]}\n  run make on a machine with nvcc")
    with tempfile.TemporaryDirectory(prefix="salicon-bundle-") as temporary:
        folder = Path(temporary, "salicon-gpu")
        for name in PROGRAMS:
            copy_stripped(ROOT / name, folder / name)
            for library, source in other_libraries(ROOT / name).items():
                copy_stripped(source, folder / "build/lib/salicon" / library)
        copy_sources(folder)
        with tarfile.open(path, "w:gz", compresslevel=1) as archive:
            archive.add(folder, folder.name)
    print(f"wrote {path} ({path.stat().st_size / 1e6:.1f} MB)")


if __name__ == "__main__":
    main()
