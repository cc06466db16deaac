"""Seeded random graphs that are valid for every value of their dimensions.

Values stay near 1 and every float operator is continuous, so that rounding cannot flip a result.
A few inputs hold NaNs.
"""

import math
import random
from collections.abc import Callable

import numpy as np
import onnx
from onnx import helper

from fuzz.graph import (
    DIMENSIONS,
    KEPT,
    Extent,
    Graph,
    Range,
    Shape,
    Value,
    between,
    least,
    most,
    product,
)

EXTENTS = (1, 1, 2, 3, 4, 5, 7, 8, 9, 16, 17, 24, 32, 33, 64)
MOST_ELEMENTS = 12_000
MOST_RANK = 5
MOST_NESTING = 3
END = 2**40


def resized(shape: Shape, axis: int, *extents: Extent) -> Shape:
    return (*shape[:axis], *extents, *shape[axis + 1 :])


def changed(extent: Extent, change: Callable[[int], int]) -> Extent:
    """`change` never decreases as its argument grows."""
    return between(change(least(extent)), change(most(extent)))


def is_small(shape: Shape) -> bool:
    return len(shape) <= MOST_RANK and math.prod(max(most(n), 1) for n in shape) <= MOST_ELEMENTS


class Generator:
    """Each step takes a value, and returns a new one or None if it does not apply."""

    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        self.g = Graph(f"g{seed}")
        self.dynamism = self.random.choice([0, 0.2, 0.5])
        self.emptiness = self.random.choice([0.01, 0.01, 0.01, 0.15])
        self.has_nans = self.chance(0.15)
        self.values: list[Value] = []
        self.nesting = 0

    def generate(self) -> Graph:
        views = [self.transpose, self.merge, self.split, self.slice, self.pad, self.expand]
        steps = [*views, self.concat, self.gather, self.reduce, self.normalise, self.pool]
        steps += [self.multiply, self.convolve, self.activate, self.combine] * 2
        steps += [self.cumulate, self.choose, self.repeat, self.attend, self.widen]
        steps += [self.restack, self.remember, self.cache, self.spread]
        while not is_small(shape := self.shape(self.random.randint(0, 4))):
            pass
        self.values = [self.input(shape)]
        if self.chance(0.06):
            # Wide enough for Winograd's algorithm.
            sides: list[Extent] = [8, 13, 16, DIMENSIONS[2]]
            image = self.input((1, 32, *self.random.choices(sides, k=2)))
            self.values = [self.blur(image) or image]
        length = self.random.randint(2, 7)
        while len(self.values) <= length:
            source = self.values[-1] if self.chance(0.85) else self.random.choice(self.values)
            result = self.random.choice(steps)(source)
            if result is not None and is_small(result.shape):
                self.values.append(result)
                if len(self.values) > length or self.chance(0.15):
                    self.g.outputs.append(result.name)
        return self.g

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def extent(self) -> Extent:
        if self.chance(self.dynamism):
            return self.random.choice(DIMENSIONS)
        if self.chance(2 * self.emptiness):
            return self.random.randint(0, 1)
        return self.random.choice(EXTENTS)

    def shape(self, rank: int) -> Shape:
        return tuple(self.extent() for _ in range(rank))

    def axis(self, x: Value) -> int:
        return self.random.randrange(x.rank)

    def input(self, shape: Shape, scale: float = 1) -> Value:
        """Inputs are filled from 0..1, so this centres them."""
        given = self.g.input(shape).name
        if self.has_nans:
            share = 1 / max(most(product(shape)), 20)
            is_rare = self.g.node("Less", given, self.g.real(share))
            given = self.g.node("Where", is_rare, self.g.real(math.nan), given)
        centred = self.g.node("Sub", given, self.g.real(0.5))
        return Value(self.g.node("Mul", centred, self.g.real(3 * scale)), shape)

    def leaf(self, shape: Shape, scale: float = 1) -> Value | None:
        """A constant or an input, unless the shape cannot be declared."""
        if not is_small(shape) or any(isinstance(n, Range) and not n.name for n in shape):
            return None
        if any(isinstance(n, Range) for n in shape) or self.chance(0.3):
            return (
                self.input(shape, scale) if scale < 1 or self.chance(0.5) else self.g.input(shape)
            )
        array = self.numbers.normal(0, scale, [most(n) for n in shape]).astype(np.float32)
        return Value(self.g.constant(array), shape)

    def reshape(self, x: Value, sizes: list[str], shape: Shape) -> Value:
        target = self.g.node("Concat", *sizes, axis=0)
        return Value(self.g.node("Reshape", x, target, allowzero=1), shape)

    def sizes(self, x: Value, start: int, end: int) -> str:
        return self.g.node("Shape", x, start=start, end=end)

    def matmul(self, left: Value | str, right: Value | str, terms: Extent) -> str:
        self.g.may_multiply_nothing |= least(terms) == 0
        return self.g.node("MatMul", left, right)

    def transpose(self, x: Value) -> Value | None:
        if x.rank < 2:
            return None
        order = self.random.sample(range(x.rank), x.rank)
        return Value(self.g.node("Transpose", x, perm=order), tuple(x.shape[i] for i in order))

    def merge(self, x: Value) -> Value | None:
        if x.rank < 2:
            return None
        start, last = sorted(self.random.sample(range(x.rank), 2))
        size = self.g.node("ReduceProd", self.sizes(x, start, last + 1))
        shape = (*x.shape[:start], product(x.shape[start : last + 1]), *x.shape[last + 1 :])
        return self.reshape(
            x, [self.sizes(x, 0, start), size, self.sizes(x, last + 1, x.rank)], shape
        )

    def split(self, x: Value) -> Value | None:
        if x.rank == 0:
            return Value(self.g.node("Unsqueeze", x, self.g.integers([0])), (1,))
        axis = self.axis(x)
        extent = x.shape[axis]
        if isinstance(extent, Range) or extent == 0:
            return None
        factor = self.random.choice([n for n in range(1, extent + 1) if extent % n == 0])
        pair = (factor, extent // factor)
        sizes = [self.sizes(x, 0, axis), self.g.integers(pair), self.sizes(x, axis + 1, x.rank)]
        return self.reshape(x, sizes, resized(x.shape, axis, *pair))

    def slice(self, x: Value) -> Value | None:
        if x.rank == 0:
            return None
        axis, step = self.axis(x), self.random.choice([1, 1, 2, 3, -1, -2])
        skipped = self.random.randint(0, min(3, most(x.shape[axis])))
        if step < 0 and skipped >= least(x.shape[axis]):
            skipped = 0  # A backward start before the axis is clamped to its first element.
        start, end = (skipped, END) if step > 0 else (-1 - skipped, -END)
        operands = [self.g.integers([each]) for each in (start, end, axis, step)]
        extent = changed(x.shape[axis], lambda n: len(range(skipped, n, abs(step))))
        return Value(self.g.node("Slice", x, *operands), resized(x.shape, axis, extent))

    def pad(self, x: Value) -> Value | None:
        if x.rank == 0:
            return None
        axis, amounts = self.axis(x), [self.random.randint(0, 3) for _ in range(2)]
        modes = ["constant"] * 3 + ["edge", "reflect", "wrap"] * (least(x.shape[axis]) > 3)
        fill = self.g.real(self.random.choice([0, 0, 1.5]))
        operands = (self.g.integers(amounts), fill, self.g.integers([axis]))
        extent = changed(x.shape[axis], lambda n: n + sum(amounts))
        name = self.g.node("Pad", x, *operands, mode=self.random.choice(modes))
        return Value(name, resized(x.shape, axis, extent))

    def expand(self, x: Value) -> Value | None:
        lead = self.shape(self.random.randint(0, 1))
        wider = (*lead, *(self.extent() if n == 1 else 1 for n in x.shape))
        model = self.g.input(wider)
        own = (*(1 for _ in lead), *x.shape)
        shape = tuple(new if old == 1 else old for old, new in zip(own, wider, strict=True))
        return Value(self.g.node("Expand", x, self.g.node("Shape", model)), shape)

    def widen(self, x: Value) -> Value | None:
        """Moves elements as doubles, whose vectors take two registers."""
        wide = Value(self.g.node("Cast", x, to=onnx.TensorProto.DOUBLE), x.shape)
        moved = self.random.choice([self.transpose, self.slice, self.gather, self.merge])(wide)
        if not moved or moved.rank == 0:
            return None
        axis, before = self.axis(moved), self.random.randint(0, 5)
        padded = self.g.node(
            "Pad", moved, self.g.integers([before, 2]), "", self.g.integers([axis])
        )
        shape = resized(moved.shape, axis, changed(moved.shape[axis], lambda n: n + before + 2))
        return Value(self.g.node("Cast", padded, to=onnx.TensorProto.FLOAT), shape)

    def concat(self, x: Value) -> Value | None:
        if x.rank == 0:
            return None
        axis = self.axis(x)
        pieces = [x, self.leaf(resized(x.shape, axis, self.extent())) or x, x][
            : self.random.randint(2, 3)
        ]
        self.random.shuffle(pieces)
        extents = [piece.shape[axis] for piece in pieces]
        extent = between(sum(map(least, extents)), sum(map(most, extents)))
        return Value(self.g.node("Concat", *pieces, axis=axis), resized(x.shape, axis, extent))

    def gather(self, x: Value) -> Value | None:
        if x.rank == 0 or (extent := least(x.shape[axis := self.axis(x)])) == 0:
            return None
        shape = self.shape(self.random.randint(0, 2))
        if any(isinstance(n, Range) for n in shape) or self.chance(0.5):
            # Scaling by a power of two is exact, so every precision finds the same indices.
            scale = self.g.real(2 ** int(math.log2(extent)))
            scaled = self.g.node("Mul", self.g.input(shape), scale)
            indices = self.g.node("Cast", scaled, to=onnx.TensorProto.INT64)
        else:
            indices = self.g.constant(
                self.numbers.integers(-extent, extent, [most(n) for n in shape])
            )
        return Value(self.g.node("Gather", x, indices, axis=axis), resized(x.shape, axis, *shape))

    def reduce(self, x: Value) -> Value | None:
        if x.rank == 0:
            return None
        axes = sorted({self.axis(x) for _ in range(self.random.randint(1, 3))})
        count = product([x.shape[axis] for axis in axes])
        kinds = ["ReduceSum", "ReduceL2"] + ["ReduceMax", "ReduceMin", "ReduceMean"] * (
            least(count) > 0
        )
        kind, keep = self.random.choice(kinds), self.chance(0.6)
        name = self.g.node(kind, x, self.g.integers(axes), keepdims=int(keep))
        if kind in ("ReduceSum", "ReduceL2"):
            name = self.g.node("Div", name, self.g.real(max(most(count), 1) ** 0.75))
        shape = tuple(1 if i in axes else n for i, n in enumerate(x.shape) if keep or i not in axes)
        return Value(name, shape)

    def normalise(self, x: Value) -> Value | None:
        if x.rank == 0:
            return None
        if self.chance(0.6):
            kind = self.random.choice(["Softmax", "LogSoftmax"])
            return Value(self.g.node(kind, x, axis=self.axis(x)), x.shape)
        scale = self.leaf(x.shape[-1:])
        return scale and Value(self.g.node("LayerNormalization", x, scale, epsilon=0.1), x.shape)

    def cumulate(self, x: Value) -> Value | None:
        if x.rank == 0:
            return None
        axis, flags = (
            self.axis(x),
            {key: self.random.randint(0, 1) for key in ("exclusive", "reverse")},
        )
        sums = self.g.node("CumSum", x, self.g.integers(axis), **flags)
        return Value(self.g.node("Div", sums, self.g.real(max(most(x.shape[axis]), 1))), x.shape)

    def windows(self, x: Value, sizes: list[int]) -> tuple[dict[str, list[int]], Shape] | None:
        """Attributes that slide windows over the axes from 2 on, and the extents that they give."""
        strides = [self.random.choice([1, 1, 2]) for _ in sizes]
        pads = [self.random.randrange(size) for size in sizes * 2]
        extents = []
        for i, extent in enumerate(x.shape[2:]):
            spare = pads[i] + pads[i + len(sizes)] - sizes[i]
            if least(extent) == 0 or least(extent) + spare < 0:
                return None
            extents.append(
                between(*((n + spare) // strides[i] + 1 for n in (least(extent), most(extent))))
            )
        return {"kernel_shape": sizes, "strides": strides, "pads": pads}, tuple(extents)

    def pool(self, x: Value) -> Value | None:
        found = x.rank > 2 and self.windows(x, [self.random.randint(1, 3) for _ in x.shape[2:]])
        if not found:
            return None
        kind = self.random.choice(["MaxPool", "AveragePool"])
        return Value(self.g.node(kind, x, **found[0]), (*x.shape[:2], *found[1]))

    def convolve(self, x: Value) -> Value | None:
        if x.rank < 3 or isinstance(channels := x.shape[1], Range) or channels == 0:
            return None
        sizes = [self.random.choice([1, 2, 3, 3]) for _ in x.shape[2:]]
        groups = self.random.choice([1, 1, channels, math.gcd(channels, 4)])
        count = groups * self.random.choice(EXTENTS if groups <= 4 else [1, 2])
        shape = (count, channels // groups, *sizes)
        filters, found = self.leaf(shape, math.prod(shape[1:]) ** -0.5 / 2), self.windows(x, sizes)
        if not filters or not found:
            return None
        name = self.g.node("Conv", x, filters, self.leaf((count,)) or "", group=groups, **found[0])
        return Value(name, (x.shape[0], count, *found[1]))

    def spread(self, x: Value) -> Value | None:
        if x.rank < 3 or isinstance(channels := x.shape[1], Range) or least(product(x.shape)) == 0:
            return None
        sizes, strides, dilations = (
            [self.random.randint(1, n) for _ in x.shape[2:]] for n in (4, 3, 2)
        )
        filters = self.leaf(
            (channels, self.random.choice(EXTENTS[:8]), *sizes),
            (channels * math.prod(sizes)) ** -0.5,
        )
        extents = [
            between(
                *(
                    (n - 1) * stride + (size - 1) * dilation + 1
                    for n in (least(extent), most(extent))
                )
            )
            for extent, size, stride, dilation in zip(
                x.shape[2:], sizes, strides, dilations, strict=True
            )
        ]
        return filters and Value(
            self.g.node("ConvTranspose", x, filters, strides=strides, dilations=dilations),
            (x.shape[0], filters.shape[1], *extents),
        )

    def blur(self, x: Value) -> Value | None:
        """A convolution that keeps the shape."""
        if x.rank < 3 or isinstance(channels := x.shape[1], Range) or least(product(x.shape)) == 0:
            return None
        shape = (channels, channels, *(3 for _ in x.shape[2:]))
        filters = self.leaf(shape, (channels * 3 ** (x.rank - 2)) ** -0.5 / 2)
        pads = [1] * (2 * x.rank - 4)
        return filters and Value(self.g.node("Conv", x, filters, pads=pads), x.shape)

    def mix(self, x: Value) -> Value | None:
        """Two products that keep the shape, with a wider value between them."""
        if x.rank == 0:
            return None
        width = self.random.choice(EXTENTS)
        into = self.leaf((x.shape[-1], width), max(most(x.shape[-1]), 1) ** -0.5)
        back = self.leaf((width, x.shape[-1]), width**-0.5 / 2)
        if not into or not back:
            return None
        wide = self.g.node("Tanh", self.matmul(x, into, x.shape[-1]))
        return Value(self.matmul(wide, back, width), x.shape)

    def flip(self, x: Value) -> Value | None:
        if x.rank == 0 or least(x.shape[axis := self.axis(x)]) == 0:
            return None
        operands = [self.g.integers([each]) for each in (-1, -END, axis, -1)]
        return Value(self.g.node("Slice", x, *operands), x.shape)

    def multiply(self, x: Value) -> Value | None:
        if x.rank == 0:
            return None
        scale = max(most(x.shape[-1]), 1) ** -0.5 / 2
        if x.rank > 1 and self.chance(0.25):
            turned = self.g.node("Transpose", x, perm=[*range(x.rank - 2), x.rank - 1, x.rank - 2])
            squares = self.matmul(x, turned, x.shape[-1])
            return Value(
                self.g.node("Mul", squares, self.g.real(scale**2)), (*x.shape[:-1], x.shape[-2])
            )
        batch = tuple(self.random.choice([n, n, 1]) for n in x.shape[:-2]) * self.chance(0.4)
        if x.rank > 1 and self.chance(0.25):
            rows, scale = self.extent(), max(most(x.shape[-2]), 1) ** -0.5 / 2
            left = self.leaf((*batch, rows, x.shape[-2]), scale)
            return left and Value(
                self.matmul(left, x, x.shape[-2]), resized(x.shape, x.rank - 2, rows)
            )
        columns = self.shape(1 if batch or self.chance(0.9) else 0)
        right = self.leaf((*batch, x.shape[-1], *columns), scale)
        return right and Value(self.matmul(x, right, x.shape[-1]), (*x.shape[:-1], *columns))

    def attend(self, x: Value) -> Value | None:
        if x.rank < 2 or not is_small((*x.shape[:-1], count := self.extent())):
            return None
        batch, width = tuple(self.random.choice([n, n, 1]) for n in x.shape[:-2]), self.extent()
        keys = self.leaf((*batch, count, x.shape[-1]), max(most(x.shape[-1]), 1) ** -0.5 / 2)
        values = self.leaf((*batch, count, width))
        if not keys or not values:
            return None
        turned = self.g.node("Transpose", keys, perm=[*range(x.rank - 2), x.rank - 1, x.rank - 2])
        scores = Value(self.matmul(x, turned, x.shape[-1]), (*x.shape[:-1], count))
        if self.chance(0.6):
            scores = Value(self.g.node("Add", scores, self.partner(scores)), scores.shape)
        weights = self.g.node("Softmax", scores)
        return Value(self.matmul(weights, values, count), (*x.shape[:-1], width))

    def activate(self, x: Value) -> Value | None:
        kinds = ["Relu", "Tanh", "Sigmoid", "Erf", "Abs", "Neg", "Gelu", "Softplus", "Sin", "Elu"]
        return Value(self.g.node(self.random.choice(kinds), x), x.shape)

    def partner(self, x: Value) -> Value:
        """An earlier value or a new one, that broadcasts to the shape of `x`."""

        def fits(other: Value) -> bool:
            pairs = zip(other.shape[::-1], x.shape[::-1], strict=False)
            return other.rank <= x.rank and all(mine in (1, theirs) for mine, theirs in pairs)

        shape = tuple(self.random.choice([1, n]) for n in x.shape[self.random.randint(0, x.rank) :])
        earlier = self.random.choice([other for other in [*self.values, x] if fits(other)])
        return earlier if self.chance(0.5) else self.leaf(shape) or earlier

    def combine(self, x: Value) -> Value | None:
        kind = self.random.choice(["Add", "Add", "Mul", "Sub", "Max", "Min"])
        return Value(self.g.node(kind, *self.random.sample([x, self.partner(x)], 2)), x.shape)

    def churn(self, x: Value) -> Value:
        """A few steps that keep the shape, and end with values near 1."""
        steps = [self.combine, self.normalise, self.cumulate, self.blur, self.mix, self.flip]
        if self.nesting < MOST_NESTING:
            steps += [self.repeat, self.restack, self.choose]
            # With nothing around it, an inner loop may work in the carried value's own memory.
            if self.chance(0.3) and (inner := self.random.choice([self.repeat, self.restack])(x)):
                return inner
        for _ in range(self.random.randint(1, 2)):
            x = self.random.choice(steps)(x) or x
        return Value(self.g.node("Tanh", x), x.shape)

    def body(self, build: Callable[[], list[Value]], *inputs: str) -> onnx.GraphProto:
        """A branch or, with inputs, a loop's body. The first two are the index and condition."""
        outer, self.g.nodes = self.g.nodes, []
        self.nesting += 1
        results = [self.g.node("Identity", value) for value in build()]
        self.nesting -= 1

        def port(name: str, kind: int = onnx.TensorProto.FLOAT) -> onnx.ValueInfoProto:
            return helper.make_tensor_value_info(
                name, kind, None if kind == onnx.TensorProto.FLOAT else []
            )

        given, outputs = [], [*map(port, results)]
        if inputs:
            index, going, *carried = inputs
            given = [
                port(index, onnx.TensorProto.INT64),
                port(going, onnx.TensorProto.BOOL),
                *map(port, carried),
            ]
            outputs.insert(0, port(self.g.node("Identity", going), onnx.TensorProto.BOOL))
        graph = helper.make_graph(self.g.nodes, "body", given, outputs)
        self.g.nodes = outer
        return graph

    def choose(self, x: Value) -> Value | None:
        by_element = self.chance(0.5)
        shape = tuple(n if isinstance(n, int) or n.name else 1 for n in x.shape) * by_element
        condition = self.g.node("Less", self.g.input(shape), self.g.real(0.5))
        if by_element:
            return Value(self.g.node("Where", condition, x, self.partner(x)), x.shape)
        branches = {
            f"{side}_branch": self.body(lambda: [self.churn(x)]) for side in ("then", "else")
        }
        return Value(self.g.node("If", condition, **branches), x.shape)

    def repeat(self, x: Value) -> Value | None:
        """Carries one value, or two of which the second is the first's last."""
        carried = [Value(self.g.new_name(), x.shape) for _ in range(self.random.randint(1, 2))]

        def step() -> list[Value]:
            total = Value(self.g.node("Sum", *carried), x.shape) if carried[1:] else carried[0]
            return [self.churn(total), *carried[:-1]]

        body = self.body(step, self.g.new_name(), self.g.new_name(), *(v.name for v in carried))
        turns = self.g.integers(self.random.randint(0, 3))
        result = self.g.node("Loop", turns, "", *(x for _ in carried), body=body)
        self.g.nodes[-1].output.extend(self.g.new_name() for _ in carried[1:])
        return Value(result, x.shape)

    def restack(self, x: Value) -> Value | None:
        """A loop that stacks the rows of `x`, changed and in another order."""
        if x.rank == 0 or isinstance(extent := x.shape[0], Range) or least(product(x.shape)) == 0:
            return None
        count = self.random.choice([n for n in range(1, 9) if extent % n == 0])
        order = self.g.constant(self.numbers.permutation(extent).reshape(count, -1))
        index, piece = self.g.new_name(), resized(x.shape, 0, extent // count)

        def step() -> list[Value]:
            rows = self.g.node("Gather", x, self.g.node("Gather", order, index))
            return [self.churn(Value(rows, piece))]

        body = self.body(step, index, self.g.new_name())
        stack = Value(self.g.node("Loop", self.g.integers(count), "", body=body), (count, *piece))
        return self.reshape(stack, [self.sizes(x, 0, x.rank)], x.shape)

    def remember(self, x: Value) -> Value | None:
        """State of a fixed shape, whose old value is read after its new one is known."""
        if self.has_nans or any(isinstance(n, Range) for n in x.shape):
            return None
        old = self.g.input(x.shape)
        new = self.churn(Value(self.g.node("Add", old, x), x.shape))
        self.g.state[new.name] = old.name
        self.g.outputs.append(new.name)
        return Value(self.g.node("Sub", self.random.choice([new, x]), old), x.shape)

    def cache(self, x: Value) -> Value | None:
        """State that each run appends to."""
        if self.has_nans or any(isinstance(n, Range) or n == 0 for n in x.shape):
            return None
        axes = [axis := self.random.randint(0, x.rank)]
        past = self.g.input((*x.shape[:axis], KEPT, *x.shape[axis:]))
        present = self.g.node(
            "Concat", past, self.g.node("Unsqueeze", x, self.g.integers(axes)), axis=axis
        )
        self.g.state[present] = past.name
        self.g.outputs.append(present)
        return Value(self.g.node("ReduceMean", present, self.g.integers(axes), keepdims=0), x.shape)


def generate(seed: int) -> Graph:
    return Generator(seed).generate()
