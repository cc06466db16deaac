"""Each kernel's time within a whole model, from the GPU's own timestamps."""

import json
import statistics
from collections import defaultdict
from collections.abc import Container, Iterable
from typing import Any

from torch.profiler import ProfilerActivity, profile

from bench.gpu_check.engines import ours
from bench.gpu_check.engines.driver import Driver
from bench.gpu_check.session import Session
from bench.gpu_check.workloads import subjects
from bench.gpu_check.workloads.cases import Case

RUNS = 10


def durations(events: Iterable[dict[str, Any]], names: Container[str]) -> dict[str, list[float]]:
    """Of these kernels in a Chrome trace, in microseconds."""
    found = defaultdict(list)
    for event in events:
        if event.get("cat") == "kernel" and event["name"] in names:
            found[event["name"]].append(float(event["dur"]))
    return found


def check(session: Session, case: Case) -> None:
    subject = subjects.build(case, session.folder, small=session.dry_run)
    built = session.compile(subject.model, subject.flags)
    kernels, driver = ours.configurations(built.report), Driver()
    # The profiler may not see inside a graph that was made before it started.
    model = ours.ModelWithoutGraph(built.library)
    engine = model.engine(driver, driver.create_stream(), subject.inputs, subject.prompt)
    with session.first_run():
        engine.checked_result()
    engine.rewind()
    runs = 1 if session.dry_run else RUNS
    # PyTorch's profiler reads CUPTI, which sees every kernel of the process.
    activity = ProfilerActivity.CPU if session.dry_run else ProfilerActivity.CUDA
    with session.alone(), profile(activities=[activity]) as profiler:
        engine.launch(runs)
        engine.result()
    trace = session.folder / "trace.json"
    profiler.export_chrome_trace(str(trace))
    events = json.loads(trace.read_bytes())["traceEvents"]
    if session.dry_run:
        events += [{"cat": "kernel", "name": k["name"], "dur": 1} for k in built.report["kernels"]]
    found = durations(events, kernels)
    if not found:
        raise RuntimeError("the profiler saw none of the library's kernels")
    session.record(
        kernels={name: kernels[name] for name in found},
        calls={name: len(each) // runs for name, each in found.items()},
        microseconds={name: statistics.median(each) for name, each in found.items()},
    )
