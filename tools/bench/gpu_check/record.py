"""What the jobs found on one machine. docs/gpu-check.md describes the file."""

import json
import math
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

FORMAT = 1
LONGEST_TEXT = 600

Fields = dict[str, Any]


def _tidy(value: Any) -> Any:
    """Keeps the file small, and within JSON, which has no infinity."""
    if isinstance(value, dict):
        return {key: _tidy(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_tidy, value))
    if isinstance(value, float):
        return float(f"{value:.4g}") if math.isfinite(value) else None
    return value


@dataclass
class Record:
    machine: Fields
    # Each stage's jobs by name.
    stages: dict[str, dict[str, Fields]] = field(default_factory=dict)

    @staticmethod
    def read(path: Path) -> "Record":
        fields = json.loads(path.read_bytes())
        if not isinstance(fields, dict) or fields.pop("format", None) != FORMAT:
            raise ValueError(f"{path} is not a record of format {FORMAT}")
        return Record(**fields)

    def write(self, path: Path) -> None:
        """The file stays whole if the machine is taken away."""
        draft = path.with_suffix(".draft")
        draft.write_text(json.dumps({"format": FORMAT} | asdict(self), indent=1) + "\n")
        draft.replace(path)

    @property
    def simulated(self) -> bool:
        return bool(self.machine["simulated"])

    def add(self, stage: str, job: str, fields: Fields) -> None:
        """Of a simulated machine's times, it keeps only what was timed."""
        fields = _tidy(fields)
        if self.simulated and "microseconds" in fields:
            fields["microseconds"] = dict.fromkeys(fields["microseconds"])
        if "why" in fields:
            fields["why"] = fields["why"][:LONGEST_TEXT]
        results = self.stages.setdefault(stage, {}).setdefault(job, {})
        if "status" in fields:
            results.pop("why", None)
        results.update(fields)

    def can_merge(self, other: "Record") -> bool:
        """Results belong together if one compiler made them on one kind of card."""
        return all(self.machine[key] == other.machine[key] for key in ("card", "commit"))

    def merge(self, later: "Record") -> None:
        self.machine = later.machine
        for stage, jobs in later.stages.items():
            self.stages.setdefault(stage, {}).update(jobs)

    def jobs(self, stage: str, having: str) -> dict[str, Fields]:
        return {name: job for name, job in self.stages.get(stage, {}).items() if having in job}
