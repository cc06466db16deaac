"""A library never takes its host down. test_c_interface.py has wrong tensors and no driver."""

import subprocess

import numpy as np
import pytest

import salicon
from support import compile_library, compile_model, saliconc
from support.tiny_models import PICK

DIVIDE = """
divide ({0}[20] a, {0}[20] b) => ({0}[20] quotient, {0}[20] modulus, {0}[20] remainder) {{
    quotient = Div(a, b)
    modulus = Mod(a, b)
    remainder = Mod <fmod = 1> (a, b)
}}"""

# Each operator reads or writes at its own input's indices.
INDEXED = """
indexed (float[4] x, int64[1] gather, int64[1] elements, int64[1, 1] nd, int64[1] scatter,
         int64[1, 1] scatter_nd) => (float[1] a, float[1] b, float[1] c, float[4] d, float[4] e)
    <float[1] update = {9}> {
    a = Gather(x, gather)
    b = GatherElements(x, elements)
    c = GatherND(x, nd)
    d = ScatterElements(x, scatter, update)
    e = ScatterND(x, scatter_nd, update)
}"""

# It goes on for as long as the total is under the limit.
WHILE = """
grow (float limit) => (float total, float[?] totals)
    <float zero = {0}, float one = {1}, bool yes = {1}> {
    total, totals = Loop ("", yes, zero) <body = iteration (int64 i, bool on, float sum)
        => (bool more, float next, float seen) {
        next = Add(sum, one)
        seen = Identity(next)
        more = Less(next, limit)
    }>
}"""


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_integer_division_never_traps(target, dtype):
    least = np.iinfo(dtype).min
    a, b = (np.array(row * 5, dtype) for row in ([7, least, 0, -7], [0, -1, 0, 2]))
    with compile_model(DIVIDE.format(dtype), target) as model:
        results = [result.tolist() for result in model.run({"a": a, "b": b})]
    assert results == [[0, least, 0, -3] * 5, [0, 0, 0, 1] * 5, [0, 0, 0, -1] * 5]


def test_an_index_out_of_range_names_its_node_and_spoils_no_later_run(target):
    good = {"x": [1, 2, 3, 4], "gather": [0], "elements": [1], "nd": [[2]], "scatter": [3]}
    good["scatter_nd"] = [[-4]]
    nodes = ["Gather 'a'", "GatherElements 'b'", "GatherND 'c'", "ScatterElements 'd'"]
    with compile_model(INDEXED, target) as model:
        for name, node in zip(list(good)[1:], [*nodes, "ScatterND 'e'"], strict=True):
            for index in (4, -5, 2**32, 2**63 - 1, -(2**63)):
                with pytest.raises(salicon.Error, match=node) as raised:
                    model.run(good | {name: np.full_like(good[name], index)})
                assert raised.value.status == salicon.Status.CHECK_FAILED
            results = [result.tolist() for result in model.run(good)]
            assert results == [[1], [2], [3], [1, 2, 3, 9], [9, 2, 3, 4]]


def test_a_loop_past_its_bound_is_a_status_and_spoils_no_later_run(target):
    with compile_model(WHILE, target, "--dim", "totals=0..6") as model:
        with pytest.raises(salicon.Error, match="Loop 'total'") as raised:
            model.run({"limit": np.inf})
        assert raised.value.status == salicon.Status.BOUND_EXCEEDED
        assert model.run({"limit": 6})[1].tolist() == [1, 2, 3, 4, 5, 6]


def test_each_failed_allocation_or_driver_call_is_a_status_and_leaks_nothing(run, target):
    status, errors = run(target, "allocations")
    assert status == 0, errors


def test_a_fork_harms_neither_process(run, target):
    status, errors = run(target, "forks")
    assert status == 0, errors


def test_a_library_can_be_opened_and_closed_repeatedly(run, target):
    assert run(target, "reloads") == (0, "")


def test_threads_follow_the_affinity_and_sleep_when_idle(run):
    assert run("cpu", "idle") == (0, "")


@pytest.mark.parametrize("kind", ["cpu", pytest.param("cuda", marks=pytest.mark.slow)])
def test_many_runs_from_many_threads_are_identical_and_take_no_more_memory(run, request, kind):
    assert run(kind if kind == "cpu" else request.getfixturevalue(kind), "soak") == (0, "")


@pytest.fixture(scope="module")
def for_sm_80(cuda, tmp_path_factory):
    library = tmp_path_factory.mktemp("sm_80") / "libpick.so"
    return compile_library(PICK, cuda, library, "--arch", "sm_80")


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [
        ("SALICON_SIM_ARCH", "sm_75", "needs sm_80 or later, and the GPU is sm_75"),
        ("SALICON_SIM_DRIVER", "11080", "the driver is for CUDA 11.8\n  try: update the driver\n"),
        ("SALICON_SIM_ARCH", "none", "try: check CUDA_VISIBLE_DEVICES"),
    ],
)
def test_the_wrong_gpu_or_driver_is_refused(for_sm_80, monkeypatch, variable, value, message):
    monkeypatch.setenv(variable, value)
    assert message in saliconc("run", for_sm_80, "--simulate", status=1).stderr


def test_a_driver_too_old_to_have_the_functions_is_called_old(for_sm_80, tmp_path, monkeypatch):
    source = "int cuDriverGetVersion(int* version) { *version = 11040; return 0; }"
    command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "libcuda.so.1"]
    subprocess.run(command, input=source, text=True, check=True)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    assert "the driver is for CUDA 11.4" in saliconc("run", for_sm_80, status=1).stderr
