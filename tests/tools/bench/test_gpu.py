"""The GPU script, as far as it goes without a GPU."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from bench.gpu_steps import peers, report, timing
from bench.gpu_steps.case import Case
from bench.measure import relative_error

ROOT = Path(__file__).resolve().parents[3]
ABSENT = ["onnx_ir", "onnxruntime", "onnxscript", "pytest", "sklearn", "timm"]


def run_script(root, output, *flags, **options):
    command = [sys.executable, root / "tools/bench/gpu.py", "--output", output, *flags]
    process = subprocess.run(command, capture_output=True, text=True, **options)
    assert process.stdout == (output / "results.md").read_text(), process.stderr
    return process, json.loads((output / "results.json").read_text())


@pytest.mark.slow
def test_bundle_is_small_and_checks_a_model_with_few_packages(cuda, tmp_path):
    archive = tmp_path / "bundle.tar.gz"
    subprocess.run([sys.executable, ROOT / "tools/bench/bundle.py", archive], check=True)
    assert archive.stat().st_size < 60e6
    subprocess.run(["tar", "-xzf", archive], cwd=tmp_path, check=True)
    # A None in sys.modules makes a package look as if it were not installed.
    blocker = f"import sys\nsys.modules.update(dict.fromkeys({ABSENT}))\n"
    (tmp_path / "sitecustomize.py").write_text(blocker)
    checkout = Path(shutil.which("saliconc")).parent
    path = os.pathsep.join(each for each in os.get_exec_path() if Path(each) != checkout)
    environment = os.environ | {"PYTHONPATH": str(tmp_path), "PATH": path}
    probe = subprocess.run([sys.executable, "-c", "import timm"], env=environment)
    assert probe.returncode == 1

    flags = ("--simulate", "--models", "sentence", "--batch", "2")
    bundle = tmp_path / "salicon-gpu"
    process, written = run_script(bundle, tmp_path / "out", *flags, env=environment, cwd=tmp_path)
    print(process.stdout)
    assert process.returncode == 0
    assert written["simulated"]
    assert [result["precision"] for result in written["results"]] == ["fp16", "fp32"]
    for result in written["results"]:
        assert result["correct"]
        assert result["error"] < result["limit"]
        assert "milliseconds" not in result


def test_running_out_of_time_is_recorded_for_every_case(tmp_path):
    process, written = run_script(ROOT, tmp_path, "--simulate", "--budget", "10.5")
    assert process.returncode == 1
    assert len(written["results"]) == 12
    for result in written["results"]:
        assert not result["correct"]
        assert "export" in result["failures"]
    assert "it was stopped" in process.stdout


def test_report_names_the_card_and_keeps_times_beside_a_failed_peer(tmp_path):
    case = Case(tmp_path, "sentence", "fp16", batch=1, simulate=False)
    case.record(device="Some card", correct=True, error=2e-4, limit=1e-2)
    case.record(milliseconds={"Salicon": 0.25}, engine_errors={"Peer": float("inf")})
    case.record_failure("Peer", "it\nfailed")
    text = report.write([case], tmp_path)
    assert text.startswith("Some card.")
    assert "| sentence | fp16 | yes | 2.0e-04 | 1.0e-02 | 0.250 |" in text
    assert "- sentence in fp16, Peer: it failed" in text
    assert "Infinity" not in (tmp_path / "results.json").read_text()


def test_engine_that_fails_or_is_wrong_is_not_timed_and_the_rest_are(tmp_path, monkeypatch):
    monkeypatch.setattr(timing, "burst", lambda engine, runs: [2.0])
    case = Case(tmp_path, "sentence", "fp32", batch=1, simulate=False)
    case.record(limit=1e-4)
    np.savez(case.arrays_file, output=np.ones(3))
    makers = {
        "broken": lambda: 1 / 0,
        "wrong": lambda: lambda: torch.zeros(3),
        "right": lambda: lambda: torch.ones(3),
    }
    timing.time_engines(case, makers)
    assert case.read()["milliseconds"] == {"right": 2.0}
    assert list(case.read()["failures"]) == ["broken", "wrong"]


@pytest.mark.parametrize("model", ["discriminator", "sentence"])
def test_fp16_peer_takes_and_returns_what_the_fp32_one_does(tmp_path, model):
    outputs = []
    for precision in ("fp16", "fp32"):
        peer, inputs = peers.eager(Case(tmp_path, model, precision, 1, simulate=True), "cpu")
        outputs.append(peer(*inputs.values()))
    assert outputs[0].dtype == torch.float32
    assert 0 < relative_error(*(output.numpy() for output in outputs)) < 1e-2
