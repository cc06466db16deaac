"""--io-type."""

import ml_dtypes
import numpy as np

from support import compile_model, saliconc, to_file

SCALE = """scale (float[5] x, float[5] factor, int64[1] n) => (float[5] y, float[5] z, int64[1] m) {
    y = Mul(x, factor)
    z = Add(y, x)
    m = Neg(n)
}"""

CACHE = """cache (float[P,4] past, float[1,4] x) => (float[Q,4] present, float[4] total) {
    present = Concat<axis = 0>(past, x)
    axes = Constant<value_ints = [0]>()
    total = ReduceSum<keepdims = 0>(present, axes)
}"""


def test_named_tensors_are_narrow_and_the_arithmetic_between_is_not(target):
    model = compile_model(
        SCALE, target, "--io-type=*=fp16", "--io-type=factor=fp32", "--io-type=z=bf16"
    )
    x, factor = np.linspace(1, 2, 5, dtype=np.float16), np.full(5, 1.0004, np.float32)
    y, z, m = model.run({"x": x, "factor": factor, "n": np.array([3])})
    assert (y.dtype, z.dtype, m.dtype) == (np.float16, ml_dtypes.bfloat16, np.int64)
    assert np.array_equal(y, (x * factor).astype(np.float16))
    assert np.array_equal(z, (x * factor + x).astype(ml_dtypes.bfloat16))


def test_narrow_state_is_half_the_size_and_still_grows_in_place():
    flags = ["--dim=P=0..4095", "--state=present=past"]
    wide, narrow = (
        compile_model(CACHE, "cpu", *flags, *more) for more in ([], ["--io-type=past=fp16"])
    )
    assert narrow.report["state_bytes"] == wide.report["state_bytes"] // 2
    assert narrow.report["arena_bytes"] <= wide.report["arena_bytes"]
    for iteration in (1, 2, 3):
        (total,) = narrow.run({"x": np.full((1, 4), 0.5, np.float32)})
        assert np.array_equal(total, np.full(4, 0.5 * iteration, np.float32))


def test_a_pattern_must_match_and_name_a_type(tmp_path):
    command = [to_file(SCALE, tmp_path), "--target=cpu", "-o", tmp_path / "libscale.so"]
    assert (
        "the model has 'x', 'factor', 'y', 'z'"
        in saliconc(*command, "--io-type=n=fp16", status=1).stderr
    )
    assert "fp16, bf16 or fp32" in saliconc(*command, "--io-type=x=half", status=2).stderr
