"""What a checkpoint and a model's variables do not have in common."""

import json
import os
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple


class Skipped(NamedTuple):
    """What a load passed over, under PyTorch's names for the two."""

    missing_keys: list[str]
    """The variables that the file lacks."""
    unexpected_keys: list[str]
    """The file's tensors that are no variables."""


def skipped_by(path: str | os.PathLike[str], variables: Collection[str]) -> Skipped:
    """For a file that the library has loaded, and so has found to be sound."""
    with Path(path).open("rb") as file:
        header = file.read(int.from_bytes(file.read(8), "little"))
    stored = json.loads(header.decode(errors="replace"), strict=False).keys() - {"__metadata__"}
    return Skipped(
        [each for each in variables if each not in stored], sorted(stored - {*variables})
    )
