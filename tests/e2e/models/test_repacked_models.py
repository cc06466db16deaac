"""ResNet-50 and BERT take a change of every weight."""

import onnx
import pytest

from bench import benchmark_set
from support.replacing import compile_replaceable, error_after_repack, retrained


@pytest.mark.slow
@pytest.mark.parametrize("name", ["resnet50", "bert"])
def test_a_retrained_model_matches_onnxruntime(tmp_path_factory, target, name):
    path, inputs = benchmark_set.prepare(name, 1, tmp_path_factory.getbasetemp() / "exports")
    model = onnx.load(path)
    # The exporter keeps one of the initializers that are equal, and training parts them.
    tensors = {tensor.name: tensor for tensor in model.graph.initializer}
    for node in [each for each in model.graph.node if each.op_type == "Identity"]:
        if node.input[0] in tensors:
            model.graph.initializer.add().CopyFrom(tensors[node.input[0]])
            model.graph.initializer[-1].name = node.output[0]
            model.graph.node.remove(node)
    with compile_replaceable(path, target) as compiled:
        before = compiled.path.read_bytes()
        error = error_after_repack(compiled, retrained(model), inputs)
        print(f"{name} on {target}: error {error:.1e}")
        assert error < 1e-4
        assert compiled.path.read_bytes() == before
