"""Fusion, layouts and every template, on graphs that nobody chose."""

import pytest

from support import compile_model, relative_error
from support.random_graphs import RandomGraph

TOLERANCES = {"model": 1e-4, "fp16": 1e-2, "bf16": 1e-1}


def check(seed, target, precision, *flags):
    graph = RandomGraph(seed)
    model = compile_model(graph.model(), target, "--precision", precision, *flags)
    outputs = zip(graph.outputs, model.run(graph.inputs), graph.expected(), strict=True)
    for name, actual, expected in outputs:
        assert relative_error(actual, expected) < TOLERANCES[precision], name


@pytest.mark.parametrize(("seed", "precision"), [*enumerate(["model", "model", "fp16", "bf16"])])
def test_matches_pytorch(target, seed, precision):
    check(seed, target, precision)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(100, 130))
def test_many_more_match_pytorch(target, seed):
    check(seed, target, "fp16" if seed % 3 == 0 else "model")
