"""Runs `saliconc verify` and a trial on graphs, and shrinks one that fails."""

import copy
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import onnx

from fuzz.graph import Graph, to_model
from fuzz.trial import ABSOLUTE_TOLERANCE, Trial, bounds_for, failure_in_trial


def flags_for(model: onnx.ModelProto) -> list[str]:
    return [f"--absolute-tolerance={ABSOLUTE_TOLERANCE}", *bounds_for(model)]


def failure_of(
    graphs: Sequence[Graph], flags: Sequence[str], trial: Trial | None = None
) -> str | None:
    """What saliconc said, if it refused, crashed or found a mismatch."""
    model = to_model(graphs)
    with tempfile.TemporaryDirectory(prefix="salicon-fuzz-") as folder:
        path = Path(folder, "random.onnx")
        onnx.save(model, path)
        command = ["saliconc", "verify", str(path), "--no-onnxruntime", *flags, *flags_for(model)]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        if result.returncode != 0 or "skipped" in result.stderr:
            return f"exit status {result.returncode}\n{result.stderr}"
        return failure_in_trial(graphs, path, flags, trial) if trial else None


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


def describe_failure(graph: Graph, flags: Sequence[str], trial: Trial | None = None) -> str | None:
    """The smallest graph found that fails in the same way, as ONNX text, and how it fails."""

    def kind_of(message: str | None) -> str | None:
        # A smaller graph may be invalid, and its refusal is not the same failure.
        return message and "".join(filter(str.isalpha, message.split("'")[0]))

    kind = kind_of(failure_of([graph], flags, trial))
    if kind is None:
        return None
    small = shrink(graph, lambda each: kind_of(failure_of([each], flags, trial)) == kind)
    model = to_model([small])
    command = " ".join(["saliconc verify MODEL", *flags, *flags_for(model)])
    return f"{onnx.printer.to_text(model)}\n{command}\n{failure_of([small], flags, trial)}"


def failures_among(
    graphs: Sequence[Graph], flags: Sequence[str], trial: Trial | None = None
) -> list[str]:
    """Tries the graphs in one model, which saves a link for each, and halves that if it fails."""
    if len(graphs) == 1:
        return [*filter(None, [describe_failure(graphs[0], flags, trial)])]
    together = failure_of(graphs, flags, trial)
    if together is None:
        return []
    half = len(graphs) // 2
    apart = failures_among(graphs[:half], flags, trial) + failures_among(
        graphs[half:], flags, trial
    )
    return apart or [f"{graphs[0].prefix} to {graphs[-1].prefix} fail only together: {together}"]
