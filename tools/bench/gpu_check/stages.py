"""The stages in order of value, each with its jobs and its share of the time."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from bench.gpu_check.host import ADA, HOPPER, ROOT
from bench.gpu_check.session import Job
from bench.gpu_check.workloads.cases import BATCHES, MODELS, Case
from bench.gpu_check.workloads.operators import (
    Attention,
    Convolution,
    Gemm,
    Operator,
    QuantizedGemm,
    Softmax,
)

SAMPLE_SHARDS = 12
LAUNCH_CHECKS = (
    "plans",
    "tensor maps",
    "warpgroup attention",
    "dependent launch",
    "conditional nodes",
    "cuDNN in the graph",
)
# The slow tests of instructions that only some GPUs have, with those GPUs.
NEWEST_TESTS = {
    "tests/backend/cuda/test_hopper.py": (HOPPER,),
    "tests/backend/cuda/test_warpgroup_attention.py": (HOPPER,),
    "tests/backend/cuda/test_float8.py": (ADA, HOPPER),
}
NEWEST_SHARDS = 4
# These need a whole checkout, another ONNX or CUTLASS, or would start this script again.
_LEFT_OUT = re.compile(r"conformance|tools/(packaging|bench)|test_readme|test_beside_cutlass")

TIMED_OPERATORS: Sequence[Operator] = (
    *(QuantizedGemm(precision, 4096, 4096, 4096) for precision in ("fp8", "int8")),
    # BERT's layers at batch 1 and 32.
    *(
        Gemm("fp16", m, n, k)
        for m in (128, 4096)
        for n, k in ((2304, 768), (768, 768), (3072, 768), (768, 3072))
    ),
    *(Gemm("bf16", m, 4096, 4096) for m in (1, 16, 128, 1024, 4096)),
    *(Gemm(precision, 4096, 3072, 768) for precision in ("tf32", "fp32")),
    Gemm("tf32", 128, 3072, 768),
    # ResNet-50's.
    *(
        Convolution("fp16", batch, *layer)
        for batch in BATCHES
        for layer in (
            (224, 3, 64, 7, 2),
            (56, 64, 64, 3),
            (56, 64, 256, 1),
            (14, 256, 256, 3),
            (7, 2048, 512, 1),
        )
    ),
    Convolution("tf32", 32, 14, 256, 256, 3),
    Attention("fp16", 1, 12, 12, 128, 128, 64),
    Attention("fp16", 32, 12, 12, 128, 128, 64),
    Attention("fp16", 32, 12, 12, 197, 197, 64),
    Attention("bf16", 1, 32, 8, 2048, 2048, 128, causal=True),
    Attention("bf16", 1, 32, 8, 1, 4096, 128),
    Attention("bf16", 32, 32, 8, 1, 1024, 128),
    *(Attention("bf16", 4, 16, 16, 4096, 4096, width) for width in (64, 128, 256)),
    *(Attention(precision, 32, 12, 12, 128, 128, 64) for precision in ("tf32", "fp32")),
    *(Attention(precision, 1, 32, 8, 2048, 2048, 128, True) for precision in ("tf32", "fp32")),
    Attention("fp32", 1, 32, 8, 1, 4096, 128),
)
# Small, since the simulator runs them too.
COUNTED_OPERATORS: Sequence[Operator] = (
    Gemm("fp16", 128, 2304, 768),
    Gemm("fp16", 128, 768, 3072),
    Gemm("tf32", 256, 256, 256),
    Gemm("fp32", 256, 256, 256),
    Gemm("fp16", 1, 1024, 1024),
    Convolution("fp16", 1, 28, 64, 64, 3),
    *(Attention(precision, 1, 4, 4, 256, 256, 64) for precision in ("fp16", "tf32", "fp32")),
    Softmax("fp32", 256, 1000),
)


@dataclass(frozen=True)
class Selection:
    """What the command line asks for. An empty list leaves the choice to the stage."""

    models: Sequence[str]
    precisions: Sequence[str]
    batches: Sequence[int]
    weights: Path | None
    capability: int

    def for_hopper(self, jobs: Sequence[Job]) -> list[Job]:
        """The same jobs for sm_90a, if the GPU runs that."""
        if self.capability != HOPPER:
            return []
        return [replace(job, name=f"{job.name} for sm_90a", arch="sm_90a") for job in jobs]

    def cases(self, models: Sequence[str]) -> list[Case]:
        return [
            Case(model, precision, batch)
            for model in dict.fromkeys(self.models or models)
            for precision in dict.fromkeys(self.precisions or MODELS.get(model, ("fp16", "fp32")))
            for batch in self.batches or BATCHES
        ]


def _tests(selection: Selection) -> list[Job]:
    # The longest files first, so that none is left to run alone at the end.
    files = sorted((ROOT / "tests").rglob("test_*.py"), key=lambda path: -path.stat().st_size)
    names = [
        str(path.relative_to(ROOT))
        for path in files
        if re.search(r"\b(cuda|target)\b", path.read_text(encoding="utf-8"))
    ]
    names = [name for name in names if not _LEFT_OUT.search(name)]
    newest = [name for name, gpus in NEWEST_TESTS.items() if selection.capability in gpus]
    return [
        Job("photograph", "photograph", (selection.weights,)),
        *(
            Job(
                f"{name} (slow), part {shard + 1}",
                "pytest_file",
                (name, "slow", shard, NEWEST_SHARDS),
            )
            for name in newest
            for shard in range(NEWEST_SHARDS)
        ),
        *(Job(name, "pytest_file", (name, "not slow")) for name in names),
        *(
            Job(f"ONNX's suite, part {shard + 1}", "onnx_suite", (shard, SAMPLE_SHARDS))
            for shard in range(SAMPLE_SHARDS)
        ),
        *(
            Job(f"{name} (slow)", "pytest_file", (name, "slow"))
            for name in names
            if name.startswith("tests/backend/cuda/") and name not in newest
        ),
    ]


def _sanitizers(selection: Selection) -> list[Job]:
    def jobs(*names: str) -> list[Job]:
        return [Job(name, "sanitizers", (name,)) for name in names]

    warpgroups = jobs("clusters", "stream-K", "im2col", "warpgroup attention")
    others = jobs("split-K", "split attention", "fp32 attention", "decoding", "training step")
    others += jobs("attention's gradient", "attention's fp32 gradient")
    return [*selection.for_hopper([*warpgroups, *others]), *others]


def _models(selection: Selection) -> list[Job]:
    jobs = [Job(str(case), "model", (case,)) for case in selection.cases(list(MODELS))]
    jobs = [*selection.for_hopper(jobs), *jobs]
    return jobs if selection.models else [Job("DLPack", "dlpack"), *jobs]


def _kernels(selection: Selection) -> list[Job]:
    profiled = selection.cases(["resnet50", "bert", "vit", "gpt2_decoding"])
    timed = [op for op in TIMED_OPERATORS if op.precision != "fp8" or selection.capability >= ADA]
    jobs = [
        *(Job(str(each), "operator", (each,)) for each in timed),
        *(Job(f"kernels of {c}", "profile", (c,)) for c in profiled if c.precision != "tf32"),
    ]
    tuning = [Job("tuning", "tuning")]
    return [
        *(Job(f"launches: {name}", "launches", (name,)) for name in LAUNCH_CHECKS),
        *selection.for_hopper(jobs),
        *(selection.for_hopper(tuning) or tuning),
        *jobs,
    ]


def _counters(selection: Selection) -> list[Job]:
    jobs = [Job(f"counters of {each}", "counters", (each,)) for each in COUNTED_OPERATORS]
    return [Job("instructions", "instructions"), *selection.for_hopper(jobs), *jobs]


@dataclass(frozen=True)
class Stage:
    jobs: Callable[[Selection], list[Job]]
    # Of the 1,200 that all five have. What one does not use goes to the later ones.
    seconds: int


STAGES = {
    "tests": Stage(_tests, 260),
    "sanitizers": Stage(_sanitizers, 110),
    "models": Stage(_models, 440),
    "kernels": Stage(_kernels, 310),
    "counters": Stage(_counters, 80),
}
