"""One model in one precision, and the files through which its steps talk."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Record = dict[str, Any]


@dataclass(frozen=True)
class Case:
    work: Path
    model: str
    precision: str
    batch: int
    simulate: bool

    @staticmethod
    def from_command_line() -> "Case":
        work, *rest = json.loads(sys.argv[1])
        return Case(Path(work), *rest)

    def to_argument(self) -> str:
        return json.dumps([str(self.work), self.model, self.precision, self.batch, self.simulate])

    @property
    def model_file(self) -> Path:
        return self.work / f"{self.model}.onnx"

    @property
    def arrays_file(self) -> Path:
        """The inputs by name, and PyTorch's fp32 result on the CPU as `output`."""
        return self.work / f"{self.model}.npz"

    @property
    def library(self) -> Path:
        return self.work / f"lib{self.model}_{self.precision}.so"

    def read(self) -> Record:
        path = self.library.with_suffix(".json")
        return dict(json.loads(path.read_text())) if path.exists() else {}

    def record(self, **fields: Any) -> None:
        """Adds to the case's record, which stays whole if the process is killed."""
        draft = self.library.with_suffix(".draft")
        draft.write_text(json.dumps(self.read() | fields))
        draft.replace(self.library.with_suffix(".json"))

    def record_failure(self, what: str, why: str) -> None:
        self.record(failures=self.read().get("failures", {}) | {what: why})
