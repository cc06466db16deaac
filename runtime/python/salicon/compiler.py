"""saliconc's `compile` and `repack`, as functions. docs/command-line.md has their options."""

import difflib
import os
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from salicon._command import run_saliconc
from salicon.diagnostics import Diagnostic, Fix
from salicon.errors import Error
from salicon.options import FLAGS, Bounds, EntryOptions, Options, Source, StrPath

if TYPE_CHECKING:
    from typing_extensions import Unpack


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


def _unknown_option(key: str, known: frozenset[str]) -> Error:
    message = f"there is no option '{key}'"
    near = difflib.get_close_matches(key, known, 1)
    text = message + "".join(f"\n  try: {name}" for name in near)
    fixes = tuple(Fix(nearest_name=name) for name in near)
    diagnostic = Diagnostic("error", "usage", message, None, fixes, f"error: {text}\n")
    return Error(text, diagnostics=[diagnostic])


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
            raise _unknown_option(key, known)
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


def run_on_model(
    command: str, model: Source, options: Mapping[str, Any], *more: StrPath, verbose: bool = False
) -> str:
    """Runs one of saliconc's commands that take `compile`'s options, and returns its output."""
    with tempfile.TemporaryDirectory(prefix="salicon-") as folder:
        speller = _Speller(Path(folder))
        return run_saliconc(
            command,
            speller.path_of(model),
            *more,
            *speller.spell(options, Options.__optional_keys__),
            verbose=verbose or bool(options.get("print_ir")),
            prints_json=options.get("diagnostics") == "json",
        )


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
    name. `verbose` prints the summary. A refusal writes no file, and raises `Error` with its
    `diagnostics`.
    """
    if library is None:
        name = Path(model).stem if isinstance(model, str | os.PathLike) else "model"
        library = f"lib{name}.so"
    path = Path(library).absolute()
    run_on_model("compile", model, options, "-o", path, verbose=verbose)
    return path


def repack(
    library: StrPath, source: Source | Sequence[Source] | Mapping[str, Source], weights: StrPath
) -> Path:
    """Packs other weights for a library that was compiled with `weights="replaceable"`.

        model.load_weights(salicon.repack("libnet.so", "retrained.onnx", "new.weights"))

    A source is an ONNX model of the same graph, or a checkpoint. A dict says which entry each is
    for. It returns the path of `weights`.
    """
    path = Path(weights).absolute()
    with tempfile.TemporaryDirectory(prefix="salicon-") as folder:
        path_of = _Speller(Path(folder)).path_of
        if isinstance(source, Mapping):
            paths = [f"{entry}={path_of(each)}" for entry, each in source.items()]
        else:
            sources: Any = source if isinstance(source, list | tuple) else [source]
            paths = [str(path_of(each)) for each in sources]
        run_saliconc("repack", Path(library).absolute(), *paths, "-o", path)
    return path
