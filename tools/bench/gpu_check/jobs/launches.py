"""Checks the ways in which a run starts its kernels, and times each beside a plainer one."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

import salicon
from bench.gpu_check.engines import ours
from bench.gpu_check.engines.contenders import Bench, Contender
from bench.gpu_check.host import HOPPER
from bench.gpu_check.session import Session, Skipped
from bench.gpu_check.workloads.operators import parse_model

WIDTH, MOST_ROWS = 512, 4096
FIRST_WITH_CONDITIONAL_NODES = (12, 4)

# It adds row after row until the sum passes a limit, with a branch in each iteration.
SEARCH = """
search (float[64, 32] rows, int64[64] order, float limit) => (float[32] total)
    <int64 most = {64}, bool yes = {1}, float zero = {0}> {
  start = ReduceMean <keepdims = 0> (rows, first_axis)
  total = Loop (most, yes, start) <body = step (int64 i, bool on, float[32] sum)
      => (bool more, float[32] next) {
    which = Gather (order, i)
    row = Gather (rows, which)
    mean = ReduceMean <keepdims = 0> (row)
    positive = Greater (mean, zero)
    next = If (positive) <
      then_branch = add () => (float[32] added) { added = Add (sum, row) },
      else_branch = subtract () => (float[32] lessened) { lessened = Sub (sum, row) }
    >
    level = ReduceMean <keepdims = 0> (next)
    more = Less (level, limit)
  }>
}"""


def _draw(*shape: int, deviation: float = 1) -> NDArray[np.float32]:
    return np.random.default_rng(shape).normal(0, deviation, shape).astype(np.float32)


def _stack(port: str, layer: str, count: int, weights: tuple[int, ...]) -> onnx.ModelProto:
    """`layer` makes `{y}` from `{x}` and the weights `w`."""
    layers = "\n".join(layer.format(x=f"x{index}", y=f"x{index + 1}") for index in range(count))
    deviation = (weights[0] / np.prod(weights)) ** 0.5
    graph = f"stack ({port} x0) => (float[] x{count}) {{ {layers} }}"
    return parse_model(graph, {"w": _draw(*weights, deviation=deviation)})


def _products(
    bench: Bench, precision: str, contenders: Mapping[str, Contender]
) -> dict[str, ours.TimedModel]:
    layer = "p{y} = MatMul ({x}, w)  {y} = Tanh (p{y})"
    model = _stack(f"float[N, {WIDTH}]", layer, 2, (WIDTH, WIDTH))
    counts = (3, 9) if bench.session.dry_run else (3, MOST_ROWS // 2 + 1, MOST_ROWS)
    flags = [f"--dim=N=1..{MOST_ROWS}", f"--precision={precision}"]
    return bench.compare(model, flags, [{"x0": _draw(rows, WIDTH)} for rows in counts], contenders)


def _plans(bench: Bench) -> None:
    """An old GPU in the list changes nothing for this one."""
    own = f"sm_{bench.driver.capability()}"
    contenders = {arch: Contender([f"--arch={arch}"]) for arch in (f"sm_75,{own}", own)}
    models = _products(bench, "bf16", contenders).values()
    inputs = {"x0": _draw(5, WIDTH)}
    if len({model.run(inputs)[0].tobytes() for model in models}) != 1:
        raise AssertionError("the GPU did not take its own plan")


def _tensor_maps(bench: Bench) -> None:
    """They follow new pointers and shapes, in a graph and out of one."""
    if bench.driver.capability() != HOPPER:
        raise Skipped("the GPU is not an sm_90")
    both = ["--arch=sm_80,sm_90a"]
    contenders = {
        "sm_90a": Contender(both),
        "sm_90a, no graph": Contender(both, ours.ModelWithoutGraph),
        "sm_90": Contender(["--arch=sm_90"]),
    }
    _products(bench, "fp16", contenders)


def _warpgroup_attention(bench: Bench) -> None:
    """A block's producer and consumers keep in step over one short tile and over many long ones."""
    if bench.driver.capability() != HOPPER:
        raise Skipped("the GPU is not an sm_90")
    heads, longest = (2, 200) if bench.session.dry_run else (16, 2048)
    graph = f"""attention (float[1, {heads}, N, 128] x) => (float[] y) {{
      q = Sin (x)  k = Cos (x)  y = Attention <is_causal = 1> (q, k, q)
    }}"""
    runs = [{"x": _draw(1, heads, tokens, 128)} for tokens in (3, longest // 2 + 1, longest)]
    contenders = {arch: Contender([f"--arch={arch}"]) for arch in ("sm_90a", "sm_90")}
    bench.compare(parse_model(graph, {}), ["--dim=N=1..4096", "--precision=fp16"], runs, contenders)


def _dependent_launch(bench: Bench) -> None:
    """Short kernels that overwrite one another's inputs. Those for sm_80 do not start early."""
    if bench.driver.capability() < HOPPER:
        raise Skipped("the GPU is older than sm_90")
    count = 2 if bench.session.dry_run else 32
    layer = "p{y} = MatMul ({x}, w)  {y} = LayerNormalization (p{y}, gain)"
    model = _stack("float[16, 64]", layer, count, (64, 64))
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(64, np.float32), "gain"))
    contenders = {
        "early": Contender(),
        "early, no graph": Contender(kind=ours.ModelWithoutGraph),
        "full dependencies": Contender(["--arch=sm_80"]),
    }
    bench.compare(model, [], [{"x0": _draw(16, 64)}, {"x0": -_draw(16, 64)}], contenders)


def _conditional_nodes(bench: Bench) -> None:
    runs: list[dict[str, NDArray[Any]]] = [
        {"rows": _draw(64, 32), "order": np.arange(64)[::-1].copy(), "limit": np.array(limit, "f")}
        for limit in (-1, 2, 1e9)
    ]
    model = parse_model(SEARCH, {"first_axis": np.array([0])})
    contenders = {"on the GPU": Contender(), "on the host": Contender(kind=ours.ModelWithoutGraph)}
    searcher = bench.compare(model, [], runs, contenders)["on the GPU"]

    # A host that decides the loop meets the failed check in `enqueue`, and otherwise in `wait`.
    faulty = runs[-1] | {"order": np.full(64, 64)}
    inputs = {name: bench.driver.upload(array) for name, array in faulty.items()}
    stage = "enqueue"
    try:
        searcher.enqueue(inputs, [bench.driver.upload(_draw(32))], bench.driver.create_stream())
        stage = "wait"
        searcher.wait()
    except salicon.Error as error:
        if error.status != salicon.Status.CHECK_FAILED:
            raise
    else:
        raise AssertionError("an index out of range was not reported")
    version = tuple(map(int, bench.driver.version().split(".")))
    if stage == "enqueue" and version >= FIRST_WITH_CONDITIONAL_NODES:
        raise AssertionError("the driver refused the conditional nodes")


def _cudnn(bench: Bench) -> None:
    """The first convolution reads the caller's tensor, and the others may be captured."""
    batch, channels, side = (1, 8, 6) if bench.session.dry_run else (8, 64, 56)
    layer = "c{y} = Conv <pads = [1, 1, 1, 1]> ({x}, w)  {y} = Relu (c{y})"
    shape = (batch, channels, side, side)
    model = _stack(f"float{list(shape)}", layer, 4, (channels, channels, 3, 3))
    flags = ["--cudnn", "--precision=tf32"]
    contenders = {"graph": Contender(flags), "no graph": Contender(flags, ours.ModelWithoutGraph)}
    models = bench.compare(model, [], [{"x0": _draw(*shape)}, {"x0": -_draw(*shape)}], contenders)
    bench.session.record(cudnn=[runner for runner, _, _ in models["graph"].choices()])


CHECKS: dict[str, Callable[[Bench], None]] = {
    "plans": _plans,
    "tensor maps": _tensor_maps,
    "warpgroup attention": _warpgroup_attention,
    "dependent launch": _dependent_launch,
    "conditional nodes": _conditional_nodes,
    "cuDNN in the graph": _cudnn,
}


def check(session: Session, name: str) -> None:
    CHECKS[name](Bench(session))
