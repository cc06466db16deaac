"""Compiles graphs with flags that change the plan, and compares a few runs with onnxruntime's."""

import argparse
import json
import random
import re
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray

import salicon
from fuzz.graph import DIMENSIONS, KEPT, Graph, dimensions_of, to_model

# Of a value near 1. An output that cancels to nearly nothing is held to this instead.
ABSOLUTE_TOLERANCE = 2e-5
TOLERANCES = {"model": 1e-4, "tf32": 1e-2, "fp16": 1e-2, "bf16": 1e-1}

Arrays = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Trial:
    """`sizes` has the dimensions of each run, and `arena_share` is what --memory-limit leaves."""

    sizes: tuple[dict[str, int], ...]
    keeps_state: bool
    tunes: bool
    arena_share: float | None


def choose_trial(seed: int) -> Trial:
    chance = random.Random(seed)
    sizes = [
        {each.name: chance.randint(each.low, each.high) for each in DIMENSIONS},
        {each.name: each.high for each in DIMENSIONS},
        {each.name: each.low for each in DIMENSIONS},
    ]
    return Trial(
        tuple(size | {KEPT.name: run} for run, size in enumerate(sizes)),
        keeps_state=chance.random() < 0.7,
        tunes=chance.random() < 0.4,
        arena_share=chance.choice([None, None, 0.7, 0.4]),
    )


def bounds_for(model: onnx.ModelProto) -> list[str]:
    return [f"--dim={each.name}={each.low}..{each.high}" for each in dimensions_of(model)]


def _compile(command: list[str], trial: Trial, report: Path) -> str | None:
    """Adds the limit to `command`, and returns what saliconc said if it failed."""

    def run(*more: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run([*command, *more], capture_output=True, text=True, check=False)

    result = run("--report", str(report))
    if result.returncode == 0 and trial.arena_share:
        plan = json.loads(report.read_text())
        freed = int((1 - trial.arena_share) * plan["arena_bytes"])
        command.append(f"--memory-limit={plan['total_bytes'] - freed}")
        result = run()
        if least := re.search(r"try: .*--memory-limit ([\w.]+)", result.stderr):
            command[-1] = f"--memory-limit={least[1]}"
            result = run()
    return f"exit status {result.returncode}\n{result.stderr}" if result.returncode else None


def _expected(graph: Graph, inputs: Arrays) -> Arrays | None:
    """None where onnxruntime refuses the graph, as it does many an empty tensor."""
    if graph.may_multiply_nothing:
        return None  # Its MatMul does not broadcast a batch of sums that have no terms.
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    model = to_model([graph])
    try:
        session = onnxruntime.InferenceSession(model.SerializeToString(), options)
        outputs = session.run(None, {info.name: inputs[info.name] for info in model.graph.input})
    except Exception:  # Its errors have no base class of their own.
        return None
    return dict(zip(graph.outputs, outputs, strict=True))


def _agree(actual: NDArray[Any], expected: NDArray[Any], tolerance: float) -> bool:
    if actual.shape != expected.shape:
        return False
    # onnxruntime drops a NaN at a maximum, so only the evaluator can judge those.
    kept = ~np.isnan(actual)
    scale = np.linalg.norm(np.abs(expected[kept]) + ABSOLUTE_TOLERANCE / tolerance)
    return bool(np.linalg.norm(actual[kept] - expected[kept]) <= tolerance * scale)


def _random_inputs(model: onnx.ModelProto, sizes: dict[str, int]) -> Arrays:
    """An input's numbers depend on its name alone, so that a smaller model sees the same."""
    inputs = {}
    for info in model.graph.input:
        shape = [sizes.get(n.dim_param, n.dim_value) for n in info.type.tensor_type.shape.dim]
        numbers = np.random.default_rng([sizes[KEPT.name], *info.name.encode()])
        inputs[info.name] = np.asarray(numbers.random(shape, np.float32))
    return inputs


def _mismatch(
    compiled: salicon.Model,
    graphs: Sequence[Graph],
    trial: Trial,
    pairs: dict[str, str],
    tolerance: float,
) -> str | None:
    model = to_model(graphs)
    first = _random_inputs(model, trial.sizes[0])
    state = {name: np.zeros_like(first[name]) for name in pairs.values()}
    for sizes in trial.sizes:
        inputs = _random_inputs(model, sizes)
        results = compiled.run({name: inputs[name] for name in inputs.keys() - pairs.values()})
        actual = dict(zip((info.name for info in compiled.outputs), results, strict=True))
        for graph in graphs:
            # A graph whose state onnxruntime has lost is left out from then on.
            own = [name for name in graph.state.values() if name in pairs.values()]
            expected = _expected(graph, inputs | state) if state.keys() >= {*own} else None
            for name in own:
                state.pop(name, None)
            for name, value in (expected or {}).items():
                if name in pairs:
                    state[pairs[name]] = value
                elif not _agree(actual[name], value, tolerance):
                    return f"output '{name}' differs from onnxruntime's with {sizes}"
    return None


def failure_in_trial(
    graphs: Sequence[Graph], path: Path, flags: Sequence[str], trial: Trial
) -> str | None:
    """`path` holds the graphs' model, and `flags` are those of `saliconc verify`."""
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("--simulate", action="store_true")
    parser.add_argument("--precision", default="model")
    parser.add_argument("--tolerance", type=float)
    parser.add_argument("--shapes")
    given, others = parser.parse_known_args(flags)

    model, library = to_model(graphs), path.with_name("librandom.so")
    inputs = {info.name for info in model.graph.input}
    pairs = {
        output: name
        for graph in graphs
        for output, name in graph.state.items()
        if trial.keeps_state and name in inputs and output in graph.outputs
    }
    command = ["saliconc", str(path), "-o", str(library), f"--precision={given.precision}", *others]
    command += [*bounds_for(model), *(f"--state={output}={name}" for output, name in pairs.items())]
    tuned = [each.name for each in dimensions_of(model) if each is not KEPT]
    if trial.tunes and tuned:
        command.append("--tune-for=" + ",".join(f"{name}={trial.sizes[0][name]}" for name in tuned))

    failure = _compile(command, trial, path.with_name("report.json"))
    if failure is None:
        tolerance = given.tolerance or TOLERANCES[given.precision]
        try:
            with salicon.load(library, threads=2, simulate=given.simulate) as compiled:
                failure = _mismatch(compiled, graphs, trial, pairs, tolerance)
        except salicon.Error as error:
            failure = f"a run failed: {error}"
    return failure and f"{failure}\ncompiled by: saliconc MODEL {' '.join(command[4:])}"
