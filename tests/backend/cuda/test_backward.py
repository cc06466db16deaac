"""The gradients of convolutions and products on CUDA's tiled kernels."""

import dataclasses

import numpy as np
import pytest
import torch
from onnx import numpy_helper
from torch.nn import functional

from model_zoo import models
from support import compile_model
from support.counted import Counts, random_inputs, run_counted, with_weights

pytestmark = pytest.mark.usefixtures("cuda")

LAYERS = """g (float[batch, 16, 20, 24] x) => (float loss) {
  wide = Conv <pads = [1, 1, 1, 1]> (x, first)
  bent = Tanh (wide)
  small = Conv <pads = [1, 1, 1, 1], strides = [2, 2]> (bent, second)
  squares = Mul (small, small)
  loss = ReduceSum <keepdims = 0> (squares)
}"""


def expected_of(model, x):
    first, second = (
        torch.tensor(numpy_helper.to_array(each), requires_grad=True)
        for each in model.graph.initializer
    )
    bent = functional.conv2d(torch.tensor(x), first, padding=1).tanh()
    loss = functional.conv2d(bent, second, padding=1, stride=2).square().sum()
    loss.backward()
    return [loss.detach().numpy(), first.grad.numpy(), second.grad.numpy()]


def compile_layers(*flags):
    model = with_weights(LAYERS, first=(32, 16, 3, 3), second=(40, 32, 3, 3))
    return model, compile_model(model, "cuda", "--gradients=*", *flags, simulate=True)


def shares_of_sums(report):
    return [each["shape"][1] for each in report["buffers"] if each["name"] == "partial sums"]


@pytest.mark.parametrize(
    ("flags", "schedule", "limit"),
    [
        ([], "register_tiles", 1e-5),
        (["--precision=fp16"], "tensor_cores", 2e-3),
        pytest.param(["--precision=tf32"], "tensor_cores", 2e-3, marks=pytest.mark.slow),
        pytest.param(["--precision=bf16"], "tensor_cores", 2e-2, marks=pytest.mark.slow),
        pytest.param(
            ["--precision=fp16", "--arch=sm_75"], "tensor_cores", 2e-3, marks=pytest.mark.slow
        ),
    ],
)
def test_backward_convolutions_are_tiled_split_and_coalesced(flags, schedule, limit):
    model, compiled = compile_layers("--dim=batch=8", *flags)
    inputs = random_inputs(x=(8, 16, 20, 24))
    counts = run_counted(compiled, inputs, expected_of(model, inputs["x"]), limit)
    assert {each.get("schedule") for each in compiled.report["kernels"]} == {schedule, None}
    assert len(shares_of_sums(compiled.report)) >= 2, "a weight's gradient does not split its depth"
    assert counts.global_efficiency > 0.95
    assert counts.shared_excess < 1.1


@pytest.mark.parametrize(
    ("precision", "limit"), [pytest.param("model", 1e-5, marks=pytest.mark.slow), ("fp16", 2e-3)]
)
def test_a_sum_over_an_open_batch_is_split_even_where_some_blocks_get_no_term(precision, limit):
    model, compiled = compile_layers(
        "--dim=batch=1..1024", f"--precision={precision}", "--no-size-classes"
    )
    assert np.max(shares_of_sums(compiled.report)) > 16
    for batch in (1, 3):
        inputs = random_inputs(x=(batch, 16, 20, 24))
        run_counted(compiled, inputs, expected_of(model, inputs["x"]), limit)


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["fp16", "model"])
@pytest.mark.parametrize(
    ("name", "loss", "side", "wanted"),
    [
        ("resnet18_untrained", "cross-entropy", 64, np.arange(4)),
        ("generator", "bce", 16, np.ones((4, 1, 16, 16), np.float32)),
    ],
    ids=["resnet18", "salgan"],
)
def test_a_step_of_a_network_does_its_arithmetic_in_tiles(
    name, loss, side, wanted, precision, tmp_path
):
    image = models.WORKLOADS[name].inputs(4)["image"][..., :side, :side].contiguous()
    workload = dataclasses.replace(models.WORKLOADS[name], inputs=lambda _: {"image": image})
    export = models.export(workload, tmp_path / "model.onnx")
    flags = f"--loss={loss}", "--train=sgd", "--mode=train", f"--precision={precision}"
    with compile_model(export.path, "cuda", *flags, simulate=True) as step:
        step.simulator.reset_counters()
        step.run(export.inputs | {"target": wanted})
        counts = Counts(step.simulator.counters())
    products = [each for each in step.report["kernels"] if "schedule" in each]
    untiled = sum(each["flops"] for each in products if each["schedule"] == "general")
    tiled = 1 - untiled / sum(each["flops"] for each in products)
    print(
        f"{name} in {precision}: {tiled:.2%} tiled, {counts.tensor_core_share:.1%} on tensor cores,"
        f" {counts.global_efficiency:.1%} of bytes asked for, {counts.shared_excess:.3f} wavefronts"
    )
    assert tiled > 0.999
    assert precision == "model" or counts.tensor_core_share > 0.95
    assert counts.global_efficiency > 0.9
    assert counts.shared_excess < 1.1
