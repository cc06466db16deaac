"""The results as JSON and as a Markdown table."""

import json
import math
from collections.abc import Sequence
from pathlib import Path

from bench.gpu_steps.case import Case, Record


def _row(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _cells(result: Record, engines: Sequence[str]) -> list[str]:
    times = result.get("milliseconds", {})
    return [
        result["model"],
        result["precision"],
        "yes" if result["correct"] else "NO",
        *(f"{result[key]:.1e}" if key in result else "-" for key in ("error", "limit")),
        *(f"{times[engine]:.3f}" if engine in times else "-" for engine in engines),
    ]


def _markdown(report: Record) -> str:
    results = report["results"]
    engines = sorted({engine for result in results for engine in result.get("milliseconds", {})})
    heads = ["Model", "Precision", "Correct", "Error", "Limit", *(f"{e} (ms)" for e in engines)]
    where = "The simulator, which gives no times" if report["simulated"] else report["device"]
    lines = [f"{where}. Batch {report['batch']}, against PyTorch {report['torch']}.", ""]
    lines += [_row(heads), _row(["---"] * len(heads))]
    lines += [_row(_cells(result, engines)) for result in results]
    failures = [
        f"- {result['model']} in {result['precision']}, {what}: {' '.join(why.split())}"
        for result in results
        for what, why in result.get("failures", {}).items()
    ]
    return "\n".join([*lines, *(["", *failures] if failures else []), ""])


def write(cases: Sequence[Case], folder: Path) -> str:
    """Writes results.json and results.md, and returns the latter's text."""
    results: list[Record] = [
        {"model": case.model, "precision": case.precision, "correct": False} | case.read()
        for case in cases
    ]
    for result in results:
        for errors in (result, result.get("engine_errors", {})):  # JSON has no infinity.
            for key in [key for key, value in errors.items() if value == math.inf]:
                del errors[key]
    report: Record = {
        key: next((result[key] for result in results if key in result), "unknown")
        for key in ("device", "arch", "torch")
    }
    report |= {"simulated": cases[0].simulate, "batch": cases[0].batch, "results": results}
    text = _markdown(report)
    (folder / "results.json").write_text(json.dumps(report, indent=2) + "\n")
    (folder / "results.md").write_text(text)
    return text
