"""What the simulator and ptxas count for five models in fp16. `pytest -rP` shows the counts."""

import functools
import math

import pytest

from bench.benchmark_set import BENCHMARK_SET
from model_zoo import models
from support import compile_library, compile_model, reference_outputs
from support.counted import run_counted
from support.machine_code import check_machine_code, resources_of

pytestmark = pytest.mark.slow

MOST_KERNELS = {"resnet50": 62, "bert": 96, "vit": 96, "gpt2": 96, "salgan": 38}
# Heads, queries and keys.
SCORES = {"bert": [12, 128, 128], "vit": [12, 197, 197], "gpt2": [12, 128, 128]}
# The elements in all the windows of the first 3x3 convolution of 64 channels.
PATCHES = {"resnet50": 56 * 56 * 64 * 9, "salgan": 192 * 256 * 64 * 9}
ARCHS = ["sm_75", "sm_80", "sm_86", "sm_89", "sm_90", "sm_90a", "sm_100", "sm_120"]
FP16 = "--precision=fp16"


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    """Gives a benchmark's file and its inputs."""

    @functools.cache
    def write(name):
        path = tmp_path_factory.mktemp(name) / "model.onnx"
        return path, BENCHMARK_SET[name].write(path, 1)

    return write


@pytest.mark.parametrize("arch", ["sm_80", "sm_90", "sm_90a"])
@pytest.mark.parametrize("name", MOST_KERNELS)
def test_the_kernels_are_few_and_waste_little(cuda, written, name, arch):
    path, inputs = written(name)
    with compile_model(path, cuda, FP16, f"--arch={arch}", simulate=True) as model:
        counts = run_counted(model, inputs, reference_outputs(path, inputs), 1e-1)
        shapes = [buffer["shape"] for buffer in model.report["buffers"]]
    print(
        f"{name}: error {counts['error']:.1e}, {counts['launches']} kernels,",
        f"{counts.tensor_core_share:.1%} on tensor cores,",
        f"{counts.global_efficiency:.1%} of {counts['global_bytes_moved'] / 1e6:.0f} MB asked for,",
        f"{counts.shared_excess:.3f} of the ideal wavefronts",
    )
    assert counts["launches"] <= MOST_KERNELS[name]
    assert counts.tensor_core_share >= 0.9
    assert counts.global_efficiency >= 0.9
    assert counts.shared_excess <= 1.1
    if name in SCORES:
        assert SCORES[name] not in [shape[-3:] for shape in shapes]
    else:
        assert PATCHES[name] not in map(math.prod, shapes)


@pytest.mark.parametrize("arch", ARCHS)
@pytest.mark.parametrize("name", MOST_KERNELS)
def test_no_kernel_spills(cuda, written, tmp_path, name, arch):
    library = compile_library(written(name)[0], cuda, tmp_path / "lib.so", FP16, f"--arch={arch}")
    usage = resources_of(library)
    print(f"{len(usage)} kernels, up to {max(each[0] for each in usage)} registers")
    assert {(stack, local) for _, stack, local in usage} == {(0, 0)}


# Each open axis's name, its bounds, and the extents at which it is run.
BATCH = ("batch", "1..32", (1, 2))
TOKENS = {0: BATCH, 1: ("tokens", "1..384", (1, 77))}
IMAGES = {0: BATCH, 2: ("height", "32..256", (32, 80)), 3: ("width", "32..256", (48, 112))}
OPEN_AXES = {
    "resnet50": IMAGES,
    "bert": TOKENS,
    "vit": {0: BATCH},
    "gpt2": TOKENS,
    "salgan": IMAGES,
}


@pytest.mark.parametrize("name", OPEN_AXES)
@pytest.mark.parametrize("flags", [[], ["--no-size-classes"]], ids=["own class", "largest class"])
def test_hopper_is_right_at_open_shapes(cuda, tmp_path, name, flags):
    """The runs are small, so their own class may take `mma.sync`."""
    path, axes = tmp_path / "model.onnx", OPEN_AXES[name]
    names = {axis: each[0] for axis, each in axes.items()}
    whole = models.export(BENCHMARK_SET[name].workload, path, batch=2, open_axes=names).inputs
    bounds = [f"--dim={dimension}={bound}" for dimension, bound, _ in axes.values()]
    with compile_model(path, cuda, FP16, "--arch=sm_90a", *bounds, *flags, simulate=True) as model:
        check_machine_code(model.path)
        for run in range(2):
            box = tuple(slice(axes[i][2][run] if i in axes else None) for i in range(max(axes) + 1))
            inputs = {key: array[box].copy() for key, array in whole.items()}
            counts = run_counted(model, inputs, reference_outputs(path, inputs), 1e-1)
            share = counts["warpgroup_flops"] / counts["tensor_core_flops"]
            print(f"{name}: error {counts['error']:.1e}, {share:.1%} by wgmma")
    assert share > 0.5 or not flags
