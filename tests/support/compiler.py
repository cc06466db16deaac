"""Runs saliconc. A model is a path, a ModelProto, or ONNX text."""

import json
import subprocess
import tempfile
from pathlib import Path

import onnx

import salicon
from support.machine import has_gpu

DEFAULT_PREAMBLE = '<ir_version: 10, opset_import: ["" : 21]>\n'


def to_proto(model):
    """Text may leave out its `<ir_version: ...>` line."""
    if isinstance(model, onnx.ModelProto):
        return model
    has_preamble = model.lstrip().startswith("<")
    return onnx.parser.parse_model(model if has_preamble else DEFAULT_PREAMBLE + model)


def is_path(model):
    return isinstance(model, Path) or (isinstance(model, str) and "=>" not in model)


def to_file(model, folder):
    """The path of the model, which is written into `folder` if it has none."""
    if is_path(model):
        return Path(model)
    path = Path(folder, "model.onnx")
    onnx.save(to_proto(model), path)
    return path


def saliconc(*arguments, status=0, **options):
    """Returns the finished process, having asserted its exit status."""
    command = ["saliconc", *map(str, arguments)]
    process = subprocess.run(command, capture_output=True, text=True, errors="replace", **options)
    assert process.returncode == status, f"{' '.join(command)}\n{process.stderr}"
    return process


def compile_library(model, target, library, *flags):
    """Writes the library, with its header beside it, and returns its path."""
    with tempfile.TemporaryDirectory(prefix="salicon-test-") as folder:
        saliconc(to_file(model, folder), "-o", library, "--target", target, *flags)
    return Path(library)


class CompiledModel(salicon.Model):
    """A loaded model, with its library at `path`, its `header` and its parsed `report`.

    The files are removed when it is collected.
    """

    def __init__(self, model, target, flags, threads, simulate):
        self._folder = tempfile.TemporaryDirectory(prefix="salicon-test-")
        folder = Path(self._folder.name)
        report = folder / "report.json"
        library = compile_library(model, target, folder / "libmodel.so", "--report", report, *flags)
        self.header = folder / "model.h"
        self.report = json.loads(report.read_text())
        super().__init__(library, threads=threads, simulate=simulate)


def compile_model(model, target, *flags, threads=None, simulate=None):
    """Compiles and loads a model. CUDA is simulated if there is no GPU, or if `simulate` says."""
    simulate = not has_gpu() if simulate is None else simulate
    return CompiledModel(model, target, flags, threads, simulate)
