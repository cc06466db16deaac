"""Copies of files that no later change to them, and no other process's exit, can touch."""

import contextlib
import copy
import json
import os
import shutil
import tempfile
import weakref
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from salicon._command import run_saliconc


class Snapshot:
    """A file, and others by the names that they have in its folder.

    The copies have no names, so they last until the last process that has them lets go.
    """

    def __init__(self, main: Path | bytes, beside: Mapping[str, Path] | None = None) -> None:
        self._name = "model.onnx" if isinstance(main, bytes) else main.name
        self._files: dict[str, int] = {}
        for name, source in {**(beside or {}), self._name: main}.items():
            with tempfile.TemporaryFile(prefix="salicon-") as held:
                if isinstance(source, bytes):
                    held.write(source)
                else:
                    with source.open("rb") as original:
                        shutil.copyfileobj(original, held)
                self._files[name] = os.dup(held.fileno())
                weakref.finalize(self, os.close, self._files[name]).atexit = False

    @contextlib.contextmanager
    def restored(self) -> Iterator[Path]:
        """The main file, in a folder that lasts as long as the block."""
        with tempfile.TemporaryDirectory(prefix="salicon-") as folder:
            for name, held in self._files.items():
                path = Path(folder, name)
                path.parent.mkdir(parents=True, exist_ok=True)
                # Forked processes share the file's position, so each call gives its own.
                with path.open("wb") as file:
                    offset = 0
                    while sent := os.sendfile(file.fileno(), held, offset, 1 << 30):
                        offset += sent
            yield Path(folder, self._name)


def outline_of(model: Path) -> dict[str, Any]:
    return dict(json.loads(run_saliconc("inspect", model, "--json")))


def snapshot_model(path: Path, outline: Mapping[str, Any]) -> Snapshot:
    """With its external data, but for what saliconc would refuse to read."""
    inside = {
        name: Path(found)
        for name, found in outline["data_files"].items()
        if found and not Path(name).is_absolute() and ".." not in Path(name).parts
    }
    return Snapshot(path, inside)


def snapshot_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """A deep copy of `compile`'s keywords, with a Snapshot for each file that they have it read."""
    held = copy.deepcopy(dict(options))
    if isinstance(held.get("model"), str | os.PathLike):
        path = Path(held["model"]).absolute()
        held["model"] = snapshot_model(path, outline_of(path))
    if "constants" in held:
        held["constants"] = {
            name: Snapshot(Path(value)) if isinstance(value, str | os.PathLike) else value
            for name, value in held["constants"].items()
        }
    if "entries" in held:
        held["entries"] = {name: snapshot_options(each) for name, each in held["entries"].items()}
    return held


def restore_options(held: Any, files: contextlib.ExitStack) -> Any:
    if isinstance(held, dict):
        return {key: restore_options(each, files) for key, each in held.items()}
    return files.enter_context(held.restored()) if isinstance(held, Snapshot) else held
