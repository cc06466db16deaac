"""A matmul or an attention of open shape has kernels for its smaller runs."""

import pytest

from bench.floors.bounds import floor_of
from bench.floors.gpus import known_gpus
from bench.floors.profile import profile_library
from support import compile_model, reference_outputs, require_nvcc
from support.compiler import compile_library
from support.counted import random_inputs, run_counted, with_weights

LAYER = with_weights(
    "g (float[batch, seq, 512] x) => (float[] y) { [down] p = MatMul(x, w)  y = Relu(p) }",
    w=(512, 256),
)
OPEN = "--dim=batch=1..32", "--dim=seq=1..384"


@pytest.fixture(autouse=True)
def _needs_nvcc():
    require_nvcc()


@pytest.mark.parametrize(
    ("precision", "limit"),
    [("model", 1e-5), pytest.param("fp16", 2e-3, marks=pytest.mark.slow)],
)
def test_every_class_is_right_up_to_its_last_row(precision, limit):
    flags = *OPEN, "--arch=sm_80", f"--precision={precision}"
    with compile_model(LAYER, "cuda", *flags, simulate=True) as model:
        (kernel,) = model.report["kernels"]
        seen = set()
        for batch, seq in ((1, 1), (2, 8), (1, 64), (1, 65), (4, 32), (3, 171), (3, 256), (3, 257)):
            inputs = random_inputs(x=(batch, seq, 512))
            counts = run_counted(model, inputs, reference_outputs(LAYER, inputs), limit)
            seen |= {each["name"] for each in counts["kernels"]}
    assert seen >= {each["name"] for each in kernel["guarded"]} and len(seen) > 1


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["model", "fp16"])
def test_one_sentence_has_a_floor_near_that_of_a_library_for_it(tmp_path, precision):
    gpu, inputs = known_gpus()["H100"], random_inputs(x=(1, 128, 512))

    def floor(name, *dimensions):
        library = tmp_path / f"lib{name}.so"
        flags = *dimensions, "--arch=sm_90a", f"--precision={precision}"
        compile_library(LAYER, "cuda", library, *flags)
        launches = profile_library(library, gpu, inputs, counts_only=True)
        return sum(floor_of(launch, gpu).microseconds for launch in launches)

    assert floor("open", *OPEN) < 1.2 * floor("fixed", "--dim=batch=1", "--dim=seq=128")


def test_without_classes_one_kernel_serves_all_sizes():
    model = compile_model(LAYER, "cuda", *OPEN, "--no-size-classes", simulate=True)
    assert "guarded" not in model.report["kernels"][0]
