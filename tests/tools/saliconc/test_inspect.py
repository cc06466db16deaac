"""saliconc inspect, for models and for libraries."""

import shutil

import pytest

from support import compile_library, saliconc, to_file

DENSE = """
    dense (float[batch,64] x, float[64,32] w) => (float[batch,32] y) {
        product = MatMul(x, w)
        y = Relu(product)
    }"""


def test_a_model_shows_its_ports_what_to_bound_and_its_work(tmp_path):
    text = saliconc("inspect", to_file(DENSE, tmp_path)).stdout
    assert "input    x: [batch, 64] f32" in text
    assert "output   y: [batch, 32] f32" in text
    assert "nodes    1 MatMul, 1 Relu" in text
    assert "to bound --dim batch=1\n" in text
    assert "work     4.13 kFLOP a run\n" in text


def test_bounds_leave_nothing_to_bound_and_scale_the_work(tmp_path):
    text = saliconc("inspect", to_file(DENSE, tmp_path), "--dim", "batch=1..1000").stdout
    assert "to bound" not in text
    assert "work     4.13 MFLOP a run, at most" in text


def test_an_extent_without_a_name_is_bounded_by_position(tmp_path):
    path = to_file("open (float[?,3] x) => (float[?,3] y) { y = Relu(x) }", tmp_path)
    text = saliconc("inspect", path).stdout
    assert "to bound --shape x=1x3\n" in text
    assert "gives    y: 1x3 f32" in text


def test_every_unsupported_operator_is_listed(tmp_path):
    model = """<ir_version: 10, opset_import: ["" : 21, "odd" : 1]>
        odd (float[2] x) => (float[2] y) {
            a = odd.First(x)  b = odd.Second(a)  y = odd.Second(b)
        }"""
    text = saliconc("inspect", to_file(model, tmp_path)).stdout
    assert "input    x: [2] f32" in text
    assert "odd.First: 1 node, 'a'" in text
    assert "odd.Second: 2 nodes, the first 'b'" in text


def test_a_library_shows_how_it_was_built_and_its_plan(target, tmp_path):
    flags = ["--dim", "batch=1..8", "--precision", "fp16", "--assume", "batch<=4"]
    library = compile_library(DENSE, target, tmp_path / "libdense.so", *flags)
    text = saliconc("inspect", library).stdout
    assert f"target   {target} " in text
    assert "--dim batch=1..8 --assume 'batch<=4' --precision fp16" in text
    assert "input    x: {batch}x64 f32, batch=1..8" in text
    assert "MatMul 'product', Relu 'y'" in text
    for label in ("built by", "runs on", "total", "besides", "work"):
        assert f"\n  {label}" in text
    assert "for a model" in saliconc("inspect", library, "--dim=batch=1", status=2).stderr


def test_cudnn_is_among_the_flags_that_built_a_library(cuda, tmp_path):
    library = compile_library(DENSE, cuda, tmp_path / "libdense.so", "--dim=batch=1", "--cudnn")
    assert "--dim batch=1 --cudnn\n" in saliconc("inspect", library).stdout


@pytest.mark.skipif(not shutil.which("aarch64-linux-gnu-gcc"), reason="needs the cross compiler")
def test_a_library_for_another_machine_is_read_without_loading_it(tmp_path):
    library = compile_library(DENSE, "cpu", tmp_path / "liba.so", "--dim=batch=1", "--arch=aarch64")
    assert "target   cpu aarch64" in saliconc("inspect", library).stdout


def test_other_files_are_refused(tmp_path):
    library = compile_library(DENSE, "cpu", tmp_path / "libdense.so", "--dim=batch=1")
    library.write_bytes(library.read_bytes()[:5000])
    assert "is cut short" in saliconc("inspect", library, status=1).stderr
    assert "not compiled by saliconc" in saliconc("inspect", shutil.which("sh"), status=1).stderr
    saliconc("inspect", tmp_path / "missing.onnx", status=1)
    saliconc("inspect", tmp_path / "dense.h", status=1)
