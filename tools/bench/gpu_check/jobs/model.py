"""Checks a whole model, and times it beside PyTorch under a CUDA graph and torch.compile."""

from bench.gpu_check.engines.comparison import Comparison
from bench.gpu_check.session import Session
from bench.gpu_check.workloads import subjects
from bench.gpu_check.workloads.cases import Case


def check(session: Session, case: Case) -> None:
    subject = subjects.build(case, session.folder, small=session.dry_run)
    built = session.compile(subject.model, subject.flags)
    session.record(
        arch=built.report["arch"],
        batch=case.batch,
        flags=list(subject.flags),
        launches=len(built.report["kernels"]),
        total_bytes=built.report["total_bytes"],
    )
    comparison = Comparison(session, subject, built)
    if choices := comparison.model.choices():
        taken = sum(runner == "cuDNN" for runner, _, _ in choices)
        session.record(cudnn={"offered": len(choices), "taken": taken, "first": choices[0][2]})
    comparison.time_beside_eager()
    comparison.time_beside_compiled()
