"""Passes PyTorch's own tensors and streams to a library."""

import contextlib
from collections.abc import Iterator

import torch
from torch import Tensor

import salicon
from bench.gpu_check.engines.driver import Driver
from bench.gpu_check.engines.pytorch import Mode, Peer, PyTorch, to_array
from bench.gpu_check.session import Session
from bench.gpu_check.workloads.operators import Gemm
from bench.measure import relative_error

OPERATOR = Gemm("bf16", 64, 64, 64)
LIMIT = 1e-2
DELAY_CYCLES = 200_000_000


class _Checks:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._passed: list[str] = []
        self.x, self._weights = (
            torch.from_numpy(array.astype("float32")).bfloat16()
            for array in (OPERATOR.inputs() | OPERATOR.weights()).values()
        )

    def late_input(self, device: str) -> Tensor:
        """It holds NaNs for 0.1 s, so a run that does not wait for the current stream shows."""
        source = self.x.to(device)
        late = torch.full_like(source, torch.nan)
        if late.is_cuda:
            with torch.cuda.device(device):
                torch.cuda._sleep(DELAY_CYCLES)
        return late.copy_(source)

    @contextlib.contextmanager
    def output(self, name: str, device: str, pinned: bool = False) -> Iterator[Tensor]:
        """A tensor that must hold the result afterwards."""
        y = torch.full((OPERATOR.m, OPERATOR.n), torch.nan, dtype=torch.bfloat16, device=device)
        y = y.pin_memory() if pinned else y
        yield y
        error = relative_error(to_array(y), self.x.float() @ self._weights.float().T)
        if error >= LIMIT:
            raise AssertionError(f"{name}: the error is {error:.1e}")
        self._passed.append(name)
        self._session.record(checks=self._passed)


def _on_gpus(checks: _Checks, model: salicon.Model, pytorch: PyTorch) -> None:
    with checks.output("another stream than the producer's", "cuda") as y:
        model.run({"x": checks.late_input("cuda")}, out=[y], stream=torch.cuda.Stream())
    with checks.output("pinned host tensors", "cpu", pinned=True) as y:
        model.enqueue({"x": checks.x.pin_memory()}, [y], pytorch.stream)
        model.wait()
    with checks.output("enqueue returns before its host output is ready", "cpu") as y:
        model.enqueue({"x": checks.late_input("cuda")}, [y], pytorch.stream)
        if torch.cuda.current_stream().query():
            raise AssertionError("enqueue waited for the GPU")
        model.wait()
    with checks.output("torch.cuda.graph", "cuda") as y:
        x = checks.x.cuda()

        def enqueue() -> Tensor:
            model.enqueue({"x": x}, [y], torch.cuda.current_stream())
            return y

        pytorch.engine(lambda _: Peer(enqueue), Mode("cuda", "bf16"), copies=1).launch(1)
    model.wait()
    if torch.cuda.device_count() > 1:
        second = salicon.load(model.path, device=1)
        with checks.output("a GPU that is not the current one", "cuda:1") as y:
            second.run({"x": checks.late_input("cuda:1")}, out=[y])


def check(session: Session) -> None:
    pytorch, checks = PyTorch(Driver()), _Checks(session)
    device = pytorch.device
    built = session.compile(OPERATOR.write(session.folder / "model.onnx"), [])
    model = salicon.load(built.library)
    with checks.output("the library's own stream", device) as y:
        model.run({"x": checks.late_input(device)}, out=[y])
    with checks.output("the current stream", device) as y:
        model.enqueue({"x": checks.late_input(device)}, [y], pytorch.stream)
        model.wait()
    with checks.output("a view that is not dense", device) as y:
        model.run({"x": checks.late_input(device).T.contiguous().T}, out=[y])
    if device == "cuda":
        with session.alone():  # A pause would let the GPU catch up, as if enqueue had waited.
            _on_gpus(checks, model, pytorch)
