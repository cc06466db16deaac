"""Exports a model for every precision, and records each one's flag and error limit."""

import dataclasses

import numpy as np
import torch

from bench import models
from bench.gpu_steps.case import Case


def main(case: Case) -> None:
    workload = models.WORKLOADS[case.model]
    export = models.export(workload, case.model_file, batch=case.batch)
    np.savez(case.arrays_file, output=export.expected, **export.inputs)  # type: ignore[arg-type]
    for precision, flag in models.PRECISIONS.items():
        dataclasses.replace(case, precision=precision).record(
            precision_flag=flag, limit=workload.limit(precision), torch=torch.__version__
        )


if __name__ == "__main__":
    main(Case.from_command_line())
