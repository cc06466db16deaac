"""PyTorch's side of a comparison. All that needs its CUDA build is here and in jobs/dlpack.py."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from bench.gpu_check.engines.driver import Driver
from bench.gpu_check.engines.timing import CHECKED_RUNS, Engine

WARM_UP_RUNS = 3
TYPES = {
    "fp32": torch.float32,
    "tf32": torch.float32,
    "fp16": torch.float16,
    "bf16": torch.bfloat16,
    "fp8": torch.float8_e4m3fn,
    "int8": torch.int8,
}

Function = Callable[..., Tensor]


@dataclass(frozen=True)
class Mode:
    """How a peer is to compute. `wrap` may compile its function, or pick a backend for it."""

    device: str
    precision: str
    wrap: Callable[[Function], Function] = lambda function: function

    @property
    def dtype(self) -> torch.dtype:
        return TYPES[self.precision]


@dataclass(frozen=True)
class Peer:
    run: Callable[[], Tensor]
    rewind: Callable[[], None] = lambda: None


def to_array(tensor: Tensor) -> NDArray[Any]:
    return tensor.detach().float().cpu().numpy()


def _allow_tf32(allowed: bool) -> None:
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = allowed


class PyTorch:
    """Makes a stream of its own current, on which all the engines then run."""

    def __init__(self, driver: Driver) -> None:
        self.device = "cpu" if driver.is_simulator else "cuda"
        if driver.is_simulator:
            self.stream = driver.create_stream()
        else:
            torch.cuda.set_stream(torch.cuda.Stream())
            self.stream = torch.cuda.current_stream().cuda_stream
        torch.backends.cudnn.benchmark = True

    def reference(self, make: Callable[[Mode], Peer]) -> NDArray[Any]:
        """In fp32. Without cuDNN, whose search must wait until the job is alone."""
        _allow_tf32(False)
        torch.backends.cudnn.enabled = False
        peer = make(Mode(self.device, "fp32"))
        peer.rewind()
        outputs = [peer.run() for _ in range(CHECKED_RUNS)]
        torch.backends.cudnn.enabled = True
        return to_array(outputs[-1])

    def compile(self, function: Function) -> Function:
        # Inductor takes minutes over C++ for the CPU. Tracing alone shows what it would refuse.
        backend = "inductor" if self.device == "cuda" else "aot_eager"
        return torch.compile(function, backend=backend, dynamic=False)

    def engine(self, make: Callable[[Mode], Peer], mode: Mode, copies: int) -> Engine:
        """Each launch replays a CUDA graph of so many runs."""
        _allow_tf32(mode.precision == "tf32")
        peer = make(mode)
        peer.rewind()
        # Compiling and cuDNN's search cannot be captured.
        latest = [peer.run() for _ in range(WARM_UP_RUNS)][-1:]

        def run_copies() -> None:
            for _ in range(copies):
                latest[0] = peer.run()

        replay = self._capture(run_copies) if self.device == "cuda" else run_copies
        # So that a graph which computes nothing shows.
        latest[0].fill_(torch.nan if latest[0].is_floating_point() else 0)

        def launch(launches: int) -> None:
            for _ in range(launches):
                replay()

        # These functions keep the peer alive, whose memory the graph uses.
        return Engine(launch, lambda: to_array(latest[0]), lambda: peer.rewind(), copies)

    @staticmethod
    def _capture(run: Callable[[], None]) -> Callable[[], None]:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
            run()
        return graph.replay
