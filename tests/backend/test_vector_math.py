"""The CPU's elementary functions, against wider arithmetic."""

import math
import platform

import numpy as np
import pytest

from support import compile_model

REFERENCES = {
    "Exp": np.exp,
    "Log": np.log,
    "Tanh": np.tanh,
    "Erf": np.vectorize(lambda x: np.longdouble(math.erf(x))),
    "Sin": np.sin,
    "Cos": np.cos,
    "Atan": np.arctan,
}
TYPES = {np.float32: "float", np.float64: "double"}
# The second has no fused multiply-add.
ARCHS = [(), *[("--arch=x86-64-v2",)] * (platform.machine() == "x86_64")]
pytestmark = [
    pytest.mark.parametrize("dtype", TYPES),
    pytest.mark.parametrize("flags", ARCHS),
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
]


def special_values(dtype):
    limits = np.finfo(dtype)
    sizes = [0, limits.smallest_subnormal, limits.tiny, 0.5, 1, 2, 2.5, 3, 2**24 - 1, 2**53]
    sizes += [87.33654, 88.72283, 88.72284, 709.78, 745, limits.max, np.inf, np.nan]
    return np.array([*sizes, *np.negative(sizes)], dtype)


def any_bits(dtype, count, seed):
    return np.frombuffer(np.random.default_rng(seed).bytes(count * dtype().itemsize), dtype)


def assert_within(places, actual, exact):
    rounded = exact.astype(actual.dtype)
    is_usual = np.isfinite(rounded) & (exact != 0)
    np.testing.assert_array_equal(actual[~is_usual], rounded[~is_usual])
    is_number = ~np.isnan(exact)
    np.testing.assert_array_equal(np.signbit(actual[is_number]), np.signbit(exact[is_number]))
    errors = abs(actual - exact) / np.spacing(abs(rounded))
    assert errors[is_usual].max() <= places


def test_functions_are_within_a_few_last_places_everywhere(dtype, flags):
    kind = TYPES[dtype]
    outputs = ", ".join(f"{kind}[n] y{name}" for name in REFERENCES)
    nodes = "\n".join(f"y{name} = {name} (x)" for name in REFERENCES)
    source = f"g ({kind}[n] x) => ({outputs}) {{ {nodes} }}"
    model = compile_model(source, "cpu", "--dim=n=1..1000000", *flags)
    random = np.random.default_rng(0)
    ranges = [random.uniform(-most, most, 20_000) for most in (1, 8, 800, 2**20)]
    ranges += [np.pi / 2 * np.arange(1, 700_000, 17), 1 + random.normal(0, 1e-3, 1000)]
    x = np.concatenate([special_values(dtype), any_bits(dtype, 30_000, 1), *ranges], dtype=dtype)
    for (name, reference), y in zip(REFERENCES.items(), model.run({"x": x}), strict=True):
        exact = reference(x.astype(np.longdouble))
        if name == "Exp" and dtype == np.float32:
            exact[x < -87.33654] = 0
        assert_within(6 if name in ("Erf", "Tanh") and dtype == np.float32 else 2.5, y, exact)


def test_powers_are_within_a_last_place_and_exact_where_they_can_be(dtype, flags):
    kind = TYPES[dtype]
    source = f"g ({kind}[n] x, {kind}[n] y) => ({kind}[n] z) {{ z = Pow (x, y) }}"
    model = compile_model(source, "cpu", "--dim=n=1..1000000", *flags)

    def check(places, x, y):
        x, y = (each.astype(dtype).ravel() for each in np.broadcast_arrays(x, y))
        assert_within(places, model.run({"x": x, "y": y})[0], np.power(x.astype(np.longdouble), y))

    check(1, special_values(dtype)[:, None], special_values(dtype))
    random = np.random.default_rng(0)
    # These exponents spread the results over the whole range.
    for x in [abs(any_bits(dtype, 20_000, 1)), random.uniform(0.5, 2, 20_000)]:
        check(1, x, random.uniform(-1.1, 1.1, x.size) * np.log(np.finfo(dtype).max) / np.log(x))
    check(0, np.arange(-15, 16)[:, None], np.arange(7))
    check(0, np.array(2), np.arange(-149, 128))
    check(0, np.arange(1, 2000) ** 2, np.array(0.5))


def test_remainders_are_exact(dtype, flags):
    kind = TYPES[dtype]
    source = f"g ({kind}[n] x, {kind}[n] y) => ({kind}[n] z) {{ z = Mod <fmod = 1> (x, y) }}"
    model = compile_model(source, "cpu", "--dim=n=1..1000000", *flags)
    random = np.random.default_rng(0)
    divisors = any_bits(dtype, 20_000, 2)
    multiples = divisors * np.floor(2 ** random.uniform(0, 28, divisors.size)).astype(dtype)
    pairs = [
        np.broadcast_arrays(special_values(dtype)[:, None], special_values(dtype)),
        (any_bits(dtype, 20_000, 1), divisors),
        *((x, divisors) for x in (multiples, np.nextafter(multiples, 0), multiples * dtype(1.37))),
    ]
    x, y = (np.concatenate([each.ravel() for each in side]) for side in zip(*pairs, strict=True))
    assert_within(0, model.run({"x": x, "y": y})[0], np.fmod(x, y).astype(np.longdouble))
