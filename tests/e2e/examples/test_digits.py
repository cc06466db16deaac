"""`make demo`, and the network that it ships."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import load_digits

from support import compile_model, has_gpu

DIGITS = Path(__file__).resolve().parents[3] / "examples/digits"
LABEL = re.search(r"A handwritten (\d)", (DIGITS / "sample.pgm").read_text())[1]


def run_demo(folder, environment=None):
    return subprocess.check_output([DIGITS / "demo.sh", folder], env=environment, text=True)


@pytest.fixture(scope="module")
def without_nvcc(tmp_path_factory):
    """The demo's folder and output, from a PATH with links to every program but nvcc."""
    folder = tmp_path_factory.mktemp("demo")
    programs = tmp_path_factory.mktemp("bin")
    folders = reversed(os.get_exec_path())
    found = {path.name: path.absolute() for each in folders for path in Path(each).glob("*")}
    for name in found.keys() - {"nvcc"}:
        (programs / name).symlink_to(found[name])
    return folder, run_demo(folder, {"PATH": str(programs)})


def test_demo_names_the_digit_on_both_targets(cuda, tmp_path):
    output = run_demo(tmp_path)
    assert f"On the CPU: the digit is {LABEL}," in output
    assert f"On the {'GPU' if has_gpu() else 'simulator'}: the digit is {LABEL}," in output


def test_demo_says_that_cuda_is_skipped_without_nvcc(without_nvcc):
    _, output = without_nvcc
    assert f"On the CPU: the digit is {LABEL}," in output
    assert "CUDA was skipped" in output


@pytest.mark.parametrize("text", ["", "P5 8 8 16", "P2 4 4 16", "P2 8 8 16 1 2 3", "P2 8 8 0"])
def test_program_refuses_other_images(without_nvcc, tmp_path, text):
    (tmp_path / "bad.pgm").write_text(text)
    command = [without_nvcc[0] / "cpu/classify", tmp_path / "bad.pgm"]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 1
    assert "is not a plain PGM file" in process.stderr


def check_network(path):
    assert path.stat().st_size < 300_000
    digits = load_digits()
    images = (digits.images / 16).astype(np.float32).reshape(-1, 1, 1, 8, 8)
    with compile_model(path, "cpu", threads=1) as model:
        answers = [model.run({"image": image})[0].argmax() for image in images]
    assert np.mean(answers == digits.target) > 0.98


def test_shipped_network_is_small_and_reads_real_digits():
    check_network(DIGITS / "digits.onnx")


@pytest.mark.slow
def test_training_script_makes_such_a_network_and_the_same_sample(tmp_path):
    subprocess.run([sys.executable, shutil.copy(DIGITS / "train.py", tmp_path)], check=True)
    check_network(tmp_path / "digits.onnx")
    assert (tmp_path / "sample.pgm").read_text() == (DIGITS / "sample.pgm").read_text()
