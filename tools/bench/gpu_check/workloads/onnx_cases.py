"""The cases of ONNX's node tests, which it generates in memory."""

import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import onnx
from onnx.backend.base import BackendRep
from onnx.backend.test.case.test_case import TestCase
from onnx.backend.test.loader import load_model_tests
from onnx.backend.test.runner import Runner


def node_cases() -> list[TestCase]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Some overflow or divide by zero on purpose.
        return sorted(load_model_tests(kind="node"), key=lambda case: case.name)


def _arrays(items: Sequence[Any]) -> list[Any]:
    return [
        onnx.numpy_helper.to_array(item) if isinstance(item, onnx.TensorProto) else item
        for item in items
    ]


def compare(case: TestCase, prepared: BackendRep) -> None:
    """Runs each of the case's data sets, and raises unless the suite accepts the outputs."""
    assert case.data_sets
    for inputs, expected in case.data_sets:
        outputs = prepared.run(_arrays(inputs))
        Runner.assert_similar_outputs(_arrays(expected), outputs, case.rtol, case.atol)


def plainest(cases: Iterable[TestCase]) -> list[TestCase]:
    """For each operator, the case with the fewest other operators and the shortest name."""
    by_name = {case.name: case for case in cases}
    best: dict[str, tuple[int, int, str]] = {}
    for name, case in by_name.items():
        assert case.model
        operators = {node.op_type for node in case.model.graph.node}
        rank = len(operators), len(name), name
        for operator in operators:
            best[operator] = min(best.get(operator, rank), rank)
    return [by_name[name] for name in sorted({name for _, _, name in best.values()})]
