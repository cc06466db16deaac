"""The wheel, the tarball and the .deb away from the checkout, and a library on a bare system."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from salicon import cmake_prefix

pytestmark = pytest.mark.slow

ROOT = Path(__file__).resolve().parents[3]
DIGITS = ROOT / "examples/digits"


def assert_compiles_and_runs(programs, folder):
    """With nothing of the checkout or of the set-up in reach. Returns that environment."""
    path = [programs, Path(shutil.which("nvcc")).parent, "/usr/bin", "/bin"]
    alone = {"env": {"PATH": os.pathsep.join(map(str, path)), "HOME": str(folder)}, "cwd": folder}
    shutil.copy(DIGITS / "digits.onnx", folder)
    printed = []
    for target in ("cpu", "cuda"):
        subprocess.run(["saliconc", "digits.onnx", "--target", target], check=True, **alone)
        command = ["saliconc", "run", "libdigits.so", "--simulate"]
        printed.append(subprocess.check_output(command, text=True, **alone))
    cpu, cuda = (list(map(float, re.findall(r"\d+\.?\d*(?:e-\d+)?", each))) for each in printed)
    assert len(cpu) > 5
    assert cuda == pytest.approx(cpu, rel=1e-3)
    return alone


def assert_refers_only_to_itself(prefix):
    provider = subprocess.check_output(["ldd", prefix / "lib/libsalicon_ort.so"], text=True)
    assert "onnxruntime" not in provider and "not found" not in provider
    for binary in ("bin/saliconc", "lib/gpusim/libcuda.so.1"):
        loaded = subprocess.check_output(["ldd", prefix / binary], text=True)
        assert str(ROOT) not in loaded
        assert str(prefix) in re.search(r"libfmt.*", loaded)[0]
        assert all(str(prefix) in each for each in re.findall(r"lib(?:zip|bz2|crypto).*", loaded))


def pack(generator, folder, suffix):
    configuration = cmake_prefix() / "CPackConfig.cmake"
    subprocess.run(["cpack", "--config", configuration, "-G", generator, "-B", folder], check=True)
    (package,) = folder.glob(f"*{suffix}")
    return package


def test_tarball(cuda, tmp_path):
    shutil.unpack_archive(pack("TGZ", tmp_path / "packed", ".tar.gz"), tmp_path / "unpacked")
    (prefix,) = (tmp_path / "unpacked").iterdir()
    assert_refers_only_to_itself(prefix)
    alone = assert_compiles_and_runs(prefix / "bin", tmp_path)
    alone["env"]["PYTHONPATH"] = str(prefix / "lib/python")
    found = subprocess.check_output([sys.executable, "-c", PYTHON], text=True, **alone)
    assert Path(found.strip()) == prefix
    command = ["man", "--warnings", "--local-file", prefix / "share/man/man1/saliconc.1"]
    manual = subprocess.run(command, capture_output=True, text=True)
    assert ("--memory-limit" in manual.stdout, manual.stderr) == (True, "")


def test_deb(cuda, tmp_path):
    package = pack("DEB", tmp_path / "packed", ".deb")
    assert "libc6 (>= " in subprocess.check_output(
        ["dpkg-deb", "-f", package, "Depends"], text=True
    )
    subprocess.run(["dpkg-deb", "-x", package, tmp_path / "root"], check=True)
    assert_compiles_and_runs(tmp_path / "root/usr/bin", tmp_path)


PYTHON = """
import numpy, salicon
image = {"image": numpy.ones((1, 1, 8, 8), numpy.float32)}
cpu, cuda = (
    salicon.load(salicon.compile("digits.onnx", target=target), simulate=True).run(image)[0]
    for target in ("cpu", "cuda")
)
assert abs(cpu - cuda).max() < 1e-5 and abs(cpu.sum() - 1) < 1e-5
print(salicon.cmake_prefix())
"""


def test_wheel(cuda, tmp_path):
    pip = sys.executable, "-m", "pip"
    subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT], check=True)
    (wheel,) = tmp_path.glob("*-cp310-abi3-*.whl")
    python = tmp_path / "venv/bin/python"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", python.parents[1]], check=True)
    subprocess.run([*pip, "--python", python, "install", wheel], check=True)

    alone = assert_compiles_and_runs(python.parent, tmp_path)
    prefix = Path(subprocess.check_output([python, "-c", PYTHON], text=True, **alone).strip())
    assert prefix.is_relative_to(tmp_path)
    assert (prefix / "lib/cmake/Salicon/SaliconConfig.cmake").exists()
    assert_refers_only_to_itself(prefix)


@pytest.mark.skipif(os.geteuid() != 0, reason="debootstrap and chroot need root")
def test_library_runs_on_a_bare_debian(tmp_path):
    root = tmp_path / "root"
    query = ["apt-get", "indextargets", "--format", "$(CODENAME) $(REPO_URI)", "Label: Debian"]
    sources = subprocess.check_output(query, text=True).split()
    if not sources:
        pytest.skip("this machine has no Debian mirror")
    release, mirror = sources[:2]
    # The first stage unpacks the essential packages, and mounts nothing.
    subprocess.run(
        ["debootstrap", "--foreign", "--variant=minbase", release, root, mirror], check=True
    )
    assert not list(root.glob("usr/bin/gcc*")) + list(root.glob("usr/lib/*/libfmt*"))

    subprocess.run([DIGITS / "demo.sh", root / "demo"], check=True)
    shutil.copy(DIGITS / "sample.pgm", root)
    command = [
        "chroot",
        root,
        "env",
        "LD_LIBRARY_PATH=/demo/cpu",
        "/demo/cpu/classify",
        "/sample.pgm",
    ]
    label = re.search(r"A handwritten (\d)", (DIGITS / "sample.pgm").read_text())[1]
    assert subprocess.check_output(command, text=True).startswith(f"the digit is {label},")
