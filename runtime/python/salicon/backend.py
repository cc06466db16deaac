"""ONNX's standard backend interface, over saliconc and the libraries that it writes.

    import salicon.backend
    outputs = salicon.backend.prepare(onnx.load("model.onnx"), "CPU").run([image])

It needs the `onnx` package, which the rest of `salicon` does not.
"""

import copy
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from onnx.backend import base

from salicon._command import run_saliconc
from salicon._seeds import seed_after
from salicon.errors import Error
from salicon.model import Model
from salicon.simulator import has_driver

_Arrays = dict[str, NDArray[Any]]


def _has_open_shape(info: onnx.ValueInfoProto) -> bool:
    tensor = info.type.tensor_type
    return info.type.HasField("tensor_type") and not (
        tensor.HasField("shape")
        and all(extent.HasField("dim_value") for extent in tensor.shape.dim)
    )


class BackendRep(base.BackendRep):
    """A model that is compiled for the inputs that it is given, and again when they change.

    The interface says nothing of bounds. So open dimensions take the inputs' own extents, and an
    input that saliconc needs in order to settle a shape or an axis is frozen, as by `--const`.
    `frozen` lists those inputs. All others stay data.
    """

    def __init__(
        self, model: onnx.ModelProto, device: str, simulate: bool, flags: Sequence[str]
    ) -> None:
        parsed = base.Device(device)
        # The caller may change its model before a later run compiles it.
        self._source = model = copy.deepcopy(model)
        self._runs = 0
        self._flags = ["--target", "cuda" if parsed.type == base.DeviceType.CUDA else "cpu", *flags]
        self._device = parsed.device_id
        self._simulate = simulate
        weights = {each.name for each in model.graph.initializer}
        weights |= {each.values.name for each in model.graph.sparse_initializer}
        self._inputs = [each for each in model.graph.input if each.name not in weights]
        self._results = base.namedtupledict("Outputs", [each.name for each in model.graph.output])
        self._compiled: Model | None = None
        self._compiled_for: object = None
        self.frozen: list[str] = []
        # What is not a tensor is refused whatever the shapes.
        has_only_tensors = all(each.type.HasField("tensor_type") for each in self._inputs)
        if not has_only_tensors or not any(map(_has_open_shape, self._inputs)):
            self._compile({})

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """`inputs` is one array, a sequence of them in the model's order, or a mapping by name."""
        arrays = self._match(inputs)
        while self._compiled is None or self._compiled_for != self._signature(arrays):
            self._compile(arrays)
        data = {name: array for name, array in arrays.items() if name not in self.frozen}
        results = self._compiled.run(data)
        self._runs += 1
        return self._results(*results)

    def _match(self, inputs: Any) -> _Arrays:
        names = [each.name for each in self._inputs]
        if not isinstance(inputs, Mapping):
            listed = [inputs] if isinstance(inputs, np.ndarray) else list(inputs)
            if len(listed) != len(names):
                raise Error(f"the model has {len(names)} inputs, and was given {len(listed)}")
            inputs = dict(zip(names, listed, strict=True))
        if sorted(inputs) != sorted(names):
            raise Error(f"the model's inputs are {names}, and it was given {list(inputs)}")
        return {name: np.asarray(inputs[name]) for name in names}

    def _open_shapes(self, arrays: _Arrays) -> dict[str, tuple[int, ...]]:
        names = {each.name for each in self._inputs if _has_open_shape(each)}
        return {name: array.shape for name, array in arrays.items() if name in names}

    def _signature(self, arrays: _Arrays) -> object:
        """All that a library depends on, besides the model."""
        values = [(arrays[name].shape, arrays[name].tobytes()) for name in self.frozen]
        return self._open_shapes(arrays), values

    def _compile(self, arrays: _Arrays) -> None:
        """Either loads a library, or learns of more inputs to freeze."""
        self._compiled = None
        with tempfile.TemporaryDirectory(prefix="salicon-") as temporary:
            folder = Path(temporary)
            library = folder / "libmodel.so"
            constants = {name: folder / f"{index}.pb" for index, name in enumerate(self.frozen)}
            for frozen, path in constants.items():
                onnx.save_tensor(numpy_helper.from_array(arrays[frozen]), path)
            flags = [*self._flags, *(f"--const={key}={path}" for key, path in constants.items())]
            try:
                run_saliconc(self._save(folder, arrays), "-o", library, *flags)
            except Error as refusal:
                self._freeze_as_suggested(refusal)
                return
            self._compiled = Model(
                library, simulate=self._simulate, device=self._device, seed=seed_after(self._runs)
            )
            self._compiled_for = self._signature(arrays)

    def _freeze_as_suggested(self, refusal: Error) -> None:
        fixes = [fix for each in refusal.diagnostics for fix in each.fixes]
        suggested = {it.key for fix in fixes for it in fix.options if it.name == "const"}
        needed = [each.name for each in self._inputs if each.name in suggested - set(self.frozen)]
        if not needed:
            raise refusal
        self.frozen += needed

    def _save(self, folder: Path, arrays: _Arrays) -> Path:
        """Writes the model, with each open shape as that of its input."""
        model = onnx.ModelProto()
        model.CopyFrom(self._source)
        shapes = self._open_shapes(arrays)
        for info in model.graph.input:
            if info.name not in shapes:
                continue
            shape, given = info.type.tensor_type.shape, shapes[info.name]
            if not info.type.tensor_type.HasField("shape"):
                shape.SetInParent()
                shape.dim.extend(onnx.TensorShapeProto.Dimension() for _ in given)
            # An input that does not fit what is declared is left for the run to refuse.
            for extent, size in zip(shape.dim, given, strict=False):
                if not extent.HasField("dim_value"):
                    extent.dim_value = size
        onnx.save(model, folder / "model.onnx")
        return folder / "model.onnx"


class Backend(base.Backend):
    """Devices are "CPU", "CUDA" and "CUDA:N"."""

    simulate: ClassVar[bool] = False
    """Whether "CUDA" means the simulator."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        kind = device.partition(":")[0]
        return kind == "CPU" or (kind == "CUDA" and (cls.simulate or has_driver()))

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> BackendRep:
        """Takes `flags`, a list for saliconc, and `simulate`."""
        return BackendRep(
            model, device, kwargs.get("simulate", cls.simulate), kwargs.get("flags", ())
        )

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Also takes `opset_version`, for the node's domain. The default is the node's newest."""
        arrays = dict(zip(filter(None, node.input), map(np.asarray, inputs), strict=True))
        declared = [
            helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape
            )
            for name, array in arrays.items()
        ]
        results = [onnx.ValueInfoProto(name=name) for name in node.output if name]
        newest = 1
        if onnx.defs.has(node.op_type, node.domain):
            newest = onnx.defs.get_schema(node.op_type, node.domain).since_version
        version = kwargs.get("opset_version", newest)
        model = helper.make_model(
            helper.make_graph([node], node.op_type, declared, results),
            opset_imports=[helper.make_opsetid(node.domain, version)],
        )
        return cls.run_model(model, arrays, device, **kwargs)


# ONNX's tools take a module for a backend as readily as a class.
is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
