"""A record as Markdown."""

import re
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from bench.gpu_check.record import Fields, Record

OURS = "Salicon"
STATUSES = ("passed", "failed", "late", "skipped")
LARGE_GEMM_FLOPS = 16e9


def _cell(value: object) -> str:
    if value is None:
        return "-"
    if isinstance(value, float):
        return f"{value:,.0f}" if value >= 1000 else f"{value:.3g}"
    text = f"{value:,}" if isinstance(value, int) else " ".join(str(value).split())
    return re.sub(r"([\\|<\[*`])", r"\\\1", text)


def _table(title: str, heads: Sequence[str], rows: Iterable[Sequence[object]]) -> list[str]:
    lines = [f"| {' | '.join(map(_cell, row))} |" for row in rows]
    heading = [f"## {title}", "", f"| {' | '.join(heads)} |", "|" + " --- |" * len(heads)]
    return [*heading, *lines, ""] if lines else []


def _introduction(record: Record) -> list[str]:
    machine = record.machine
    caveat = ": a dry run, with smaller shapes than are named and no times" * record.simulated
    return [
        f"# Results on {machine['card']}{caveat}",
        "",
        f"Made by [the GPU script](gpu-check.md) at commit `{machine['commit']}` on"
        f" {machine['date']},",
        f"with a driver for CUDA {machine['driver']}, nvcc {machine['nvcc']} and PyTorch"
        f" {machine['torch']}.",
        "",
    ]


def _summary(record: Record) -> list[str]:
    rows = []
    for stage, jobs in record.stages.items():
        counts = Counter(job["status"] for job in jobs.values())
        cases = sum(job.get("cases_passed", 0) for job in jobs.values())
        rows.append([stage, *(counts[status] for status in STATUSES), cases or None])
    heads = ["Stage", *(f"Jobs {status}" for status in STATUSES), "Test cases passed"]
    return _table("Stages", heads, rows)


def _speed_up(times: Fields) -> float | None:
    peers = [time for engine, time in times.items() if engine != OURS and time]
    return float(min(peers) / times[OURS]) if peers and times.get(OURS) else None


def _headline_of(job: Fields) -> str | None:
    """The figure that a job's time counts towards."""
    if "batch" in job:
        return f"Models at batch {job['batch']}, over the faster of PyTorch and torch.compile"
    operator = job.get("operator", {"kind": ""})
    if operator["kind"] == "Attention":
        return "Attention, over PyTorch's best"
    if operator["kind"].endswith("Gemm"):
        flops = 2 * operator["m"] * operator["n"] * operator["k"]
        return "GEMMs of 16 GFLOP or more, over cuBLAS" if flops >= LARGE_GEMM_FLOPS else None
    return None


def _headlines(record: Record) -> list[str]:
    speeds: dict[tuple[str, str], dict[str, float]] = defaultdict(dict)
    for name, job in (record.jobs("models", "errors") | record.jobs("kernels", "errors")).items():
        if (headline := _headline_of(job)) and (speed := _speed_up(job.get("microseconds", {}))):
            speeds[headline, job["arch"]][name] = speed
    rows = []
    for figure, each in sorted(speeds.items()):
        least, slowest = min((speed, name) for name, speed in each.items())
        rows.append([*figure, len(each), statistics.geometric_mean(each.values()), least, slowest])
    heads = ["Speed of", "For", "Cases timed", "Geometric mean", "Least", "Which is"]
    return _table("Headlines", heads, rows)


def configuration(kernel: Fields) -> str:
    name, chosen = kernel["template"], kernel["config"]
    if "stages" not in chosen:
        return f"{name}, {kernel['tasks']} blocks of {kernel['threads']} threads"
    axes = 2 if name.endswith("attention") else 3
    tile = "x".join(map(str, chosen["block_tile"][:axes]))
    split = f", split {chosen['splits']} ways" if chosen.get("splits", 1) > 1 else ""
    return f"{name} {tile}, {chosen['stages']} stages{split}, {kernel['tasks']} blocks"


def _comparisons(title: str, jobs: dict[str, Fields]) -> list[str]:
    engines = list(
        dict.fromkeys(name for job in jobs.values() for name in job.get("microseconds", {}))
    )
    heads = ["Case", "Error", *(f"{engine} (µs)" for engine in engines), "Speed over the best peer"]
    rows = []
    for name, job in jobs.items():
        times = job.get("microseconds", {})
        rows.append([name, job["errors"].get(OURS), *map(times.get, engines), _speed_up(times)])
    return _table(title, heads, rows)


def _kernels(record: Record) -> list[str]:
    operators = record.jobs("kernels", "operator")
    rows = (
        [name, "; ".join(map(configuration, job["kernels"].values()))]
        for name, job in operators.items()
    )
    lines = _table("Operators' kernels", ["Case", "Kernels"], rows)
    for name, job in record.jobs("kernels", "calls").items():
        heads = ["Kernel", "Configuration", "Calls", "Each (µs)"]
        each = (
            [kernel, configuration(job["kernels"][kernel]), calls, job["microseconds"][kernel]]
            for kernel, calls in job["calls"].items()
        )
        lines += _table(name.capitalize(), heads, each)
    return lines


def _launches(record: Record) -> list[str]:
    rows = (
        [name, way, difference, job.get("microseconds", {}).get(way)]
        for name, job in record.jobs("kernels", "differences").items()
        for way, difference in job["differences"].items()
    )
    return _table(
        "Launches and tuning", ["Case", "Way", "Difference from the CPU", "A run (µs)"], rows
    )


def _sanitizers(record: Record) -> list[str]:
    jobs = record.jobs("sanitizers", "identical_runs")
    tools = list(dict.fromkeys(tool for job in jobs.values() for tool in job.get("tools", {})))
    rows = (
        [name, job["identical_runs"], *map(job.get("tools", {}).get, tools)]
        for name, job in jobs.items()
    )
    return _table("Sanitizers", ["Case", "Identical runs", *tools], rows)


def _counters(record: Record) -> list[str]:
    rows = (
        [name, counter, count, job.get("profiled", {}).get(counter)]
        for name, job in record.jobs("counters", "counted").items()
        for counter, count in job["counted"].items()
    )
    differences = (
        row
        for job in record.jobs("counters", "differences").values()
        for row in job["differences"].items()
    )
    return [
        *_table("Counters", ["Case", "Counter", "Simulator", "ncu"], rows),
        *_table("Instructions", ["Instruction", "Most difference from the simulator"], differences),
    ]


def _problems(record: Record) -> list[str]:
    rows = []
    for jobs in record.stages.values():
        for name, job in jobs.items():
            if job["status"] != "passed":
                rows.append([name, job["status"], job["why"]])
            rows += [[name, peer, why] for peer, why in job.get("failed_peers", {}).items()]
    return _table("What did not pass", ["Job", "What", "Why"], rows)


def markdown(record: Record) -> str:
    sections = [
        _introduction(record),
        _summary(record),
        _headlines(record),
        _comparisons("Models", record.jobs("models", "errors")),
        _comparisons("Operators", record.jobs("kernels", "errors")),
        _kernels(record),
        _launches(record),
        _sanitizers(record),
        _counters(record),
        _problems(record),
    ]
    return "\n".join(line for section in sections for line in section)


def digest(record: Record) -> str:
    """What fits at the end of a log."""
    details = [*_comparisons("Models", record.jobs("models", "errors")), *_problems(record)]
    return "\n".join([*details, *_introduction(record), *_summary(record), *_headlines(record)])
