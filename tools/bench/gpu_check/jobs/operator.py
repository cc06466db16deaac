"""Times an operator beside cuBLAS, cuDNN or scaled_dot_product_attention, called by PyTorch."""

from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from bench.gpu_check.engines import ours
from bench.gpu_check.engines.comparison import Comparison, Subject
from bench.gpu_check.engines.pytorch import Mode, Peer
from bench.gpu_check.session import Session
from bench.gpu_check.workloads.operators import Attention, Convolution, Operator, QuantizedGemm

LIMITS = {"fp32": 1e-5, "tf32": 2e-3, "fp16": 2e-3, "bf16": 1e-2, "fp8": 2e-3, "int8": 1e-6}
RUNS_IN_A_GRAPH = 20


def _quantized_peer(x: Tensor, weights: Tensor) -> Peer:
    """Both are calls of cuBLASLt."""
    if x.dtype == torch.int8:
        return Peer(lambda: torch._int_mm(x, weights.t()))
    one = torch.ones((), device=x.device)
    return Peer(lambda: torch._scaled_mm(x, weights.t(), one, one, out_dtype=torch.float16))


def _peer(operator: Operator, mode: Mode) -> Peer:
    tensors = [
        torch.from_numpy(array.astype(np.float32)).to(mode.device, mode.dtype)
        for array in (operator.inputs() | operator.weights()).values()
    ]
    if isinstance(operator, Attention):
        query, key, value = tensors
        is_grouped = operator.key_heads < operator.heads
        attend = partial(functional.scaled_dot_product_attention, is_causal=operator.causal)
        return Peer(mode.wrap(lambda: attend(query, key, value, enable_gqa=is_grouped)))
    x, weights = tensors
    if isinstance(operator, QuantizedGemm) and mode.precision != "fp32":
        return _quantized_peer(x, weights)
    if not isinstance(operator, Convolution):
        return Peer(lambda: functional.linear(x, weights))
    image, filters = x.permute(0, 3, 1, 2), weights.contiguous(memory_format=torch.channels_last)
    stride, padding = operator.stride, operator.window // 2

    def convolve() -> Tensor:
        return functional.conv2d(image, filters, None, stride, padding).permute(0, 2, 3, 1)

    return Peer(convolve)


def check(session: Session, operator: Operator) -> None:
    if session.dry_run:
        operator = operator.shrunk()
    path = operator.write(session.folder / "model.onnx")
    precision, peer = operator.precision, partial(_peer, operator)
    subject = Subject(path, operator.flags, operator.inputs(), peer, precision, LIMITS[precision])
    built = session.compile(path, subject.flags)
    session.record(
        operator=operator.to_fields(),
        arch=built.report["arch"],
        kernels=ours.configurations(built.report),
    )
    copies = 2 if session.dry_run else RUNS_IN_A_GRAPH
    variants = {}
    if isinstance(operator, Attention) and precision in ("fp16", "bf16"):
        # PyTorch's own choice is not always its fastest.
        backend = SDPBackend.MATH if session.dry_run else SDPBackend.CUDNN_ATTENTION
        variants["PyTorch with cuDNN, graph"] = sdpa_kernel(backend)
    Comparison(session, subject, built, copies).time_beside_eager(variants)
