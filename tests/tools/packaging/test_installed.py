"""The installed tree: its CMake package, its manual and its completion."""

import platform
import re
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

from support import compile_library, compile_model, saliconc
from support.tiny_models import PICK

PROJECT = Path(__file__).resolve().parents[3] / "examples/cmake"


def output_of(*command, **options):
    process = subprocess.run(command, capture_output=True, text=True, **options)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


@pytest.mark.parametrize(("static", "generator"), [(False, "Ninja"), (True, "Unix Makefiles")])
def test_project_links_two_models_and_follows_their_weights(prefix, tmp_path, static, generator):
    model = onnx.parser.parse_model((PROJECT / "scale.onnx.txt").read_text())
    model.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(np.float32(16), "full"))
    source, weights, build = tmp_path / "my scale.onnx", tmp_path / "my weights", tmp_path / "build"
    onnx.save(model, source, save_as_external_data=True, location=weights.name, size_threshold=0)
    settings = f"-DCMAKE_PREFIX_PATH={prefix}", f"-DMODELS_STATIC={static}"
    output_of(
        "cmake", "-S", PROJECT, "-B", build, "-G", generator, *settings, f"-DSCALE_MODEL={source}"
    )

    def compiled():
        return sorted(re.findall(r"Compiling model (\w+)", output_of("cmake", "--build", build)))

    assert compiled() == ["digits", "scale"]
    for program in ("from_c", "from_cpp"):
        assert output_of(build / program) == "the digit is 7, and the darkest pixel 1\n"
        assert ("libdigits" in output_of("ldd", build / program)) != static
    assert compiled() == []

    weights.write_bytes(np.float32(8).tobytes())
    assert compiled() == ["scale"]
    assert output_of(build / "from_c").endswith("darkest pixel 2\n")


def test_a_project_has_a_plugin_a_fleet_and_new_weights(prefix, tmp_path):
    example = PROJECT.with_name("plugin")
    arch = "x86-64-v2 native" if platform.machine() == "x86_64" else "aarch64 native"
    (tmp_path / "CMakeLists.txt").write_text(f"""cmake_minimum_required(VERSION 3.20)
        project(peaks CXX)
        find_package(Salicon REQUIRED)
        salicon_add_model(peaks {example}/peaks.onnx.txt STATIC ARCH {arch}
            PLUGINS {example}/soft_argmax.c OPTIONS --dim batch=1 --dim length=3)
        add_executable(app main.cpp)
        target_link_libraries(app PRIVATE peaks Salicon::cpp)""")
    (tmp_path / "main.cpp").write_text("""#include <iostream>
        #include <salicon/salicon.hpp>
        #include "peaks.h"
        int main() {
          salicon::Context context{salicon::Model(peaks_interface())};
          std::cout << salicon::Model(peaks_interface()).arch();
          context.moveTo(salicon::Model(peaks_interface()));
          float signal[] = {0, 0, 3}, position = 0;
          int64_t peak = 0;
          context.check(peaks_infer(context.get(), signal, &position, &peak));
          std::cout << ' ' << peak;
        }""")
    output_of("cmake", "-S", tmp_path, "-B", tmp_path / "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    output_of("cmake", "--build", tmp_path / "build")
    with compile_model(PICK, "cpu") as native:
        assert output_of(tmp_path / "build/app") == f"{native.arch} 2"


def test_static_library_exports_only_its_interface_and_is_reproducible(target, tmp_path):
    text = "g (float[4] x) => (float[4] y) { y = Exp (x) }"
    first, second = (compile_library(text, target, tmp_path / each / "libm1.a") for each in "ab")
    assert first.read_bytes() == second.read_bytes()
    names = output_of("nm", "--extern-only", "--defined-only", "--just-symbols", first).split()
    assert "m1_infer" in names
    assert [name for name in names if not name.startswith("m1_")] == []


def test_notices_of_the_bundled_projects_come_along(prefix):
    notices = {folder.name: folder for folder in (prefix / "share/doc/salicon/licences").iterdir()}
    bundled = {
        re.match(r"lib([a-z]+)", each.name)[1] for each in (prefix / "lib/salicon").iterdir()
    }
    assert notices.keys() >= {"cli11", "llvm", "nlohmann-json", "onnx", "protobuf", *bundled}
    assert all(
        file.stat().st_size > 100 for folder in notices.values() for file in folder.iterdir()
    )


def test_manual_has_every_flag(prefix):
    page = (prefix / "share/man/man1/saliconc.1").read_text().replace("\\-", "-")
    for command in ("compile", "run", "export", "doctor"):
        assert f".SS saliconc {command}\n" in page
        for flag in re.findall(r"^ +(--[a-z0-9-]+)", saliconc(command, "--help").stdout, re.M):
            assert re.search(rf"^\.B {flag}\b", page, re.M), flag


@pytest.mark.parametrize(
    ("line", "choices"),
    [
        ("saliconc ex", ["export"]),
        ("saliconc model.onnx --memo", ["--memory-limit"]),
        ("saliconc run lib.so --sim", ["--simulate"]),
        ("saliconc model.onnx --target c", ["cuda", "cpu"]),
    ],
)
def test_completion(prefix, line, choices):
    script = """source "$1"; shift; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _saliconc
    echo "${COMPREPLY[@]}" """
    completion = prefix / "share/bash-completion/completions/saliconc"
    assert output_of("bash", "-c", script, "bash", completion, *line.split()).split() == choices
