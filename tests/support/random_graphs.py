"""Seeded random ONNX graphs of layers, views, reductions and elementwise operators.

Extents are odd as often as round, so that tails, masks and scattered accesses all occur. Each node
is computed with PyTorch in float64 as it is added, which gives both its shape and the reference.
"""

import math

import numpy as np
import torch
import torch.nn.functional as F
from onnx import TensorProto, helper, numpy_helper

CHANNELS = [1, 2, 3, 4, 5, 8, 12, 16, 24, 32, 33, 48, 64, 80]
MOST_ELEMENTS = 40_000


class RandomGraph:
    """`chains` independent chains of `length` operators. Some inner values are outputs too."""

    def __init__(self, seed, chains=6, length=6):
        self.random = np.random.default_rng(seed)
        self.nodes, self.weights = [], []
        self.values, self.inputs, self.outputs = {}, {}, []
        for _ in range(chains):
            self.add_chain(length)

    def model(self):
        def described(name):
            value = self.values[name]
            dtype = TensorProto.FLOAT if value.is_floating_point() else TensorProto.INT64
            return helper.make_tensor_value_info(name, dtype, value.shape)

        ports = [[described(name) for name in names] for names in (self.inputs, self.outputs)]
        graph = helper.make_graph(self.nodes, "random", *ports, self.weights)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9)

    def expected(self):
        return [self.values[name].numpy() for name in self.outputs]

    def pick(self, options):
        return options[self.random.integers(len(options))]

    def between(self, low, high):
        return int(self.random.integers(low, high + 1))

    def leaf(self, array, is_input=False):
        name = f"v{len(self.values)}"
        tensor = torch.from_numpy(array)
        self.values[name] = tensor.double() if tensor.is_floating_point() else tensor
        if is_input:
            self.inputs[name] = array
        else:
            self.weights.append(numpy_helper.from_array(array, name))
        return name

    def floats(self, shape, scale=1.0, is_input=False):
        return self.leaf(np.asarray(self.random.normal(0, scale, shape), np.float32), is_input)

    def ints(self, values):
        return self.leaf(np.asarray(values, np.int64))

    def node(self, kind, operands, result, **attributes):
        name = f"v{len(self.values)}"
        self.nodes.append(helper.make_node(kind, operands, [name], name, **attributes))
        self.values[name] = result
        return name

    def add_chain(self, length):
        spatial = [self.between(1, 12) for _ in range(self.pick([0, 1, 2, 2, 2]))]
        chain = [self.floats([self.between(1, 3), self.pick(CHANNELS), *spatial], is_input=True)]
        steps = [self.convolve] * 3 + [self.combine] * 3 + [self.activate] * 2
        steps += [self.multiply, self.pool, self.reduce, self.transpose, self.reshape, self.slice]
        steps += [self.pad, self.concat, self.gather, self.softmax]
        while len(chain) <= length:
            self.earlier = chain
            before = len(self.nodes)
            result = self.pick(steps)(chain[-1], self.values[chain[-1]])
            if result is None or self.values[result].numel() > MOST_ELEMENTS:
                del self.nodes[before:]
                continue
            chain.append(result)
            if len(chain) > length or self.random.random() < 0.1:
                self.outputs.append(result)

    # Each step takes a value's name and contents, and returns a new name or None.

    def convolve(self, name, x):
        rank = x.ndim - 2
        if rank < 1:
            return None
        channels = x.shape[1]
        groups = self.pick([1, 1, 1, channels, math.gcd(channels, 4)])
        filters = groups * (self.pick(CHANNELS) if groups <= 4 else self.pick([1, 1, 2]))
        size, stride, dilation, pad = (
            [self.pick(options) for _ in range(rank)]
            for options in ([1, 2, 3, 3, 5], [1, 1, 2], [1, 1, 1, 2], [0, 1, 2])
        )
        spans = zip(x.shape[2:], size, dilation, pad, strict=True)
        if any(extent + 2 * p <= (k - 1) * d for extent, k, d, p in spans):
            return None
        shape = [filters, channels // groups, *size]
        w = self.floats(shape, math.prod(shape[1:]) ** -0.5, self.random.random() < 0.15)
        bias = self.floats([filters])
        convolve = (F.conv1d, F.conv2d)[rank - 1]
        y = convolve(x, self.values[w], self.values[bias], stride, pad, dilation, groups)
        options = {"strides": stride, "dilations": dilation, "pads": pad * 2, "group": groups}
        return self.node("Conv", [name, w, bias], y, **options)

    def multiply(self, name, x):
        batch = self.pick([(), x.shape[:-2]])
        shape = [*batch, x.shape[-1], self.pick(CHANNELS)]
        w = self.floats(shape, x.shape[-1] ** -0.5, self.random.random() < 0.5)
        return self.node("MatMul", [name, w], x @ self.values[w])

    def pool(self, name, x):
        if x.ndim != 4 or min(x.shape[2:]) < 3:
            return None
        size, stride, pad = self.between(2, 3), self.between(1, 3), self.between(0, 1)
        options = {"kernel_shape": [size] * 2, "strides": [stride] * 2, "pads": [pad] * 4}
        if self.random.random() < 0.5:
            return self.node("MaxPool", [name], F.max_pool2d(x, size, stride, pad), **options)
        y = F.avg_pool2d(x, size, stride, pad, count_include_pad=False)
        return self.node("AveragePool", [name], y, **options)

    def reduce(self, name, x):
        axes = sorted({self.between(0, x.ndim - 1) for _ in range(2)})
        kind, function = self.pick([("ReduceMean", torch.mean), ("ReduceMax", torch.amax)])
        return self.node(kind, [name, self.ints(axes)], function(x, axes, keepdim=True))

    def softmax(self, name, x):
        axis = self.between(0, x.ndim - 1)
        return self.node("Softmax", [name], x.softmax(axis), axis=axis)

    def activate(self, name, x):
        kind = self.pick(["Relu", "Tanh", "Sigmoid", "Erf", "Abs", "Neg"])
        return self.node(kind, [name], getattr(torch, kind.lower())(x))

    def combine(self, name, x):
        alike = [other for other in self.earlier if self.values[other].shape == x.shape]
        if len(alike) > 1 and self.random.random() < 0.6:
            other = self.pick(alike)
        else:
            shape = [self.pick([1, extent]) for extent in x.shape]
            other = self.floats(shape, is_input=self.random.random() < 0.5)
        kind, function = self.pick(
            [("Add", torch.add), ("Mul", torch.mul), ("Sub", torch.sub), ("Max", torch.maximum)]
        )
        return self.node(kind, [name, other], function(x, self.values[other]))

    def transpose(self, name, x):
        order = self.random.permutation(x.ndim).tolist()
        return self.node("Transpose", [name], x.permute(order), perm=order)

    def reshape(self, name, x):
        shape, rest = [], x.numel()
        for _ in range(self.between(1, 3)):
            shape.append(self.pick([d for d in range(1, min(rest, 32) + 1) if rest % d == 0]))
            rest //= shape[-1]
        return self.node("Reshape", [name, self.ints([*shape, rest])], x.reshape(*shape, rest))

    def slice(self, name, x):
        axis = self.between(0, x.ndim - 1)
        start, step = self.between(0, x.shape[axis] - 1), self.pick([1, 1, 2, -1])
        kept = torch.arange(start, x.shape[axis] if step > 0 else -1, step)
        operands = [self.ints([each]) for each in (start, step * 2**40, axis, step)]
        return self.node("Slice", [name, *operands], x.index_select(axis, kept))

    def pad(self, name, x):
        amounts = self.random.integers(0, 3, (2, x.ndim)) * (self.random.random(x.ndim) < 0.5)
        fill = self.pick([0.0, 1.5])
        y = F.pad(x, amounts.T[::-1].flatten().tolist(), value=fill)
        constant = self.leaf(np.asarray(fill, np.float32))
        return self.node("Pad", [name, self.ints(amounts.flatten()), constant], y)

    def concat(self, name, x):
        axis = self.between(0, x.ndim - 1)
        shape = [*x.shape[:axis], self.between(1, 16), *x.shape[axis + 1 :]]
        pieces = [name, self.floats(shape, is_input=True), *self.pick([[], [name]])]
        y = torch.cat([self.values[piece] for piece in pieces], axis)
        return self.node("Concat", pieces, y, axis=axis)

    def gather(self, name, x):
        axis = self.between(0, x.ndim - 1)
        indices = self.random.integers(0, x.shape[axis], self.between(1, 9))
        y = x.index_select(axis, torch.from_numpy(indices))
        return self.node(
            "Gather", [name, self.leaf(indices, self.pick([False, True]))], y, axis=axis
        )
