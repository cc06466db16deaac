"""Times a case beside PyTorch, on tensors that stay on the GPU."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor

import salicon
from bench.gpu_steps import peers
from bench.gpu_steps.case import Case
from bench.measure import Burst, medians_in_turns, relative_error

# Starts one run on the current stream, and returns the tensor that will hold its result.
Engine = Callable[[], Tensor]

WARM_UP_RUNS = 3
ROUNDS = 15
BURST_MILLISECONDS = 15.0


def our_engine(model: salicon.Model, inputs: dict[str, Tensor]) -> Engine:
    (shape,) = model.output_shapes({name: value.shape for name, value in inputs.items()})
    output = torch.empty(shape, dtype=torch.float32, device="cuda")
    sources = {
        name: salicon.DeviceTensor(value.data_ptr(), value.shape) for name, value in inputs.items()
    }
    results = [salicon.DeviceTensor(output.data_ptr(), shape)]

    def run() -> Tensor:
        model.enqueue(sources, results, torch.cuda.current_stream().cuda_stream)
        return output

    return run


class Graphed:
    """An engine captured in a CUDA graph. It keeps the engine, whose memory the graph uses."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        for _ in range(WARM_UP_RUNS):  # Compiling and cuDNN's search cannot be captured.
            engine()
        self._graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self._graph, stream=torch.cuda.current_stream()):
            self._output = engine()
        self._output.fill_(torch.nan)  # So that a graph which computes nothing shows.

    def __call__(self) -> Tensor:
        self._graph.replay()
        return self._output


def burst(engine: Engine, runs: int) -> list[float]:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    engine()  # The GPU is then busy when the clock starts.
    start.record()
    for _ in range(runs):
        engine()
    end.record()
    end.synchronize()
    return [start.elapsed_time(end) / runs]


def sized_burst(engine: Engine) -> Burst:
    (milliseconds,) = burst(engine, WARM_UP_RUNS)
    return partial(burst, engine, max(1, round(BURST_MILLISECONDS / milliseconds)))


def time_engines(case: Case, makers: dict[str, Callable[[], Engine]]) -> None:
    """Times all engines again as each joins, so that a later one's hang or crash loses nothing."""
    expected = np.load(case.arrays_file)["output"]
    bursts: dict[str, Burst] = {}
    errors: dict[str, float] = {}
    for name, make in makers.items():
        try:
            engine = make()
            errors[name] = relative_error(engine().cpu().numpy(), expected)
            if errors[name] >= case.read()["limit"]:
                raise ValueError(f"its error, {errors[name]:.1e}, is over the limit")
            bursts[name] = sized_burst(engine)
        except Exception as error:
            case.record_failure(name, f"{type(error).__name__}: {error}"[:500])
            continue
        case.record(milliseconds=medians_in_turns(bursts, ROUNDS), engine_errors=errors)


def main(case: Case) -> None:
    peer, inputs = peers.eager(case, "cuda")
    torch.cuda.synchronize()
    stream = torch.cuda.Stream()
    with salicon.load(case.library) as model, torch.cuda.stream(stream), torch.no_grad():
        ours = our_engine(model, inputs)
        makers: dict[str, Callable[[], Engine]] = {
            "Salicon": lambda: ours,
            "Eager, graph": lambda: Graphed(partial(peer, *inputs.values())),
            "Salicon, graph": lambda: Graphed(ours),
            "torch.compile, graph": lambda: Graphed(
                partial(peers.compiled(peer), *inputs.values())
            ),
        }
        time_engines(case, makers)
        model.wait()


if __name__ == "__main__":
    main(Case.from_command_line())
