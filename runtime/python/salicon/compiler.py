"""saliconc's `compile`, as a function. docs/command-line.md says what each option does."""

import difflib
import os
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from salicon._command import run_saliconc
from salicon.errors import Error

if TYPE_CHECKING:
    from typing_extensions import Unpack

StrPath = str | os.PathLike[str]
Bounds = int | tuple[int, int]
"""A size, or the least and the most."""
Names = str | Sequence[str]


class _Message(Protocol):
    def SerializeToString(self) -> bytes: ...


Source = StrPath | bytes | _Message
"""An ONNX file's path or contents, or an `onnx.ModelProto`."""


class _EntryFlags(TypedDict, total=False):
    dims: Mapping[str, Bounds]
    shapes: Mapping[str, Sequence[Bounds]]
    constants: Mapping[str, StrPath | ArrayLike]
    outputs: Names
    io_types: Mapping[str, Literal["fp16", "bf16", "fp32"]]
    keep_fp32: Names
    assume: Names
    tune_for: Sequence[Mapping[str, int]]
    loss: str
    gradients: Names
    train: str
    trainable: Names
    clip_norm: float
    clip_value: float
    max_norm: Mapping[str, float | tuple[float, int]]
    mode: Literal["model", "train", "eval"]


class EntryOptions(_EntryFlags, total=False):
    """A further function of a library. `model` defaults to the first one's."""

    model: Source


class Options(_EntryFlags, total=False):
    """The keywords of `compile`."""

    target: Literal["auto", "cuda", "cpu"]
    arch: Names
    precision: Literal["model", "tf32", "fp16", "bf16"]
    memory_limit: int | str
    state: Mapping[str, str]
    cudnn: bool
    weights: Literal["embedded", "external"]
    report: StrPath
    emit_source: StrPath
    depfile: StrPath
    nvcc: StrPath
    print_ir: bool
    entries: Mapping[str, EntryOptions]


def _bounds(bounds: Bounds) -> str:
    return "..".join(map(str, np.ravel(bounds)))


def _shape(shape: Sequence[Bounds]) -> str:
    return "x".join(map(_bounds, shape)) or "scalar"


def _cap(cap: float | tuple[float, int]) -> str:
    return ":".join(map(str, cap)) if isinstance(cap, tuple) else str(cap)


def _text(value: object) -> str:
    if isinstance(value, Mapping):
        return ",".join(f"{name}={each}" for name, each in value.items())
    return os.fspath(value) if isinstance(value, os.PathLike) else str(value)


# A flag is given once for each name in a mapping, so these keywords are in the plural.
FLAGS = {
    "dims": "--dim",
    "shapes": "--shape",
    "constants": "--const",
    "outputs": "--output",
    "io_types": "--io-type",
    "entries": "--entry",
}
FLAGS |= {key: "--" + key.replace("_", "-") for key in Options.__optional_keys__ - FLAGS.keys()}


class _Speller:
    """Turns options into words, and writes the files that they need into a folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def path_of(self, model: Source) -> Path:
        if isinstance(model, str | os.PathLike):
            return Path(model).absolute()
        path = self._new_file(".onnx")
        path.write_bytes(model if isinstance(model, bytes) else model.SerializeToString())
        return path

    def spell(self, options: Mapping[str, Any], known: frozenset[str]) -> Iterator[str]:
        for key in options.keys() - known:
            near = difflib.get_close_matches(key, known, 1)
            raise Error(f"there is no option '{key}'" + (f"\n  try: {near[0]}" if near else ""))
        for key, value in options.items():
            if value is True:
                yield FLAGS[key]
            elif value is not None and value is not False and key not in ("entries", "model"):
                yield from (f"{FLAGS[key]}={text}" for text in self._values(key, value))
        for name, entry in options.get("entries", {}).items():
            model = f"={self.path_of(entry['model'])}" if "model" in entry else ""
            yield f"--entry={name}{model}"
            yield from self.spell(entry, EntryOptions.__optional_keys__)

    def _values(self, key: str, value: object) -> list[str]:
        if isinstance(value, Mapping):
            forms: dict[str, Callable[[Any], str]] = {
                "dims": _bounds,
                "shapes": _shape,
                "constants": self._tensor_file,
                "max_norm": _cap,
            }
            return [f"{name}={forms.get(key, _text)(each)}" for name, each in value.items()]
        if isinstance(value, Sequence) and not isinstance(value, str):
            return [_text(each) for each in value]
        return [_text(value)]

    def _tensor_file(self, value: StrPath | ArrayLike) -> str:
        if isinstance(value, str | os.PathLike):
            return os.fspath(value)
        path = self._new_file(".npy")
        np.save(path, np.asarray(value))
        return str(path)

    def _new_file(self, suffix: str) -> Path:
        return self._folder / f"{len(list(self._folder.iterdir()))}{suffix}"


def compile(
    model: Source,
    library: StrPath | None = None,
    *,
    verbose: bool = False,
    **options: "Unpack[Options]",
) -> Path:
    """Compiles an ONNX model, and returns the path of the library. Its header is beside it.

        path = salicon.compile("bert.onnx", dims={"batch": (1, 8), "seq": 128}, precision="fp16")

    `library` defaults to libNAME.so in the current folder. Each option is the flag of the same
    name. `verbose` prints the summary. A refusal raises `Error`, and writes no file.
    """
    if library is None:
        name = Path(model).stem if isinstance(model, str | os.PathLike) else "model"
        library = f"lib{name}.so"
    path = Path(library).absolute()
    with tempfile.TemporaryDirectory(prefix="salicon-") as folder:
        speller = _Speller(Path(folder))
        words = speller.spell(options, Options.__optional_keys__)
        process = run_saliconc("compile", speller.path_of(model), "-o", path, *words)
    if verbose or options.get("print_ir"):
        sys.stderr.write(process.stderr)
    return path
