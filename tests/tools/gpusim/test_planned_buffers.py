"""The simulator holds a library's kernels to its plan. Faults are planted in the library's PTX."""

import os
import re

import numpy as np
import pytest
from onnx import numpy_helper

from support import compile_library, saliconc
from support.compiler import to_proto

# The third product's result takes the first's place in the arena.
CHAIN = """
chain (float[1, 4] x) => (float[1, 2] y) {
    first = MatMul(x, a)
    second = MatMul(first, b)
    third = MatMul(second, c)
    y = MatMul(third, d)
}"""


@pytest.fixture(scope="module")
def library(cuda, tmp_path_factory):
    model = to_proto(CHAIN)
    for name, shape in zip("abcd", [(4, 7), (7, 3), (3, 5), (5, 2)], strict=True):
        model.graph.initializer.append(numpy_helper.from_array(np.ones(shape, np.float32), name))
    return compile_library(model, cuda, tmp_path_factory.mktemp("planned") / "libchain.so")


def run(path, status, **settings):
    environment = os.environ | {f"SALICON_SIM_{name}": value for name, value in settings.items()}
    return saliconc("run", path, "--simulate", status=status, env=environment).stderr


def planted(library, folder, kernel, argument, code):
    """A copy in which a kernel does only `code`, with the pointer of one argument in %p."""
    contents = library.read_bytes()
    entry = re.search(rb"\.entry (kernel%d\w*)\([^{]*\{(.*?)\n\}\n" % kernel, contents, re.DOTALL)
    body = f".reg .b64 %p; ld.param.u64 %p, [{entry[1].decode()}_param_{argument}]; {code}".encode()
    path = folder / "libplanted.so"
    path.write_bytes(
        contents[: entry.start(2)] + body.ljust(len(entry[2])) + contents[entry.end(2) :]
    )
    return path


def test_the_library_itself_is_clean(library):
    assert "gpusim" not in run(library, 0)


def test_an_overrun_inside_the_arena_is_found(library, tmp_path):
    errors = run(planted(library, tmp_path, 0, 2, "st.global.u8 [%p+28], 0;"), 1)
    assert "outside the kernel's planned buffers: global write" in errors
    assert "offset 28 of argument 2, which has 28 bytes to write" in errors


def test_a_write_to_a_source_is_found(library, tmp_path):
    errors = run(planted(library, tmp_path, 1, 0, "st.global.u8 [%p], 0;"), 1)
    assert "offset 0 of argument 0, which has 28 bytes to read" in errors


def test_what_a_dead_buffer_left_does_not_count_as_written(library, tmp_path):
    path = planted(library, tmp_path, 2, 2, "")
    errors = run(path, 1)
    assert "unwritten memory: global read" in errors and "kernel 'kernel3" in errors
    assert (
        "nan"
        not in saliconc(
            "run", path, "--simulate", env=os.environ | {"SALICON_SIM_HAZARDS": "ignore"}
        ).stdout
    )
    assert "gpusim: hazard: unwritten" in run(path, 0, HAZARDS="report")


def test_a_small_gpu_says_what_it_has_free(library):
    assert re.search(
        r"no room for \d+ bytes: 100 of its 100 are free", run(library, 1, MEMORY="100")
    )
