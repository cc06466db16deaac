"""A case as a library, with inputs to run it on."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import onnx
from onnx import numpy_helper

from bench.cliffs import bounded, contractions, indexing, streaming
from bench.cliffs.builder import Builder
from bench.engines import Inputs
from salicon._command import run_saliconc

CASES = indexing.CASES | contractions.CASES | streaming.CASES | bounded.CASES


@dataclass(frozen=True)
class Subject:
    model: Path
    library: Path
    feed: Inputs
    weight_bytes: int
    multiply_adds: int


@contextmanager
def compiled(name: str, *flags: str) -> Iterator[Subject]:
    b = Builder()
    model = b.model(CASES[name](b))
    weight_bytes = sum(numpy_helper.to_array(each).nbytes for each in model.graph.initializer)
    with tempfile.TemporaryDirectory(prefix="salicon-cliffs-") as folder:
        path, library = Path(folder, "case.onnx"), Path(folder, "libcase.so")
        onnx.save(model, path)
        run_saliconc("compile", path, "-o", library, *flags, *b.flags)
        yield Subject(path, library, b.feed, weight_bytes, b.multiply_adds)
