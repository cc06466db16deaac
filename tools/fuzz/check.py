"""Runs `saliconc verify` on graphs, and shrinks one that fails."""

import copy
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import onnx

from fuzz.graph import DIMENSIONS, Graph, to_model

# Of a value near 1. An output that cancels to nearly nothing is held to this instead.
ABSOLUTE_TOLERANCE = 2e-5


def flags_for(model: onnx.ModelProto) -> list[str]:
    inputs = model.graph.input
    used = {extent.dim_param for info in inputs for extent in info.type.tensor_type.shape.dim}
    bounds = [
        f"--dim={each.name}={each.low}..{each.high}" for each in DIMENSIONS if each.name in used
    ]
    return [f"--absolute-tolerance={ABSOLUTE_TOLERANCE}", *bounds]


def failure_of(graphs: Sequence[Graph], flags: Sequence[str]) -> str | None:
    """What saliconc said, if it refused, crashed or found a mismatch."""
    model = to_model(graphs)
    with tempfile.TemporaryDirectory(prefix="salicon-fuzz-") as folder:
        path = Path(folder, "random.onnx")
        onnx.save(model, path)
        command = ["saliconc", "verify", str(path), "--no-onnxruntime", *flags, *flags_for(model)]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
    passed = result.returncode == 0 and "skipped" not in result.stderr
    return None if passed else f"exit status {result.returncode}\n{result.stderr}"


def _smaller(graph: Graph) -> Iterator[Graph]:
    """The graph with one output dropped, ended early, or with a node passed over."""
    live = to_model([graph]).graph.node
    for output in graph.outputs * (len(graph.outputs) > 1):
        yield _with_outputs(graph, [name for name in graph.outputs if name != output])
    for node in live:
        if node.output[0] not in graph.outputs:
            yield _with_outputs(graph, [node.output[0]])
    for node in live:
        for operand in filter(None, node.input):
            bypassed = copy.deepcopy(graph)
            for user in bypassed.nodes:
                user.input[:] = [operand if name == node.output[0] else name for name in user.input]
            if len(to_model([bypassed]).graph.node) < len(live):
                yield bypassed


def _with_outputs(graph: Graph, outputs: list[str]) -> Graph:
    result = copy.copy(graph)
    result.outputs = outputs
    return result


def shrink(graph: Graph, fails: Callable[[Graph], bool]) -> Graph:
    while smaller := next(filter(fails, _smaller(graph)), None):
        graph = smaller
    return graph


def describe_failure(graph: Graph, flags: Sequence[str]) -> str | None:
    """The smallest graph found that fails in the same way, as ONNX text, and how it fails."""

    def kind_of(message: str | None) -> str | None:
        # A smaller graph may be invalid, and its refusal is not the same failure.
        return message and "".join(filter(str.isalpha, message.split("'")[0]))

    kind = kind_of(failure_of([graph], flags))
    if kind is None:
        return None
    small = shrink(graph, lambda each: kind_of(failure_of([each], flags)) == kind)
    model = to_model([small])
    command = " ".join(["saliconc verify MODEL", *flags, *flags_for(model)])
    return f"{onnx.printer.to_text(model)}\n{command}\n{failure_of([small], flags)}"


def failures_among(graphs: Sequence[Graph], flags: Sequence[str]) -> list[str]:
    """Tries the graphs in one model, which saves a link for each, and halves that if it fails."""
    if len(graphs) == 1:
        return [*filter(None, [describe_failure(graphs[0], flags)])]
    together = failure_of(graphs, flags)
    if together is None:
        return []
    half = len(graphs) // 2
    apart = failures_among(graphs[:half], flags) + failures_among(graphs[half:], flags)
    return apart or [f"{graphs[0].prefix} to {graphs[-1].prefix} fail only together: {together}"]
