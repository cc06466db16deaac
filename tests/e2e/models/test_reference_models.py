"""Whole models against onnxruntime. `pytest -rP` shows the errors."""

import re

import pytest

from model_zoo.models import PRECISIONS, WORKLOADS
from support import compile_library, compile_model, relative_error
from support.machine_code import cuobjdump, resources_of

# Each one's exporter and batch size. The last two have few outputs a sample, so they take several.
EXPORTS = {
    "resnet18": ("dynamo", 1),
    "resnet50": ("torchscript", 1),
    "resnet18_untrained": ("torchscript", 1),
    "resnet50_untrained": ("dynamo", 1),
    "mobilenet_v2": ("torchscript", 1),
    "generator": ("torchscript", 1),
    "discriminator": ("torchscript", 3),
    "sentence": ("dynamo", 5),
}
QUICK = {"mobilenet_v2", "discriminator", "sentence"}


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[] if name in QUICK else pytest.mark.slow) for name in WORKLOADS],
)
def test_model_matches_onnxruntime(exported, target, name, precision):
    export = exported(WORKLOADS[name], *EXPORTS[name])
    with compile_model(export.path, target, "--precision", PRECISIONS[precision]) as model:
        (output,) = model.run(export.inputs)
    error = relative_error(output, export.expected)
    print(f"{name} on {target} in {precision}: error {error:.1e}")
    assert error < WORKLOADS[name].limit(precision)


@pytest.mark.slow
@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("name", ["resnet18", "resnet50", "generator"])
def test_large_model_matches_on_a_simulated_h100(exported, cuda, name, precision):
    """The quick ones run at sm_90 in the dry run of the GPU script."""
    export = exported(WORKLOADS[name], *EXPORTS[name])
    flags = "--precision", PRECISIONS[precision], "--arch=sm_90"
    with compile_model(export.path, cuda, *flags, simulate=True) as model:
        (output,) = model.run(export.inputs)
    assert relative_error(output, export.expected) < WORKLOADS[name].limit(precision)


@pytest.mark.slow
def test_resnet50_in_fp16_uses_tensor_cores_and_spills_nothing(exported, cuda, tmp_path):
    export = exported(WORKLOADS["resnet50"], *EXPORTS["resnet50"])
    flags = ("--precision", "fp16", "--arch", "sm_80")
    library = compile_library(export.path, cuda, tmp_path / "libresnet.so", *flags)
    code = cuobjdump("-sass", library)
    usage = resources_of(library)
    assert len(usage) == code.count("Function :") > 0
    most = max(registers for registers, _, _ in usage)
    print(f"{len(usage)} kernels, {code.count('HMMA')} HMMA instructions, up to {most} registers")
    assert "HMMA" in code
    assert {(stack, local) for _, stack, local in usage} == {(0, 0)}
    assert not re.search(r"\b(STL|LDL)\b", code)
