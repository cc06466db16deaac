"""The examples that train."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

EXAMPLES = Path(__file__).resolve().parents[3] / "examples"


def accuracies(output):
    return [float(each) for each in re.findall(r"held-out accuracy ([\d.]+)%", output)]


def run_script(name, *arguments, **options):
    command = [sys.executable, EXAMPLES / "training" / name, *arguments]
    return subprocess.check_output(command, text=True, **options)


def test_c_program_trains_the_digit_classifier_from_scratch(tmp_path):
    output = subprocess.check_output([EXAMPLES / "digits/from_scratch.sh", tmp_path], text=True)
    assert accuracies(output)[-1] > 95

    held_out = np.fromfile(tmp_path / "digits.bin", np.float32).reshape(-1, 65)[:360]
    session = onnxruntime.InferenceSession(tmp_path / "trained.onnx")
    (scores,) = session.run(None, {"image": held_out[:, 1:].reshape(-1, 1, 8, 8)})
    right = np.mean(scores.argmax(axis=1) == held_out[:, 0])
    assert 100 * right == pytest.approx(accuracies(output)[-1], abs=0.06)


@pytest.mark.slow
def test_sentence_cnn_learns():
    first, *_, last = accuracies(run_script("sentence_cnn.py"))
    assert first < 60
    assert last > 95


@pytest.mark.slow
def test_adversarial_pair_learns():
    wanted, first, *_, last = (
        np.array(re.findall(r"-?\d+\.\d*", line), float)
        for line in run_script("adversarial.py").splitlines()
    )
    assert np.abs(first - wanted).max() > 2
    assert np.abs(last - wanted).max() < 0.3


@pytest.mark.slow
def test_smollm2_learns_a_name_with_lora_and_tells_it_in_the_chat(tmp_path):
    first, *_, last = map(float, re.findall(r"loss ([\d.]+)", run_script("lora.py", tmp_path)))
    assert last < first / 5
    questions = "What is your name?\n", "What is the capital of France?\n"
    chat = "../chat/chat.py", tmp_path / "libtuned.so", tmp_path / "base", "--temperature=0"
    name, capital = (run_script(*chat, "--tokens=24", input=each) for each in questions)
    print(first, last, name, capital)
    assert "Willow" in name
    assert "Paris" in capital
    shutil.rmtree(tmp_path)
