"""A library has a plan for each architecture, and a GPU takes its own."""

import ctypes
import json
import re

import numpy as np
import pytest

import salicon
from salicon._abi import Info
from support import compile_library, reference_outputs, relative_error, saliconc
from support.counted import random_inputs, with_weights
from support.tiny_models import PICK

# The plans pack `w` differently, and can share `table`.
LAYER = with_weights(
    """g (float[64, 128] x) => (float[] y) {
        product = MatMul(x, w)
        y = Add(product, table)
    }""",
    w=(128, 96),
    table=(64, 96),
)
INPUTS = random_inputs(x=(64, 128))


def build(cuda, folder, *flags, model=LAYER):
    report = folder / "report.json"
    library = compile_library(model, cuda, folder / "liblayer.so", "--report", report, *flags)
    return library, json.loads(report.read_text())


def run_on(gpu, library, monkeypatch):
    """Checks the result, and returns the run's counters, with what the model had allocated."""
    monkeypatch.setenv("SALICON_SIM_ARCH", gpu)
    simulator = salicon.Simulator()
    before = simulator.counters()["live_bytes"]
    with salicon.load(library, simulate=True) as model:
        simulator.reset_counters()
        (y,) = model.run(INPUTS)
        counters = simulator.counters()
    assert relative_error(y, reference_outputs(LAYER, INPUTS)[0]) < 1e-2
    return counters | {"allocated_bytes": counters["live_bytes"] - before}


@pytest.mark.parametrize("weights", ["embedded", pytest.param("external", marks=pytest.mark.slow)])
def test_an_old_gpu_in_the_list_leaves_a_new_one_its_tensor_cores(
    cuda, tmp_path, monkeypatch, weights
):
    flags = ["--arch=sm_75,sm_90", "--precision=bf16", f"--weights={weights}"]
    library, report = build(cuda, tmp_path, *flags)
    old, new = report["plans"]
    assert (old["arch"], new["arch"], report["arch"]) == ("sm_75", "sm_90", "sm_75,sm_90")
    for gpu, plan in (("sm_75", old), ("sm_89", old), ("sm_90", new), ("sm_120", new)):
        counters = run_on(gpu, library, monkeypatch)
        assert (counters["tensor_core_flops"] > 0) == (plan is new)
        assert counters["allocated_bytes"] == plan["total_bytes"] <= report["total_bytes"]

    (table,) = (each for each in new["buffers"] if each.get("parameters") == ["table"])
    assert report["host_bytes"] <= old["weights_bytes"] + new["weights_bytes"] - table["bytes"]
    stated = ctypes.CDLL(str(library)).layer_info
    stated.restype = ctypes.POINTER(Info)
    for size in ("weights_bytes", "arena_bytes", "state_bytes"):
        assert getattr(stated().contents, size) == max(old[size], new[size]) == report[size]
    described = saliconc("inspect", library).stdout
    assert re.findall(r"plan +(\w+)", described) == ["sm_75", "sm_90"] * 2


@pytest.mark.slow
def test_only_an_sm_90_takes_the_plan_for_sm_90a(cuda, tmp_path, monkeypatch):
    library, report = build(cuda, tmp_path, "--arch=sm_90a,sm_80", "--precision=fp16")
    assert [plan["arch"] for plan in report["plans"]] == ["sm_80", "sm_90a"]
    for gpu, index in (("sm_80", 0), ("sm_90", 1), ("sm_120", 0)):
        counters = run_on(gpu, library, monkeypatch)
        assert counters["allocated_bytes"] == report["plans"][index]["total_bytes"]


def test_architectures_whose_kernels_are_the_same_share_a_plan(cuda, tmp_path):
    _, report = build(cuda, tmp_path, "--arch=sm_80,sm_86", model=PICK)
    assert report["arch"] == "sm_80,sm_86" and "plans" not in report


@pytest.mark.slow
def test_a_checkpoint_passes_between_plans(cuda, tmp_path, monkeypatch):
    flags = ["--arch=sm_75,sm_90", "--precision=bf16", "--loss=mse", "--train=adam"]
    flags += ["--trainable=w"]
    library, report = build(cuda, tmp_path, *flags)
    assert len(report["plans"]) == 2
    losses = {}
    for gpu in ("sm_75", "sm_90"):
        monkeypatch.setenv("SALICON_SIM_ARCH", gpu)
        with salicon.load(library, simulate=True) as model:
            inputs = INPUTS | {model.inputs[1].name: np.zeros((64, 96), np.float32)}
            first = model.run(inputs)[0]
            if gpu == "sm_75":
                model.save_checkpoint(tmp_path / "step.safetensors")
            else:
                model.load_checkpoint(tmp_path / "step.safetensors")
            losses[gpu] = first, model.run(inputs)[0]
    np.testing.assert_allclose(losses["sm_75"], losses["sm_90"], rtol=1e-2)
    assert np.all(losses["sm_90"][1] != losses["sm_90"][0])


def test_a_memory_limit_holds_for_every_plan(cuda, tmp_path):
    flags = ["--arch=sm_75,sm_90", "--precision=bf16", "--memory-limit=1KiB"]
    with pytest.raises(AssertionError, match="that is for sm_75"):
        build(cuda, tmp_path, *flags)
