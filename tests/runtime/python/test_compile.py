"""`salicon.compile`, and the stand-in for onnxruntime's session."""

import json
import pickle
import re

import numpy as np
import onnx
import onnxruntime
import pytest

import salicon
from salicon.options import FLAGS
from support import saliconc, to_file
from support.compiler import to_proto

DENSE = """g (float[n, 2] x, float[2] shift) => (float[n, 2] y, int64[?] best)
  <float[2, 2] w = {1, 2, 3, 4}> {
  product = MatMul (x, w)
  y = Add (product, shift)
  best = ArgMax <axis = 1, keepdims = 0> (y)
}"""


def feed(rows):
    x = np.random.default_rng(rows).standard_normal((rows, 2), np.float32)
    return {"x": x, "shift": np.ones(2, np.float32)}


def test_every_flag_has_a_keyword():
    flags = set(re.findall(r"^ +(--[a-z0-9-]+)", saliconc("compile", "--help").stdout, re.M))
    assert flags == set(FLAGS.values())


def test_options_reach_the_compiler(tmp_path):
    library = salicon.compile(
        to_proto(DENSE),
        tmp_path / "libdense.so",
        target="cpu",
        dims={"n": (1, 8)},
        constants={"shift": np.float32([10, 20])},
        outputs="y",
        tune_for=[{"n": 2}],
        memory_limit="1MiB",
        report=tmp_path / "report.json",
        cudnn=False,
        loss="mse",
        train="sgd:lr=0.5",
        max_norm={"w": (1.0, 1)},
        entries={"product": {"outputs": ["product"], "dims": {"n": 1}}},
    )
    report = json.loads((tmp_path / "report.json").read_text())
    assert (report["memory_limit_bytes"], report["variants"]) == (2**20, [{"n": 2}])
    with salicon.load(library) as model:
        x = np.float32([[1, 0]])
        assert model.run({"x": x}, entry="product")[0].tolist() == [[1, 2]]
        assert model.run({"x": x, "target": x})[1].tolist() == [[11, 22]]
        np.testing.assert_allclose(np.linalg.norm(model.read_variable("w"), axis=0), 1, rtol=1e-6)


def test_library_is_named_after_the_model(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    to_file(DENSE, tmp_path).rename("-dense.onnx")
    library = salicon.compile("-dense.onnx", shapes={"x": [4, 2]}, target="cpu", verbose=True)
    assert library == tmp_path / "lib-dense.so"
    assert "x: 4x2 f32" in capsys.readouterr().err


def test_refusals_are_errors(tmp_path):
    model, library = to_file(DENSE, tmp_path), tmp_path / "libx.so"
    with pytest.raises(salicon.Error, match=r"^the model has dimensions without a bound"):
        salicon.compile(model, library, target="cpu")
    with pytest.raises(salicon.Error, match=r"no option 'dim'\n  try: dims"):
        salicon.compile(model, library, dim={"n": 1})
    assert not library.exists()


def test_a_refusal_has_the_options_that_mend_it(tmp_path, capsys):
    model, library = to_file(DENSE, tmp_path), tmp_path / "libx.so"
    with pytest.raises(salicon.Error, match="try: --dim n=1") as caught:
        salicon.compile(model, library, target="cpu")
    assert capsys.readouterr().err == ""
    (diagnostic,) = pickle.loads(pickle.dumps(caught.value)).diagnostics
    assert (diagnostic.code, diagnostic.node) == ("unbounded-dimension", None)
    (option,) = diagnostic.fixes[0].options
    mended = {option.keyword: {option.key: int(option.value)}}
    assert salicon.compile(model, library, target="cpu", **mended).exists()


@pytest.mark.parametrize("options", [{"precision": "fp7"}, {"diagnostics": "xml"}, {"dim": {}}])
def test_a_wrong_option_is_a_usage_error(tmp_path, options):
    with pytest.raises(salicon.Error) as caught:
        salicon.compile(to_proto(DENSE), tmp_path / "libx.so", **options)
    assert [each.code for each in caught.value.diagnostics] == ["usage"]
    assert caught.value.status == salicon.Status.INVALID_ARGUMENT


def test_diagnostics_can_be_printed_as_json(tmp_path, capsys):
    arguments = to_proto(DENSE), tmp_path / "libx.so"
    with pytest.raises(salicon.Error):
        salicon.compile(*arguments, target="cpu", diagnostics="json")
    salicon.compile(*arguments, target="cpu", diagnostics="json", dims={"n": 1}, verbose=True)
    codes = [json.loads(line)["code"] for line in capsys.readouterr().err.splitlines()]
    assert codes == ["unbounded-dimension", "summary"]


def test_session_answers_as_onnxruntimes_does(tmp_path):
    model = to_proto(DENSE)
    onnx.helper.set_model_props(model, {"names": "cat,dog"})
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    arguments = model.SerializeToString(), options, ["CPUExecutionProvider"]
    ours, theirs = salicon.InferenceSession(*arguments), onnxruntime.InferenceSession(*arguments)

    def declared(arguments):
        return [(each.name, each.type, each.shape) for each in arguments]

    assert declared(ours.get_inputs()) == declared(theirs.get_inputs())
    assert declared(ours.get_outputs())[0] == declared(theirs.get_outputs())[0]
    assert ours.get_modelmeta().custom_metadata_map == theirs.get_modelmeta().custom_metadata_map
    assert ours.get_providers() == theirs.get_providers()
    for names in (None, ["best", "y"], ["y"]):
        for pair in zip(ours.run(names, feed(3)), theirs.run(names, feed(3)), strict=True):
            np.testing.assert_allclose(*pair, atol=1e-6, strict=True)
    with pytest.raises(salicon.Error, match="no output 'z'"):
        ours.run(["z"], feed(3))


@pytest.mark.parametrize(("options", "count"), [({}, 2), ({"dims": {"n": (1, 16)}}, 1)])
def test_session_compiles_again_only_for_shapes_beyond_those_seen(
    tmp_path, library_cache, options, count
):
    session = salicon.InferenceSession(to_file(DENSE, tmp_path), **options)
    for rows in (3, 3, 5, 1, 8, 9, 16, 2):
        (y,) = session.run(["y"], feed(rows))
        np.testing.assert_allclose(y, feed(rows)["x"] @ [[1, 2], [3, 4]] + 1, atol=1e-5)
    assert len(list(library_cache.glob("*.so"))) == count
