"""Models for the tests of everything but the kernels. Their results are exact."""

import numpy as np

# Has weights and a symbolic dimension.
AFFINE = """
affine (float[N, 2] x) => (float[N, 3] y) <float[2, 3] w = {1, 2, 3, 4, 5, 6}> {
    product = MatMul(x, w)
    y = Relu(product)
}"""

# Has fixed shapes, and can fail on its data.
PICK = """
pick (int64[2] indices) => (float[2] picked) <float[3] table = {10, 20, 30}> {
    picked = Gather(table, indices)
}"""


def affine(x):
    return np.maximum(x @ np.arange(1, 7, dtype=np.float32).reshape(2, 3), 0)
