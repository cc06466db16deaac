"""PyTorch's side of the comparison. As a step, it fills torch.compile's cache for a case."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from bench import models
from bench.gpu_steps.case import Case

Peer = Callable[..., Tensor]


class WithFp32Interface(nn.Module):
    """Computes in fp16 and channels last, and like our library takes and returns fp32."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network.half().to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, *inputs: Tensor) -> Tensor:
        narrowed = [
            each.to(torch.float16, memory_format=torch.channels_last) if each.ndim == 4 else each
            for each in inputs
        ]
        output: Tensor = self.network(*narrowed)
        return output.float()


def eager(case: Case, device: str) -> tuple[Peer, models.Inputs]:
    """The network and its inputs. TF32 is off, so that fp32 means the same on both sides."""
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cuda.matmul.allow_tf32 = False
    workload = models.WORKLOADS[case.model]
    network = workload.build().eval().requires_grad_(False).to(device)
    inputs = {name: value.to(device) for name, value in workload.inputs(case.batch).items()}
    return (WithFp32Interface(network) if case.precision == "fp16" else network), inputs


def compiled(peer: Peer) -> Peer:
    # The cache is filled by many processes at once, and tunings made on a busy GPU are not kept.
    return torch.compile(peer, dynamic=False, options={"autotune_local_cache": False})


def main(case: Case) -> None:
    peer, inputs = eager(case, "cuda")
    with torch.no_grad():
        compiled(peer)(*inputs.values())
    torch.cuda.synchronize()


if __name__ == "__main__":
    main(Case.from_command_line())
