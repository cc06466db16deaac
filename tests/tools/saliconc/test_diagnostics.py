"""`--diagnostics json`."""

import json
import re
from pathlib import Path

import pytest

from support import saliconc, to_file
from support.compiler import compile_library

ROOT = Path(__file__).parents[3]
OPEN = "g (float[n, 2] x) => (float[n, 2] y) { y = Relu (x) }"
AXES = "g (float[2, 3] x, int64[1] axes) => (float[] y) { y = ReduceSum <keepdims = 0> (x, axes) }"
UNKNOWN = "g (float[2] x) => (float[2] y) { y = Frobnicate (x) }"
NESTED = """g (bool c, float[2] a, float[3] b) => (float[] y) {
  y = If (c) <then_branch = t () => (float[] sum) { sum = Add (a, b) },
              else_branch = e () => (float[] product) { product = Mul (a, b) }>
}"""


def diagnose(*words, status=1):
    stderr = saliconc(*words, "--diagnostics", "json", status=status).stderr
    objects = [json.loads(line) for line in stderr.splitlines()]
    assert all(each.keys() >= {"code", "message", "node", "fixes"} for each in objects)
    assert "".join(each["text"] for each in objects) == saliconc(*words, status=status).stderr
    return objects


@pytest.mark.parametrize(
    ("model", "flags", "code"),
    [
        (OPEN, "", "unbounded-dimension"),
        (OPEN, "--dim m=1", "option-mismatch"),
        (OPEN, "--dim n=1 --const x=absent.npy", "file-access"),
        (OPEN, "--dim n=1 --train sgd --loss mse", "cannot-train"),
        (OPEN, "--dim n=1 --target cuda --nvcc absent", "missing-tool"),
        (OPEN, f"--dim n={2**55}", "size-limit"),
        (AXES, "", "needs-constant"),
        (UNKNOWN, "", "unsupported-operator"),
        (NESTED, "", "model-refused"),
    ],
)
def test_a_refusal_has_its_code(folder, model, flags, code):
    (error,) = diagnose(to_file(model, folder), *flags.split())
    assert (error["severity"], error["code"]) == ("error", code)
    assert "try:" not in error["message"]


def test_a_fix_names_the_option_its_key_and_its_value(folder):
    (error,) = diagnose(to_file(AXES, folder))
    assert error["node"] == {"op": "ReduceSum", "name": "y"}
    assert [fix["options"] for fix in error["fixes"]] == [
        [{"name": "const", "key": "axes", "value": "FILE"}]
    ]


def test_the_node_is_the_innermost(folder):
    (error,) = diagnose(to_file(NESTED, folder))
    assert error["node"] == {"op": "Add", "name": "sum"}


def test_advice_survives_the_context_that_is_added(folder):
    (folder / "model.onnx").write_text("version https://git-lfs.github.com/spec/v1\n")
    (error,) = diagnose("model.onnx")
    assert (error["code"], error["fixes"][0]["advice"]) == ("invalid-file", "git lfs pull")


@pytest.mark.parametrize("command", ["compile", "run", "bench", "verify", "inspect", "export"])
def test_a_command_line_that_does_not_parse_is_json_too(command):
    (error,) = diagnose(command, status=2)
    assert error["code"] == "usage"


def test_a_slip_has_the_nearest_name():
    (error,) = diagnose("model.onnx", "--precison", "fp16", status=2)
    assert error["fixes"][0]["nearest_name"] == "--precision"


def test_a_name_that_is_not_utf8_is_still_json():
    stderr = saliconc("\udcff\x1b.onnx", "--diagnostics=json", status=1).stderr
    assert "\ufffd\x1b.onnx" in json.loads(stderr)["message"]


def test_notes_are_objects_too(folder):
    notes = diagnose(to_file(OPEN, folder), "--dim=n=1", "--target=cpu", "--print-ir", status=0)
    assert {each["code"] for each in notes[:-1]} == {"ir"}
    assert (notes[-1]["severity"], notes[-1]["code"]) == ("note", "summary")
    library = compile_library(OPEN, "cpu", "libopen.so", "--dim=n=1")
    assert [each["code"] for each in diagnose("run", library, status=0)] == ["note"]


def test_the_manual_lists_every_code():
    codes = re.findall(r'return "([a-z-]+)"', (ROOT / "ir/support/diagnostic.cpp").read_text())
    table = (ROOT / "docs/diagnostics.md").read_text().split("## Codes")[1].split("##")[0]
    assert sorted(re.findall(r"^\| `([a-z-]+)`", table, re.M)) == sorted(codes)
