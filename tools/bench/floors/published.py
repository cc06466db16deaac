"""Compares floors on an H100 with published times.

python -m bench.floors.published FOLDER gemm|attention|cutlass

docs/cuda.md describes the folder. `gemm` and `attention` are of our sm_90a kernels, which could
not win where a floor is over the time. `cutlass` is of CUTLASS's kernel, to show that floors are
tight.
"""

import argparse
import csv
import dataclasses
import importlib
import math
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import onnx

import salicon
from bench.engines import ROOT
from bench.floors.bounds import LAUNCH_MICROSECONDS, floor_of
from bench.floors.gpus import Gpu, known_gpus
from bench.floors.profile import Launch, profile_library, profiling, simulating
from bench.gpu_check.workloads.operators import Attention, parse_model
from bench.measure import print_heading, print_row

BF16, E4M3 = ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn
ATTENTION_FILES = ("attention.csv", "attention_causal.csv", "attention_decode.csv")
# Primes, so that a sample does not fall in step with a grid's heads or tiles.
STRIDES = (1, 3, 7, 13, 31, 61, 131)
SCORES_TO_RUN = 10**8


@dataclass(frozen=True)
class Row:
    file: str
    type: str
    sizes: dict[str, int]
    microseconds: float


@dataclass(frozen=True)
class Measured:
    title: str
    row: Row
    launches: list[Launch]


def h100_rows(folder: Path, name: str) -> list[Row]:
    """From the shortest time to the longest."""
    with (folder / name).open(newline="", encoding="utf-8-sig") as file:
        records = [each for each in csv.DictReader(file) if each.pop("gpu") == "H100"]
    rows = []
    for each in records:
        kind, time = each.pop("type", "bfloat16"), float(each.pop("microseconds"))
        rows.append(Row(name, kind, {key: int(size) for key, size in each.items()}, time))
    return sorted(rows, key=lambda row: row.microseconds)


def spread(rows: Sequence[Row], count: int) -> list[Row]:
    """The middle row of each of `count` equal parts."""
    return [rows[(2 * part + 1) * len(rows) // (2 * count)] for part in range(count)]


def gemm_model(row: Row) -> onnx.ModelProto:
    """A published fp8 time includes quantising the left operand, and so this does too."""
    m, n, k = (row.sizes[axis] for axis in "mnk")
    ports = f"gemm (bfloat16[{m}, {k}] x) => (bfloat16[] y)"
    values = np.random.default_rng(0).standard_normal(4099)
    if row.type != "fp8":
        weights = np.resize(values.astype(BF16), (n, k))
        return parse_model(f"{ports} {{ y = Gemm <transB = 1> (x, w) }}", {"w": weights})
    nodes = """codes = QuantizeLinear (x, scale, zero)
        a = DequantizeLinear (codes, scale, zero)
        b = DequantizeLinear (w, scale, zero)
        y = Gemm <transB = 1> (a, b)"""
    constants = {
        "scale": np.array(2**-6, BF16),
        "zero": np.zeros((), E4M3),
        "w": np.resize(values.astype(E4M3), (n, k)),
    }
    return parse_model(f"{ports} {{ {nodes} }}", constants)


def profile_model(model: onnx.ModelProto | Path, gpu: Gpu, stride: int = 1) -> list[Launch]:
    with tempfile.TemporaryDirectory(prefix="salicon-floors-") as folder:
        path = Path(folder, "libmodel.so")
        library = salicon.compile(model, path, arch=gpu.arch, weights="external")
        return profile_library(library, gpu, counts_only=True, stride=stride)


def gemm_title(row: Row) -> str:
    return f"{'x'.join(str(row.sizes[axis]) for axis in 'mnk')} {row.type}"


def our_gemms(folder: Path, gpu: Gpu) -> Iterator[Measured]:
    rows = [row for row in h100_rows(folder, "gemm.csv") if row.sizes["m"] >= 128]
    for kind, count in (("bfloat16", 40), ("fp8", 10)):
        for row in spread([row for row in rows if row.type == kind], count):
            yield Measured(gemm_title(row), row, profile_model(gemm_model(row), gpu))


def attention_of(row: Row) -> Attention:
    batch, tokens, heads = (row.sizes[key] for key in ("batch", "tokens", "heads"))
    queries = 1 if "decode" in row.file else tokens
    key_heads, width = row.sizes.get("kv_heads", heads), row.sizes["head_dim"]
    return Attention("bf16", batch, heads, key_heads, queries, tokens, width, "causal" in row.file)


def our_attention(folder: Path, gpu: Gpu) -> Iterator[Measured]:
    rows = [row for name in ATTENTION_FILES for row in h100_rows(folder, name)]
    for row in spread([row for row in rows if row.sizes["tokens"] >= 512], 20):
        case = attention_of(row)
        scores = case.batch * case.heads * case.queries * case.keys
        stride = next((each for each in STRIDES if scores <= each * SCORES_TO_RUN), STRIDES[-1])
        with tempfile.TemporaryDirectory(prefix="salicon-floors-") as work:
            launches = profile_model(case.write(Path(work, "model.onnx")), gpu, stride)
        if stride == 1:
            yield Measured(str(case), row, launches)
            continue
        # A sample touches only part of the tensors, and the kernel all.
        (launch,) = launches
        sizes = {name: 2 * math.prod(shape) for name, shape in case.input_shapes().items()}
        whole = dataclasses.replace(
            launch, distinct_bytes_read=sum(sizes.values()), distinct_bytes_written=sizes["q"]
        )
        yield Measured(f"{case}, 1 block in {stride}", row, [whole])


def cutlass_gemms(folder: Path, gpu: Gpu) -> Iterator[Measured]:
    """Every bf16 row of 128 GFLOP or more, with CUTLASS's largest tile."""
    sys.path.append(str(ROOT / "tests"))
    kernels: Any = importlib.import_module("support.cutlass_hopper")
    driver: Any = importlib.import_module("support.simulated_gpu")
    gemm = kernels.Gemm(BF16, BF16, (128, 256), (2, 1))
    for row in h100_rows(folder, "gemm.csv"):
        m, n, k = (row.sizes[axis] for axis in "mnk")
        if row.type != "bfloat16" or 2 * m * n * k < 128e9:
            continue
        a, b = np.zeros((m, k), BF16), np.zeros((n, k), BF16).T
        with simulating(gpu), driver.SimulatedGpu() as device, profiling(counts_only=True) as made:
            gemm(device, a, b)
        yield Measured(gemm_title(row), row, made)


SUBJECTS = {"gemm": our_gemms, "attention": our_attention, "cutlass": cutlass_gemms}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("subject", choices=SUBJECTS)
    options = parser.parse_args()
    gpu = known_gpus()["H100"]

    ratios, cold_ratios = [], []
    print_heading("Shape", "Published, µs", "Floor, µs", "Ratio", "Bound by", "Cold ratio")
    for each in SUBJECTS[options.subject](options.folder, gpu):
        floors = [floor_of(launch, gpu) for launch in each.launches]
        total, time = sum(floor.microseconds for floor in floors), each.row.microseconds
        cold = sum(
            LAUNCH_MICROSECONDS + floor_of(launch, gpu, cold=True).microseconds
            for launch in each.launches
        )
        ratios.append(total / time)
        cold_ratios.append(cold / time)
        bounds = " + ".join(floor.bound for floor in floors)
        print_row(
            each.title, time, f"{total:.1f}", f"{total / time:.2f}", bounds, f"{cold / time:.2f}"
        )
    for title, values in (("Floors", ratios), ("Cold, with launches added", cold_ratios)):
        least, median, most = np.quantile(values, [0, 0.5, 1])
        print(
            f"\n{title}: {sum(each < 1 for each in values)} of {len(values)} are under the time."
            f" Ratios are {least:.2f} to {most:.2f}, with a median of {median:.2f}."
        )


if __name__ == "__main__":
    main()
