"""A long reduction with few results is shared among threads."""

import numpy as np

from support import compile_model

TOTALS = """g (float[N] x, float[2, 300, 200] image) => (float[] sum, float[] least, float[] sums) {
    sum = ReduceSum(x)
    least = ReduceMin(x)
    axes = Constant<value_ints = [1, 2]>()
    sums = ReduceSum(image, axes)
}"""


def test_parts_cover_every_length(target):
    model = compile_model(TOTALS, target, "--dim=N=1..100000")
    assert len(model.report["kernels"]) == 6
    random = np.random.default_rng(0)
    image = random.integers(-9, 10, (2, 300, 200)).astype(np.float32)
    for length in (1, 2049, 99_999):
        x = random.integers(1, 10, length).astype(np.float32)
        total, least, sums = model.run({"x": x, "image": image})
        assert (total, least) == (x.sum(), x.min())
        assert np.array_equal(sums.ravel(), image.sum((1, 2)))
