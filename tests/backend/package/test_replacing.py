"""Compiling onto files that are already there."""

import fcntl
import stat
import subprocess
import time
from pathlib import Path

import salicon
from support import compile_library, to_file
from support.tiny_models import STEP


def waits_for_a_lock(process):
    lines = Path("/proc/locks").read_text().splitlines()
    return any("->" in line and str(process.pid) in line.split() for line in lines)


def test_compiles_to_one_path_take_turns_to_put_their_files_in_place(tmp_path):
    model, library = to_file(STEP, tmp_path), tmp_path / "libx.so"
    with (tmp_path / ".salicon-lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        flags = "--target=cpu", "--weights=external"
        process = subprocess.Popen(["saliconc", model, "-o", library, *flags])
        while not waits_for_a_lock(process):
            assert process.poll() is None
            time.sleep(0.01)
        assert not library.exists()
        assert not (tmp_path / "x.weights").exists()
    assert process.wait() == 0
    assert {each.name for each in tmp_path.iterdir()} == {
        "model.onnx",
        "libx.so",
        "x.h",
        "x.weights",
    }
    assert salicon.load(library).run({"x": [[1]]})[0] == 5


def test_private_weights_stay_private(tmp_path):
    (tmp_path / "x.weights").touch(0o600)
    compile_library(STEP, "cpu", tmp_path / "libx.so", "--weights=external")
    assert stat.S_IMODE((tmp_path / "x.weights").stat().st_mode) == 0o600
