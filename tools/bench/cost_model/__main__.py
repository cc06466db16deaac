"""Compares the CUDA cost model with published times of matmuls, and fits it to them.

python -m bench.cost_model FOLDER [--fit]

docs/cuda.md describes the folder's gemm.csv and sgemm.csv. A fifth of the rows are for fitting, and
errors are those of the others. `--fit` prints figures for backend/cuda/tile/rates.cpp.
"""

import argparse
import csv
import subprocess
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Figures = NDArray[np.float64]

# Each member of `Sustained`, in order: the bounds within which it means what it says, and the type
# whose rows tell it. The fp32 rows are long and bound by arithmetic, so they tell little else.
MEMBERS = [
    (0.3, 1.0, "bfloat16"),
    (0.3, 1.0, "fp8"),
    (0.2, 1.0, "float32"),
    (0.5, 0.95, "bfloat16"),
    (10, 56, "bfloat16"),
    (0.3, 4.0, "bfloat16"),
    (300, 1200, "bfloat16"),
    (0.02, 1.0, "bfloat16"),
]
LEAST, MOST, TOLD_BY = map(np.array, zip(*MEMBERS, strict=True))


@dataclass(frozen=True)
class Row:
    type: str
    m: int
    n: int
    k: int
    microseconds: float

    @property
    def is_for_fitting(self) -> bool:
        return zlib.crc32(f"{self.m} {self.n} {self.k}".encode()) % 5 == 0


def rows_by_gpu(folder: Path) -> dict[str, list[Row]]:
    rows = defaultdict(list)
    for name in ("gemm.csv", "sgemm.csv"):
        with (folder / name).open(newline="", encoding="utf-8-sig") as file:
            for each in csv.DictReader(file):
                m, n, k = (int(each[axis]) for axis in "mnk")
                row = Row(each.get("type", "float32"), m, n, k, float(each["microseconds"]))
                # Both A100s have one clock, and these rows are bound by arithmetic.
                rows[each["gpu"].removesuffix("-PCIe")].append(row)
    return rows


class Estimator:
    def __init__(self, process: "subprocess.Popen[str]") -> None:
        self._process = process
        self.figures = self._read()

    def _read(self) -> Figures:
        assert self._process.stdout
        return np.array(self._process.stdout.readline().split(), float)

    def microseconds(self, figures: Figures) -> Figures:
        print(*figures, file=self._process.stdin, flush=True)
        return self._read()


@contextmanager
def estimator(gpu: str, rows: Sequence[Row]) -> Iterator[Estimator]:
    command = ["salicon-estimate", gpu, *(f"{r.type},{r.m},{r.n},{r.k}" for r in rows)]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:
        yield Estimator(process)


def quantising_terms(rows: Sequence[Row]) -> Figures:
    """A published fp8 time includes kernels that quantise the input and may scale the result. They
    take a sum of multiples of these terms, which are no part of the cost model.
    """
    terms = np.array([[1, min(it.m, 1024), it.m, it.m * it.k, it.m * it.n] for it in rows], float)
    terms[[row.type != "fp8" for row in rows]] = 0
    return terms


def published(rows: Sequence[Row]) -> Figures:
    return np.array([row.microseconds for row in rows])


def quantising_costs(rows: Sequence[Row], estimates: Figures) -> Figures:
    """The multiples of those terms that leave the least relative error."""
    times = published(rows)
    costs, *_ = np.linalg.lstsq(quantising_terms(rows) / times[:, None], 1 - estimates / times)
    return costs.astype(np.float64)


def errors(rows: Sequence[Row], estimates: Figures, quantising: Figures) -> Figures:
    return np.abs((estimates + quantising_terms(rows) @ quantising) / published(rows) - 1)


def fit(model: Estimator, rows: Sequence[Row]) -> Figures:
    """A compass search, in ratios, for the least mean error."""

    def loss(figures: Figures) -> float:
        estimates = model.microseconds(figures)
        return float(np.mean(errors(rows, estimates, quantising_costs(rows, estimates))))

    directions = np.eye(len(MEMBERS))[np.isin(TOLD_BY, [row.type for row in rows])]
    best, least = model.figures, loss(model.figures)
    for ratio in (1.4, 1.15, 1.05, 1.02):
        improved = True
        while improved:
            improved = False
            for factors in ratio ** np.concatenate([directions, -directions]):
                tried = np.clip(best * factors, LEAST, MOST)
                if (error := loss(tried)) < least - 1e-4:
                    best, least, improved = tried, error, True
    return best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--fit", action="store_true")
    arguments = parser.parse_args()

    fitted = []
    print("| GPU | Rows | Median error | 90th percentile | Median by type |\n|" + " --- |" * 5)
    for gpu, rows in rows_by_gpu(arguments.folder).items():
        fitting = [row for row in rows if row.is_for_fitting]
        others = [row for row in rows if not row.is_for_fitting]
        with estimator(gpu, fitting) as model:
            figures = fit(model, fitting) if arguments.fit else model.figures
            quantising = quantising_costs(fitting, model.microseconds(figures))
        with estimator(gpu, others) as model:
            error = errors(others, model.microseconds(figures), quantising)
        types = np.array([row.type for row in others])
        by_type = ", ".join(f"{it} {np.median(error[types == it]):.1%}" for it in np.unique(types))
        print(
            f"| {gpu} | {len(others):,} | {np.median(error):.1%} "
            f"| {np.quantile(error, 0.9):.1%} | {by_type} |"
        )
        fitted.append(f"constexpr Sustained k{gpu}{{{', '.join(f'{it:.3g}' for it in figures)}}};")
    if arguments.fit:
        print("", *fitted, sep="\n")


if __name__ == "__main__":
    main()
