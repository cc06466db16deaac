"""Puts Nsight Compute's counters for an operator beside the simulator's."""

import csv
import hashlib
import json
import shutil
from collections import Counter
from pathlib import Path

from bench.gpu_check.engines import ours
from bench.gpu_check.session import Built, Session, Skipped, run
from bench.gpu_check.workloads.operators import Operator

SECTOR_BYTES = 32
# What each metric adds to, and by how much. The names are those of Nsight Compute 2025.3 for GH100.
METRICS = {
    "smsp__inst_executed.sum": ("instructions", 1),
    "l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum": ("global_bytes_moved", SECTOR_BYTES),
    "l1tex__t_sectors_pipe_lsu_mem_global_op_st.sum": ("global_bytes_moved", SECTOR_BYTES),
    "l1tex__data_pipe_lsu_wavefronts_mem_shared.sum": ("shared_wavefronts", 1),
    "sm__ops_path_tensor_op_hmma_src_fp16_dst_fp32.sum": ("tensor_core_flops", 1),
    "sm__ops_path_tensor_op_hmma_src_tf32_dst_fp32.sum": ("tensor_core_flops", 1),
    "sm__ops_path_tensor_op_hgmma_src_fp16_sparsity_off.sum": ("tensor_core_flops", 1),
    "sm__ops_path_tensor_op_hgmma_src_tf32_dst_fp32_sparsity_off.sum": ("tensor_core_flops", 1),
    "l1tex__m_xbar2l1tex_read_bytes_mem_global_op_tma_ld.sum": ("bulk_copy_bytes", 1),
    "l1tex__data_bank_conflicts_pipe_lsu_mem_shared.sum": ("bank_conflicts", 1),
    "lts__t_bytes.sum": ("l2_bytes", 1),
    "dram__bytes.sum": ("dram_bytes", 1),
    "sm__cycles_elapsed.max": ("cycles", 1),
}
COUNTED = ("instructions", "global_bytes_moved", "shared_wavefronts", "tensor_core_flops")


def source_digest(folder: Path) -> str:
    """Of what `--emit-source` wrote there. Counts are comparable for as long as it is the same."""
    return hashlib.sha256(next(folder.glob("*.cu")).read_bytes()).hexdigest()[:16]


def count(library: Path) -> dict[str, int]:
    path = library.with_name("counters.json")
    run("saliconc", "run", library, "--simulate", "--counters", path)
    counters = json.loads(path.read_text())
    return {name: counters[name] for name in COUNTED}


def read_profile(text: str) -> dict[str, int]:
    """Sums the kernels of ncu's CSV. A metric that the GPU lacks is left out."""
    totals: Counter[str] = Counter()
    for row in csv.DictReader(line for line in text.splitlines() if line.startswith('"')):
        if row["Metric Name"] in METRICS and row["Metric Value"] != "n/a":
            name, factor = METRICS[row["Metric Name"]]
            totals[name] += factor * round(float(row["Metric Value"].replace(",", "")))
    if not totals:
        raise RuntimeError(f"ncu gave no counters: {text}")
    return dict(totals)


def profile(built: Built) -> dict[str, int]:
    # ncu would otherwise set the clocks of a GPU that may not be ours alone.
    flags = "--csv", "--print-units=base", "--clock-control=none", f"--metrics={','.join(METRICS)}"
    return read_profile(run("ncu", *flags, "saliconc", "run", built.library))


def check(session: Session, operator: Operator) -> None:
    if session.dry_run:
        operator = operator.shrunk()
    path = operator.write(session.folder / "model.onnx")
    built = session.compile(path, [*operator.flags, f"--emit-source={session.folder}"])
    session.record(
        operator=operator.to_fields(),
        arch=built.report["arch"],
        source=source_digest(session.folder),
        kernels=ours.configurations(built.report),
        counted=count(built.library),
    )
    if session.dry_run:
        return
    if not shutil.which("ncu"):
        raise Skipped("ncu is not on PATH")
    with session.alone():
        session.record(profiled=profile(built))
