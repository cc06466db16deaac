"""The files that each fuzzer starts from. None is kept in the repository."""

import copy
import hashlib
import io
import json
import struct
import subprocess
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import onnx
from onnx.backend.test.case.test_case import TestCase
from onnx.backend.test.loader import load_model_tests

FIXTURES = Path(__file__).resolve().parents[3] / "tests/fixtures"
MOST_BYTES = 8192


def fixtures() -> list[onnx.ModelProto]:
    return [
        onnx.parser.parse_model(path.read_text()) for path in sorted(FIXTURES.glob("*.onnxtxt"))
    ]


def fixture_tensors() -> list[onnx.TensorProto]:
    return [tensor for model in fixtures() for tensor in model.graph.initializer]


def with_small_inputs_frozen(case: TestCase) -> onnx.ModelProto:
    """A case of ONNX's suite. Axes and sizes become typed fields, which the mutator can change."""
    assert case.model and case.data_sets
    model = copy.deepcopy(case.model)
    for info, values in zip(model.graph.input[1:], case.data_sets[0][0][1:], strict=False):
        is_small = isinstance(values, np.ndarray | np.generic) and values.size <= 8
        if is_small and values.dtype in (np.int64, np.float32):
            frozen = onnx.helper.make_tensor(
                info.name, info.type.tensor_type.elem_type, values.shape, values.ravel()
            )
            model.graph.initializer.append(frozen)
    return model


def models() -> Iterator[bytes]:
    for model in fixtures():
        for form in ("protobuf", "onnxtxt", "textproto", "json"):
            yield onnx.serialization.registry.get(form).serialize_proto(model)
        for tensor in model.graph.initializer:
            external = onnx.TensorProto(name=tensor.name, data_type=tensor.data_type)
            external.dims.extend(tensor.dims)
            external.data_location = tensor.EXTERNAL
            external.external_data.add(key="location", value="weights")
            tensor.CopyFrom(external)
        yield model.SerializeToString()
    for case in load_model_tests(kind="node"):
        if "expanded" not in case.name:
            yield with_small_inputs_frozen(case).SerializeToString()


def tensor_protos() -> Iterator[bytes]:
    for tensor in fixture_tensors():
        yield tensor.SerializeToString()
        yield onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(tensor)).SerializeToString()


def npy_files() -> Iterator[bytes]:
    for index, tensor in enumerate(fixture_tensors()):
        array = onnx.numpy_helper.to_array(tensor)
        for form in (array, array.T, array.astype(array.dtype.newbyteorder(">"))):
            stream = io.BytesIO()
            np.lib.format.write_array(stream, form, version=(1 + index % 3, 0))
            yield stream.getvalue()


def npz_files() -> Iterator[bytes]:
    for index, contents in enumerate(npy_files()):
        stream = io.BytesIO()
        method = zipfile.ZIP_DEFLATED if index % 2 else zipfile.ZIP_STORED
        with zipfile.ZipFile(stream, "w", method) as archive:
            for name in ("x.npy", "y.npy")[: 1 + index % 5 // 4]:
                with archive.open(name, "w", force_zip64=index % 3 == 0) as member:
                    member.write(contents)
        yield stream.getvalue()


def libraries() -> Iterator[bytes]:
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "libseed.so")
        model = FIXTURES / "add_widens_matmul.onnxtxt"
        command = ["saliconc", str(model), "--target=cpu", "-o", str(library)]
        subprocess.run(command, check=True, capture_output=True)
        yield library.read_bytes()


def weights_files() -> Iterator[bytes]:
    """Right but for the checksum, which libFuzzer learns from the comparison."""
    yield struct.pack("<8sQQQ", b"SALICONW", 1, 128, 0).ljust(4096 + 128, b"\0")


def checkpoints() -> Iterator[bytes]:
    types = {"float32": "F32", "int64": "I64", "int8": "I8", "uint8": "U8", "int32": "I32"}
    for index, model in enumerate(fixtures()):
        header: dict[str, object] = {"__metadata__": {"salicon_checkpoint": "1", "é": '"\n'}}
        data = b""
        for tensor in model.graph.initializer:
            array = onnx.numpy_helper.to_array(tensor)
            header[tensor.name + "\U0001f600" * (index % 2)] = {
                "dtype": types.get(array.dtype.name, "BOOL"),
                "shape": array.shape,
                "data_offsets": [len(data), len(data) + array.nbytes],
            }
            data += array.tobytes()
        text = json.dumps(header, indent=index % 3 or None).encode()
        yield struct.pack("<Q", len(text)) + text + data


def cache_entries() -> Iterator[bytes]:
    for contents in (b"", b"a fat binary"):
        yield hashlib.sha256(b"%d:%s" % (len(contents), contents)).hexdigest().encode() + contents


def control_groups() -> Iterator[bytes]:
    """mountinfo, cgroup, cpu.max, cpu.cfs_quota_us and cpu.cfs_period_us."""
    groups = b"4:cpu,cpuacct:/pods/one/job\n0::/pods/one\n"
    for mount in (
        b"37 36 0:33 / /groups rw shared:9 - cgroup2 cgroup2 rw\n",
        b"38 36 0:34 /pods/one /groups/cpu rw - cgroup cgroup rw,cpu,cpuacct\n",
    ):
        yield b"\0".join([mount, groups, b"250000 100000\n", b"50000\n", b"100000\n"])


SEEDS: dict[str, Callable[[], Iterator[bytes]]] = {
    "importer": lambda: (model for model in models() if len(model) <= MOST_BYTES),
    "npy": npy_files,
    "npz": npz_files,
    "tensor_proto": tensor_protos,
    "library": libraries,
    "weights": weights_files,
    "safetensors": checkpoints,
    "cache_entry": cache_entries,
    "control_groups": control_groups,
}
