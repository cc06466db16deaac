"""The keywords of `salicon.compile`. docs/command-line.md says what each one's flag does."""

import os
from collections.abc import Mapping, Sequence
from typing import Literal, Protocol, TypedDict

from numpy.typing import ArrayLike

StrPath = str | os.PathLike[str]
Bounds = int | tuple[int, int]
"""A size, or the least and the most."""
Names = str | Sequence[str]


class _Message(Protocol):
    def SerializeToString(self) -> bytes: ...


Source = StrPath | bytes | _Message
"""An ONNX file's path or contents, or an `onnx.ModelProto`."""


# tools/dev/python_options.py writes what follows, from saliconc's table of flags.
class _EntryFlags(TypedDict, total=False):
    dims: Mapping[str, Bounds]
    shapes: Mapping[str, Sequence[Bounds]]
    constants: Mapping[str, StrPath | ArrayLike]
    tune_for: Sequence[Mapping[str, int]]
    outputs: Names
    keep_fp32: Names
    io_types: Mapping[str, Literal["fp16", "bf16", "fp32"]]
    assume: Names
    loss: str
    train: str
    trainable: Names
    groups: Names
    loss_only: bool
    split_step: bool
    clip_norm: float
    clip_value: float
    max_norm: Mapping[str, float | tuple[float, int]]
    mode: Literal["model", "train", "eval"]
    gradients: Names


class EntryOptions(_EntryFlags, total=False):
    """A further function of a library. `model` defaults to the first one's."""

    model: Source


class Options(_EntryFlags, total=False):
    """The keywords of `compile`."""

    target: Literal["auto", "cuda", "cpu"]
    arch: Names
    precision: Literal["model", "tf32", "fp16", "bf16"]
    quantize: str
    calibrate: StrPath
    memory_limit: int | str
    nvcc: StrPath
    host: Literal["aarch64", "x86-64"]
    plugin: StrPath | Sequence[StrPath]
    state: Mapping[str, str]
    decoder: int
    slots: int
    cache: Literal["fp16", "bf16", "int8"]
    encoder: StrPath
    tuning: StrPath
    no_size_classes: bool
    cudnn: bool
    weights: Literal["embedded", "external", "replaceable"]
    report: StrPath
    emit_source: StrPath
    depfile: StrPath
    print_ir: bool
    diagnostics: Literal["text", "json"]
    entries: Mapping[str, EntryOptions]


FLAGS = {
    "target": "--target",
    "arch": "--arch",
    "dims": "--dim",
    "shapes": "--shape",
    "constants": "--const",
    "tune_for": "--tune-for",
    "outputs": "--output",
    "keep_fp32": "--keep-fp32",
    "precision": "--precision",
    "quantize": "--quantize",
    "calibrate": "--calibrate",
    "memory_limit": "--memory-limit",
    "nvcc": "--nvcc",
    "host": "--host",
    "plugin": "--plugin",
    "io_types": "--io-type",
    "assume": "--assume",
    "state": "--state",
    "decoder": "--decoder",
    "slots": "--slots",
    "cache": "--cache",
    "encoder": "--encoder",
    "tuning": "--tuning",
    "no_size_classes": "--no-size-classes",
    "cudnn": "--cudnn",
    "weights": "--weights",
    "report": "--report",
    "emit_source": "--emit-source",
    "depfile": "--depfile",
    "print_ir": "--print-ir",
    "diagnostics": "--diagnostics",
    "loss": "--loss",
    "train": "--train",
    "trainable": "--trainable",
    "groups": "--group",
    "loss_only": "--loss-only",
    "split_step": "--split-step",
    "clip_norm": "--clip-norm",
    "clip_value": "--clip-value",
    "max_norm": "--max-norm",
    "mode": "--mode",
    "gradients": "--gradients",
    "entries": "--entry",
}
