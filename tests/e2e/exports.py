"""PyTorch networks as ONNX files. Exports are slow, so they are kept between runs of the tests."""

import contextlib
import hashlib
import importlib.metadata
import inspect
import logging
import os
import shutil
import warnings
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from onnxruntime.capi import onnxruntime_pybind11_state as ort_errors

from support.reference import reference_outputs, relative_error

PACKAGES = ("onnx", "onnxruntime", "onnxscript", "torch", "transformers")


def cached(recipe, make, variant=""):
    """The folder that `make(folder)` filled. A change to `recipe`, a function or a script, or a new
    version of an exporter, makes it again."""
    is_script = isinstance(recipe, Path)
    default = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "salicon")
    root = Path(os.environ.get("SALICON_CACHE", default), "exports")
    name = f"{recipe.stem if is_script else recipe.__name__}-{variant}".rstrip("-")
    source = recipe.read_text() if is_script else inspect.getsource(recipe)
    facts = [source, *map(importlib.metadata.version, PACKAGES)]
    folder = root / name / hashlib.sha256(repr(facts).encode()).hexdigest()[:16]
    if not (folder / "complete").exists():
        shutil.rmtree(folder.parent, ignore_errors=True)
        folder.mkdir(parents=True)
        make(folder)
        (folder / "complete").touch()
    return folder


@dataclass
class Network:
    """A module that takes each sample by keyword. The first sample is the one that is traced.

    `axes` names the open axes of inputs. `outputs` picks fields from a transformers result.
    """

    module: torch.nn.Module
    samples: list[dict[str, torch.Tensor]]
    axes: dict[str, dict[int, str]] = field(default_factory=dict)
    outputs: tuple[str, ...] = ()
    opset: int = 18


class _Positional(torch.nn.Module):
    def __init__(self, network):
        super().__init__()
        self.module, self.names, self.fields = (
            network.module,
            [*network.samples[0]],
            network.outputs,
        )

    def forward(self, *inputs):
        result = self.module(**dict(zip(self.names, inputs, strict=True)))
        if self.fields:
            return tuple(result[name] for name in self.fields)
        return result if isinstance(result, tuple) else (result,)


@dataclass(frozen=True)
class Export:
    """`samples` pairs inputs with PyTorch's outputs for them."""

    path: Path
    samples: list[tuple[dict[str, np.ndarray], list[np.ndarray]]]

    def error_of(self, run, samples=slice(None)):
        """The largest relative error among the outputs that `run` gives for the samples."""
        return max(
            relative_error(actual, wanted)
            for inputs, expected in self.samples[samples]
            for actual, wanted in zip(run(inputs), expected, strict=True)
        )


@contextlib.contextmanager
def _quietly():
    """The exporters warn, print and log a great deal, and recording that slows them."""
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(), contextlib.redirect_stdout(None):
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(logging.NOTSET)


def _write(network, exporter, folder):
    module, traced = _Positional(network).eval(), network.samples[0]
    with _quietly():
        for index, sample in enumerate(network.samples):
            outputs = [each.detach().numpy() for each in module(*sample.values())]
            assert all(each.std() > 1e-3 for each in outputs), "a flat output would hide mistakes"
            np.savez(folder / f"inputs{index}.npz", **{k: v.numpy() for k, v in sample.items()})
            np.savez(folder / f"outputs{index}.npz", *outputs)
        axes = {"dynamic_axes": network.axes}
        if exporter == "dynamo":
            axes = {"dynamic_shapes": (tuple(network.axes.get(name) for name in traced),)}
        torch.onnx.export(
            module,
            tuple(traced.values()),
            folder / "model.onnx",
            input_names=list(traced),
            output_names=[f"output{index}" for index in range(len(outputs))],
            opset_version=network.opset,
            dynamo=exporter == "dynamo",
            **(axes if network.axes else {}),
        )
    written = read_export(folder)
    with contextlib.suppress(ort_errors.NotImplemented):
        error = written.error_of(lambda inputs: reference_outputs(written.path, inputs))
        assert error < 1e-4, "the exporter changed what the network computes"


def read_export(folder):
    count = len(list(folder.glob("inputs*.npz")))
    inputs = [dict(np.load(folder / f"inputs{index}.npz")) for index in range(count)]
    outputs = [[*np.load(folder / f"outputs{index}.npz").values()] for index in range(count)]
    return Export(folder / "model.onnx", list(zip(inputs, outputs, strict=True)))


def export(recipe, exporter):
    """Exports the Network that `recipe` returns, by "torchscript" or "dynamo", and checks the
    file against PyTorch with onnxruntime, if that has kernels for it."""

    def make(folder):
        torch.manual_seed(0)
        _write(recipe(), exporter, folder)

    return read_export(cached(recipe, make, exporter))
