"""Runs on seeded inputs the instructions whose results the PTX manual leaves to the hardware.

Every lane loads its operands from a buffer and stores its results, so a GPU's words can be compared
with the simulator's with no knowledge of the fragments' layouts.
"""

import base64
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from bench.gpu_check.engines.driver import Driver

LANES = 32
Words = NDArray[np.uint32]
# RandomState, since its streams are the same in every release of NumPy.
Draw = Callable[[np.random.RandomState, int], NDArray[Any]]


def _uniform(low: float, high: float, dtype: Any = np.float32) -> Draw:
    """Draws so many words of that type."""
    each = 4 // np.dtype(dtype).itemsize
    return lambda random, words: random.uniform(low, high, words * each).astype(dtype)


@dataclass(frozen=True)
class Probe:
    """`limit` bounds the difference from the simulator, over the larger of 1 and its result."""

    opcode: str
    # Each operand's values, and its registers in a lane.
    operands: tuple[tuple[Draw, int], ...]
    limit: float
    results: int = 1
    result_type: Any = np.float32
    # Executions in each lane.
    repeats: int = 4

    def run(self, driver: Driver) -> Words:
        random = np.random.RandomState(zlib.crc32(self.opcode.encode()))
        rows = self.repeats * LANES
        columns = [draw(random, rows * count).view(np.uint32) for draw, count in self.operands]
        inputs = driver.upload(np.hstack([each.reshape(rows, -1) for each in columns]))
        outputs = driver.upload(np.zeros((rows, self.results), np.uint32))
        driver.run_warp(self.ptx(), "probe", [inputs, outputs])
        return driver.download(outputs, np.uint32).ravel()

    def difference(self, actual: Words, simulated: Words) -> float:
        ours, theirs = (w.view(self.result_type).astype(np.float64) for w in (simulated, actual))
        differences = np.abs(theirs - ours) / np.maximum(np.abs(ours), 1)
        return float(np.nan_to_num(differences, nan=np.inf).max())

    def ptx(self) -> str:
        def registers(letter: str, first: int, count: int) -> str:
            names = ", ".join(f"%{letter}{first + index}" for index in range(count))
            return f"{{{names}}}" if self.opcode.startswith("mma") else names

        operands, words = [registers("y", 0, self.results)], 0
        for _, count in self.operands:
            operands.append(registers("x", words, count))
            words += count
        lines = []
        for row in range(0, self.repeats * LANES, LANES):
            lines += [
                f"ld.global.b32 %x{i}, [%from+{4 * (row * words + i)}];" for i in range(words)
            ]
            lines += [f"{self.opcode} {', '.join(operands)};"]
            lines += [
                f"st.global.b32 [%to+{4 * (row * self.results + i)}], %y{i};"
                for i in range(self.results)
            ]
        return f""".version 8.0
.target sm_80
.address_size 64
.visible .entry probe(.param .u64 inputs, .param .u64 outputs) {{
.reg .b32 %x<{words}>; .reg .b32 %y<{self.results}>; .reg .b32 %lane;
.reg .b64 %from; .reg .b64 %to;
mov.u32 %lane, %tid.x;
ld.param.u64 %from, [inputs]; mad.wide.u32 %from, %lane, {4 * words}, %from;
ld.param.u64 %to, [outputs]; mad.wide.u32 %to, %lane, {4 * self.results}, %to;
{chr(10).join(lines)}
ret;
}}
"""


def _approximate(opcode: str, low: float, high: float, limit: float, operands: int = 1) -> Probe:
    return Probe(opcode, ((_uniform(low, high), 1),) * operands, limit)


def _mma(form: str, a: Draw, b: Draw, c: Draw, limit: float, result_type: Any) -> Probe:
    opcode = f"mma.sync.aligned.{form}"
    return Probe(opcode, ((a, 4), (b, 2), (c, 4)), limit, 4, result_type, repeats=2)


def _float_mma(shape: str, name: str, dtype: Any) -> Probe:
    """Tensor cores cut their sums short where the simulator rounds: a last place for each term."""
    factors, form = _uniform(-1, 1, dtype), f"{shape}.row.col.f32.{name}.{name}.f32"
    return _mma(form, factors, factors, _uniform(-1, 1), 2**-18, np.float32)


# The simulator gives the host's nearest result. The hardware may be a few last places from that,
# and its tanh has only about half precision.
PROBES = (
    _float_mma("m16n8k16", "f16", np.float16),
    _float_mma("m16n8k16", "bf16", ml_dtypes.bfloat16),
    _float_mma("m16n8k8", "tf32", np.float32),
    _mma(
        "m16n8k32.row.col.s32.u8.s8.s32",
        _uniform(0, 256, np.uint8),
        _uniform(-128, 128, np.int8),
        _uniform(-1e6, 1e6, np.int32),
        0,
        np.int32,
    ),
    _approximate("cvt.rna.tf32.f32", -100, 100, 0),
    _approximate("ex2.approx.ftz.f32", -10, 20, 2**-21),
    _approximate("lg2.approx.f32", 1e-3, 1e3, 2**-21),
    _approximate("rcp.approx.f32", 1e-3, 1, 2**-21),
    _approximate("rsqrt.approx.f32", 1e-3, 1, 2**-21),
    _approximate("sqrt.approx.f32", 1, 1e3, 2**-21),
    _approximate("div.approx.f32", 0.1, 10, 2**-21, operands=2),
    _approximate("div.full.f32", 0.1, 10, 2**-21, operands=2),
    _approximate("sin.approx.f32", -3.14, 3.14, 2**-20),
    _approximate("cos.approx.f32", -3.14, 3.14, 2**-20),
    _approximate("tanh.approx.f32", -5, 5, 2**-10),
)


def encode(words: Words) -> str:
    return base64.b64encode(words.astype("<u4").tobytes()).decode()


def decode(text: str) -> Words:
    return np.frombuffer(base64.b64decode(text), "<u4")
