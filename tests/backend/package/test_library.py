"""What a library and its header are made of."""

import re
import subprocess

import numpy as np
import onnx
import pytest

import salicon
from support import compile_library
from support.compiler import to_proto
from support.machine_code import cuobjdump
from support.operator_model import OperatorModel
from support.tiny_models import AFFINE, PICK


def output_of(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


@pytest.fixture(scope="module")
def library(target, tmp_path_factory):
    path = tmp_path_factory.mktemp("first") / "libaffine.so"
    return compile_library(AFFINE, target, path, "--dim", "N=4")


def test_a_library_needs_only_glibc(library):
    """Its threads and its loader were libraries of their own until 2.34."""
    needed = re.findall(r"\(NEEDED\).*\[(.*)\]", output_of("readelf", "--dynamic", library))
    assert "libc.so.6" in needed
    assert set(needed) <= {"libc.so.6", "libm.so.6", "libpthread.so.0", "libdl.so.2"}


def test_a_library_exports_what_its_header_declares_and_one_fixed_symbol(library):
    declared = re.findall(r"\b(affine_\w+)\(", library.with_name("affine.h").read_text())
    exported = output_of("nm", "--dynamic", "--defined-only", "--format=just-symbols", library)
    assert "affine_infer" in declared
    assert set(exported.split()) == {*declared, "salicon_get_interface"}


def test_the_weights_come_last_and_are_read_only(library):
    headers = output_of("readelf", "--program-headers", "--wide", library)
    flags = re.findall(r"LOAD(?: +0x\w+){5} ([RWE ]+) 0x", headers)
    assert flags[-1].strip() == "R"
    assert re.search(rf"0{len(flags) - 1} +\.salicon_weights \n", headers)


def test_a_library_is_the_same_bytes_from_any_folder(library, target, tmp_path, monkeypatch):
    folder = tmp_path / "a folder, with 'odd' $marks"
    folder.mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("SALICON_KERNEL_CACHE", "")
    again = compile_library(AFFINE, target, "libaffine.so", "--dim", "N=4")
    assert again.read_bytes() == library.read_bytes()
    assert sorted(path.name for path in folder.iterdir()) == ["affine.h", "libaffine.so"]


def test_long_cuda_source_is_compiled_in_parts_that_repeat_exactly(cuda, tmp_path, monkeypatch):
    m = OperatorModel()
    for size in range(8, 56):
        m.output("Conv", m.random_input(1, 16, size, 9), m.random(24, 16, 3, 3) / 12, pads=[1] * 4)
    built = m.check(cuda, "--arch=sm_80")
    assert len(re.findall(r"sm_80\.cubin", cuobjdump("--list-elf", built.path))) > 1
    monkeypatch.setenv("SALICON_KERNEL_CACHE", "")
    again = compile_library(m.proto(), cuda, tmp_path / "libmodel.so", "--arch=sm_80")
    assert again.read_bytes() == built.path.read_bytes()


def test_a_library_has_machine_code_for_each_arch_and_ptx_for_the_ends(cuda, tmp_path):
    library = compile_library(PICK, cuda, tmp_path / "libpick.so", "--arch", "sm_90,sm_75,sm_80")
    listing = cuobjdump("--list-elf", library) + cuobjdump("--list-ptx", library)
    assert sorted(re.findall(r"sm_(\d+)\.cubin", listing)) == ["75", "80", "90"]
    assert set(re.findall(r"sm_(\d+)\.ptx", listing)) >= {"75", "90"}


@pytest.mark.parametrize(
    "name", ["salicon", "salicon_entry", "salicon_get", "salicon_tensor", "sem"]
)
def test_a_model_may_have_a_name_that_the_common_types_or_libc_start_with(name, tmp_path):
    library = compile_library(AFFINE, "cpu", tmp_path / f"lib{name}.so", "--dim", "N=4")
    assert salicon.load(library).name == f"model_{name}"


def test_any_names_survive_into_a_header_that_compiles_as_c_and_cpp(tmp_path):
    names = ['*/ "\\\n#error ??/', "int", "\\", "é", "a.b", "a/b"]
    model = to_proto("sum () => (float[1] context) { context = Sum() }")
    model.graph.node[0].input.extend(names)
    model.graph.input.extend(
        onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1]) for name in names
    )
    loaded = salicon.load(compile_library(model, "cpu", tmp_path / "lib3d-net.v2.so"))
    assert loaded.name == "model_3d_net_v2"
    assert [info.name for info in loaded.inputs] == names
    assert loaded.run({name: np.ones(1, np.float32) for name in names})[0] == len(names)

    for language, standard in (("c", "c99"), ("c++", "c++11")):
        strict = [f"-std={standard}", "-Wall", "-Wextra", "-pedantic", "-Werror"]
        output_of("cc", "-fsyntax-only", *strict, "-x", language, tmp_path / "3d-net.v2.h")
